// zlib's inflate, not its gzread: versions of that differ in whether they report a cut file.
#include "io/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

namespace tensorf::inline linked::detail {

Bytes gunzip(const Bytes& file, Index most) {
    const auto startsMember = [](const std::uint8_t* at, std::size_t left) {
        return left >= 2 && at[0] == 0x1f && at[1] == 0x8b;
    };
    if (!startsMember(file.data(), file.size()))
        return {file.begin(), file.begin() + std::min<Index>(most, std::ssize(file))};

    constexpr int kGzipOnly = 16 + MAX_WBITS;
    constexpr Index kChunk = 1 << 20;
    z_stream stream{};
    if (inflateInit2(&stream, kGzipOnly) != Z_OK) fail("zlib cannot start");
    const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanUp(&stream, inflateEnd);
    stream.next_in = file.data();
    stream.avail_in = uInt(file.size());  // readFile stays below 4 GiB

    Bytes bytes;  // grows with what is really there, never by what a header promises
    while (std::ssize(bytes) < most) {
        stream.avail_out = uInt(std::min(kChunk, most - std::ssize(bytes)));
        bytes.resize(bytes.size() + stream.avail_out);
        stream.next_out = bytes.data() + bytes.size() - stream.avail_out;
        const int status = inflate(&stream, Z_NO_FLUSH);
        bytes.resize(bytes.size() - stream.avail_out);
        if (status == Z_BUF_ERROR) fail("the file is cut short: its gzip data has no end");
        if (status != Z_OK && status != Z_STREAM_END) fail("the gzip data is damaged");
        if (status == Z_OK) continue;
        if (!startsMember(stream.next_in, stream.avail_in)) break;
        inflateReset(&stream);  // gzip files that were joined make one
    }
    return bytes;
}

}  // namespace tensorf::inline linked::detail
