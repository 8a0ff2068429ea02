// The functions of io/idx.h.
#include "io/idx.h"

#include "ops.h"

namespace tensorf::inline linked::detail {

namespace {

std::optional<NumberType> typeOf(char code) {
    if (code == 8) return numberType<std::uint8_t>();
    if (code == 9) return numberType<std::int8_t>();
    if (code == 11) return numberType<std::int16_t>();
    if (code == 12) return numberType<std::int32_t>();
    if (code == 13) return numberType<float>();
    if (code == 14) return numberType<double>();
    return std::nullopt;
}

}  // namespace

NpyHeader readIdxHeader(ByteStream& stream) {
    constexpr double kMostBytes = 0x1p40;  // 20,000 times MNIST's training set
    std::string_view bytes = stream.peek(4);
    if (bytes.size() < 4 || bytes[0] != 0 || bytes[1] != 0 || !typeOf(bytes[2]) || bytes[3] == 0)
        fail(stream.name(), ": this is not an IDX file, such as MNIST's t10k-images-idx3-ubyte.gz");
    const Index axes = std::uint8_t(bytes[3]);
    if (axes > NpyHeader::kMostAxes)
        fail(stream.name(), ": ", axes, " axes exceed the limit of ", NpyHeader::kMostAxes);
    NpyHeader header{.type = *typeOf(bytes[2]),
                     .bigEndian = true,
                     .shape = std::vector<Index>(axes),
                     .dataStart = 4 + 4 * axes};

    bytes = stream.peek(header.dataStart);
    if (std::ssize(bytes) < header.dataStart) fail(stream.name(), ": the header is cut short");
    for (Index i = 0; i < 4 * axes; ++i)
        header.shape[i / 4] = header.shape[i / 4] << 8 | std::uint8_t(bytes[4 + i]);
    double total = header.type.bytes;
    for (const Index size : header.shape) total *= double(std::max<Index>(size, 1));
    if (total > kMostBytes)
        fail(stream.name(), ": ", text(header.shape), " exceeds the limit of 1 TiB");
    stream.skip(header.dataStart);
    return header;
}

Tensor<std::uint8_t, 2> loadIdxImages(const std::string& path) {
    constexpr Index kMostBytes = 256 << 20;  // 5 times MNIST's training set
    ByteStream stream(path);
    const NpyHeader header = readIdxHeader(stream);
    if (header.type != numberType<std::uint8_t>())
        fail(path, ": its values are not unsigned bytes (IDX type 8)");
    if (header.shape.size() == 1) fail(path, ": this file holds labels, not images");
    const Index count = header.shape[0], width = elementCount(Sizes(header.shape).subspan(1));
    if (count * width > kMostBytes)
        fail(path, ": ", text(header.shape), " exceeds the limit of 256 MiB for images in memory");

    // The buffer grows with what is really there, never by what the header promises.
    const std::string_view bytes = stream.peek(count * width + 1);
    if (std::ssize(bytes) > count * width)
        fail(path, ": the file holds more than the ", count, " images that it promises");
    if (std::ssize(bytes) < count * width)
        fail(path, ": the file is cut short: it promises ", count, " images, but holds ",
             std::ssize(bytes) / width);
    const Tensor<std::uint8_t, 2> images(count, width);
    std::copy(bytes.begin(), bytes.end(), images.data());
    return images;
}

}  // namespace tensorf::inline linked::detail
