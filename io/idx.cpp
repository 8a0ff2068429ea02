// Reading IDX files.
#include "io/idx.h"

#include "io/gzip.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kMostIdxBytes = Index{1} << 32;  // 90 times MNIST's training set

std::vector<Index> idxShape(const Bytes& file) {
    const Bytes header = gunzip(file, 4 + 4 * 255);
    if (header.size() < 4 || header[0] != 0 || header[1] != 0 || header[2] < 8 || header[2] > 14 ||
        header[3] == 0)
        fail("this is not an IDX file, such as MNIST's t10k-images-idx3-ubyte.gz");
    if (header[2] != 8) fail("its values are not unsigned bytes (IDX type 8)");
    std::vector<Index> shape(header[3]);
    if (header.size() < 4 + 4 * shape.size()) fail("the header is cut short");
    for (std::size_t i = 0; i < 4 * shape.size(); ++i)
        shape[i / 4] = shape[i / 4] << 8 | header[4 + i];
    double bytes = 1;
    for (const Index size : shape) bytes *= double(std::max<Index>(size, 1));
    if (bytes > kMostIdxBytes) fail(text(shape), " exceeds the limit of 4 GiB");
    return shape;
}

/// (entries, bytes in each)
Tensor<std::uint8_t, 2> loadIdx(const std::string& path, bool labels) {
    const Bytes file = readFile(path);
    return naming(path, [&] {
        const std::vector<Index> shape = idxShape(file);
        if (labels && shape.size() != 1)
            fail("this file holds images of ", text(shape), ", not labels");
        if (!labels && shape.size() == 1)
            fail("this file holds labels, not images; images come first");
        Index width = 1;
        for (const Index size : std::span(shape).subspan(1)) width *= size;
        const Index count = shape[0], start = 4 + 4 * std::ssize(shape),
                    end = start + count * width;

        const Bytes bytes = gunzip(file, end + 1);
        if (std::ssize(bytes) > end)
            fail("the file holds more than the ", count, " entries that it promises");
        if (std::ssize(bytes) < end)
            fail("the file is cut short: it promises ", count, " entries, but holds ",
                 (std::ssize(bytes) - start) / width);
        return Tensor<std::uint8_t, 2>::wrap(bytes.data() + start, {count, width}).clone();
    });
}

}  // namespace

Tensor<std::uint8_t, 2> loadIdxImages(const std::string& path) { return loadIdx(path, false); }
Tensor<std::uint8_t, 1> loadIdxLabels(const std::string& path) {
    return loadIdx(path, true).reshape(-1);
}

}  // namespace tensorf::inline linked::detail
