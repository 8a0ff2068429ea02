// zlib's inflate, not its gzread: versions of that differ in whether they report a cut file.
#include "io/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

namespace tensorf::inline linked::detail {

Gunzip::Gunzip()
    : stream_(new z_stream{}, [](z_stream* stream) {
          inflateEnd(stream);
          delete stream;
      }) {
    constexpr int kGzipOnly = 16 + MAX_WBITS;
    if (inflateInit2(stream_.get(), kGzipOnly) != Z_OK) fail("zlib cannot start");
}

Index Gunzip::unpack(std::string_view& packed, std::span<char> out) {
    z_stream& stream = *stream_;
    stream.next_out = reinterpret_cast<Bytef*>(out.data());
    stream.avail_out = uInt(out.size());
    do {
        if (!inMember_) {  // tapes and some archivers pad a file with zeros
            packed.remove_prefix(std::min(packed.find_first_not_of('\0'), packed.size()));
            if (packed.empty()) break;
            inflateReset(&stream);
        }
        stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
        stream.avail_in = uInt(packed.size());
        const int status = inflate(&stream, Z_NO_FLUSH);
        if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
            fail("the gzip data is damaged");
        inMember_ = status != Z_STREAM_END;
        packed_ += double(packed.size() - stream.avail_in);
        packed.remove_prefix(packed.size() - stream.avail_in);
    } while (!packed.empty() && stream.avail_out == out.size());

    const Index written = std::ssize(out) - stream.avail_out;
    requireModestExpansion(packed_, unpacked_ += double(written));
    return written;
}

void Gunzip::finish() const {
    if (inMember_) fail("the file is cut short: its gzip data has no end");
}

void Gunzip::requireModestExpansion(double packed, double unpacked) {
    constexpr double kMostTimes = 500, kAlwaysAllowed = 256 << 20;
    if (unpacked > kAlwaysAllowed && unpacked > kMostTimes * packed)
        fail("its gzip data would expand past the limit, which is 256 MiB or ", kMostTimes,
             " times; if the file is sound, unpack it first");
}

}  // namespace tensorf::inline linked::detail
