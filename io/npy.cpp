// The values of a .npy file: checked against its size, and converted from any type to any other.
#include "io/npy.h"

#include <cstring>
#include <limits>

#include "io/file.h"
#include "io/npy_header.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

namespace {

/// Holds every value of every type exactly, 64-bit integers too, on x86-64 and on Arm Linux.
using AnyNumber = std::complex<long double>;

template <class T>
AnyNumber readNumber(const std::byte* from) {
    if constexpr (std::is_same_v<T, bool>) return *from != std::byte{0} ? 1 : 0;
    T value;
    std::memcpy(&value, from, sizeof value);
    if constexpr (kIsComplex<T>)
        return {value.real(), value.imag()};
    else
        return static_cast<long double>(value);
}

/// Returns false if T cannot hold the number.
template <class T>
bool writeNumber(std::byte* to, AnyNumber number) {
    const long double real = number.real();
    if constexpr (kIsComplex<T>) {
        using Part = typename T::value_type;
        return writeNumber<Part>(to, real) && writeNumber<Part>(to + sizeof(Part), number.imag());
    } else {
        using Limits = std::numeric_limits<T>;
        if constexpr (std::is_integral_v<T>)
            if (!(real >= Limits::min() && real <= Limits::max()) || real != std::trunc(real))
                return false;
        const auto value = static_cast<T>(real);
        std::memcpy(to, &value, sizeof value);
        return number.imag() == 0 && std::isfinite(double(value)) == std::isfinite(real);
    }
}

struct Codec {
    NumberType type;
    AnyNumber (*read)(const std::byte*);
    bool (*write)(std::byte*, AnyNumber);
};

template <class... Types>
Codec codecAmong(NumberType type) {
    for (const Codec& codec :
         {Codec{numberType<Types>(), readNumber<Types>, writeNumber<Types>}...})
        if (codec.type == type) return codec;
    fail(type.name(), " cannot be converted");
}

Codec codecOf(NumberType type) {
    return codecAmong<bool, std::int8_t, std::int16_t, std::int32_t, std::int64_t, std::uint8_t,
                      std::uint16_t, std::uint32_t, std::uint64_t, F16, Bf16, float, double,
                      std::complex<float>, std::complex<double>>(type);
}

/// The two parts of a complex number each turn round by themselves.
void swapByteOrder(std::span<std::byte> values, NumberType type) {
    const int step = type.kind == NumberType::Complex ? type.bytes / 2 : type.bytes;
    for (auto value = values.begin(); value != values.end(); value += step)
        std::reverse(value, value + step);
}

std::vector<std::byte> inRowMajorOrder(std::span<std::byte> values, const NpyHeader& header) {
    const std::vector<Index>& shape = header.shape;
    const std::vector reversed(shape.rbegin(), shape.rend());
    std::vector<Index> strides(shape.size()), fortranStrides(shape.size());
    rowMajorStrides(shape, header.type.bytes, strides);
    rowMajorStrides(reversed, header.type.bytes, fortranStrides);
    std::reverse(fortranStrides.begin(), fortranStrides.end());
    std::vector<std::byte> result(values.size());
    Storage onCpu(nullptr, Place::Cpu, false);
    copyElements({&onCpu, result.data(), header.type.bytes, shape, strides},
                 {&onCpu, values.data(), header.type.bytes, shape, fortranStrides}, nullptr);
    return result;
}

void convertNumbers(std::span<const std::byte> values, NumberType from, std::byte* out,
                    NumberType to) {
    if (from == to && to.kind != NumberType::Bool) {
        std::copy(values.begin(), values.end(), out);
        return;
    }
    const Codec source = codecOf(from), target = codecOf(to);
    for (Index i = 0; i * from.bytes < std::ssize(values); ++i) {
        const AnyNumber number = source.read(&values[i * from.bytes]);
        if (target.write(out + i * to.bytes, number)) continue;
        if (number.imag() == 0)
            fail("element ", i, " is ", number.real(), ", which ", to.name(), " cannot hold");
        fail("element ", i, " is complex, ", number, ", which ", to.name(), " cannot hold");
    }
}

}  // namespace

void readNpy(const std::string& path, NumberType type, int rank,
             const std::function<void*(Sizes)>& makeRoom) {
    Bytes file = readFile(path);
    naming(path, [&] {
        NpyHeader header =
            parseNpyHeader({reinterpret_cast<const char*>(file.data()), file.size()});
        if (header.shape.empty()) header.shape.assign(rank, 1);  // a single number fits any rank
        if (std::ssize(header.shape) != rank)
            fail("its shape is ", text(header.shape), ", but the tensor has ", rank,
                 rank == 1 ? " axis" : " axes");
        std::vector<Index> strides(rank);
        const Index needed = rowMajorStrides(header.shape, header.type.bytes, strides);
        std::span values = std::as_writable_bytes(std::span(file)).subspan(header.dataStart);
        if (std::ssize(values) != needed)
            fail(std::ssize(values) < needed ? "the file is cut short: "
                                             : "more follows the array: ",
                 text(header.shape), " of ", header.type.name(), " takes ", needed,
                 " bytes, but there are ", values.size());

        std::vector<std::byte> reordered;
        if (header.bigEndian) swapByteOrder(values, header.type);
        if (header.fortranOrder) values = reordered = inRowMajorOrder(values, header);
        convertNumbers(values, header.type, static_cast<std::byte*>(makeRoom(header.shape)), type);
    });
}

void writeNpy(const std::string& path, NumberType type, Sizes shape, const void* values) {
    const std::string_view bytes(static_cast<const char*>(values),
                                 elementCount(shape) * type.bytes);
    writeFile(path, {npyHeaderText(type, shape), bytes});
}

}  // namespace tensorf::inline linked::detail
