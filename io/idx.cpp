// Reading IDX files. zlib's gzread passes a file that is not gzipped through as it is.
#include "io/idx.h"

#include <zlib.h>

#include <cerrno>
#include <system_error>

#include "io/file.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kMostIdxBytes = Index{1} << 33;  // 180 times MNIST's training set

class IdxReader {
public:
    explicit IdxReader(const std::string& path)
        : path_(path), file_(gzopen(path.c_str(), "rb"), gzclose) {
        if (!file_) fail(path, ": cannot open the file: ", std::generic_category().message(errno));
    }

    /// Reads the header and returns the shape.
    std::vector<Index> shape() {
        const Bytes magic = readUpTo(4);
        if (magic.empty()) fail(path_, ": the file is empty");
        if (magic.size() < 4 || magic[0] != 0 || magic[1] != 0 || magic[2] < 8 || magic[2] > 14 ||
            magic[3] == 0)
            fail(path_, ": this is not an IDX file, such as MNIST's t10k-images-idx3-ubyte.gz");
        if (magic[2] != 8) fail(path_, ": its values are not unsigned bytes (IDX type 8)");
        const Bytes sizes = readUpTo(Index{4} * magic[3]);
        if (std::ssize(sizes) < Index{4} * magic[3]) fail(path_, ": the header is cut short");
        std::vector<Index> shape(magic[3]);
        for (std::size_t i = 0; i < sizes.size(); ++i) shape[i / 4] = shape[i / 4] << 8 | sizes[i];
        double bytes = 1;
        for (const Index size : shape) bytes *= double(std::max<Index>(size, 1));
        if (bytes > kMostIdxBytes) fail(path_, ": ", text(shape), " exceeds the limit of 8 GiB");
        return shape;
    }

    /// The rest of the file: `count` entries of `width` bytes each.
    Tensor<std::uint8_t, 2> entries(Index count, Index width) {
        const Bytes bytes = readUpTo(count * width);
        if (std::ssize(bytes) < count * width)
            fail(path_, ": the file is cut short: it promises ", count, " entries, but holds ",
                 std::ssize(bytes) / width);
        requireEnd(count);
        return Tensor<std::uint8_t, 2>::wrap(bytes.data(), {count, width}).clone();
    }

private:
    /// The buffer grows with what is really there, never by what a header promises.
    Bytes readUpTo(Index count) {
        constexpr Index kChunk = 1 << 20;
        Bytes bytes;
        for (int got = 1; got > 0 && std::ssize(bytes) < count;) {
            const Index start = std::ssize(bytes), wanted = std::min(kChunk, count - start);
            bytes.resize(start + wanted);
            got = gzread(file_.get(), bytes.data() + start, unsigned(wanted));
            if (got < 0 && status() == Z_ERRNO)
                fail(path_, ": cannot read the file: ", std::generic_category().message(errno));
            if (got < 0) fail(path_, ": the gzip data is damaged");
            bytes.resize(start + got);
        }
        return bytes;
    }

    /// Reading on to the end also makes zlib compare its checksum.
    void requireEnd(Index count) {
        if (!readUpTo(1).empty())
            fail(path_, ": the file holds more than the ", count, " entries that it promises");
        if (status() != Z_OK) fail(path_, ": the file is cut short: gzip's checksum is missing");
    }

    int status() {
        int code = Z_OK;
        gzerror(file_.get(), &code);
        return code;
    }

    std::string path_;
    std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
};

}  // namespace

Tensor<std::uint8_t, 2> loadIdxImages(const std::string& path) {
    IdxReader reader(path);
    const std::vector<Index> shape = reader.shape();
    if (shape.size() == 1) fail(path, ": this file holds labels, not images; images come first");
    Index pixels = 1;
    for (const Index size : std::span(shape).subspan(1)) pixels *= size;
    return reader.entries(shape[0], pixels);
}

Tensor<std::uint8_t, 1> loadIdxLabels(const std::string& path) {
    IdxReader reader(path);
    const std::vector<Index> shape = reader.shape();
    if (shape.size() != 1) fail(path, ": this file holds images of ", text(shape), ", not labels");
    return reader.entries(shape[0], 1).reshape(-1);
}

}  // namespace tensorf::inline linked::detail
