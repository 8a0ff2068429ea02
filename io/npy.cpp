// Reading and writing .npy files: the header, then the values.
#include "io/npy.h"

#include <charconv>
#include <cstring>
#include <limits>
#include <optional>

#include "fast/debug.h"
#include "io/file.h"

namespace tensorf::inline linked::detail {

// ---- The header ----

namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// As much of Python's syntax as a header needs.
class PythonText {
public:
    explicit PythonText(std::string_view source) : rest_(source) {}

    bool accept(std::string_view word) {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
        if (!rest_.starts_with(word)) return false;
        rest_.remove_prefix(word.size());
        return true;
    }

    static void require(bool found, const char* what) {
        if (!found) fail("the header is damaged: expected ", what);
    }

    std::string_view string() {
        const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
        const std::size_t end = rest_.find(quote);
        require(quote != '\0' && end != std::string_view::npos, "a string");
        const std::string_view result = rest_.substr(0, end);
        rest_.remove_prefix(end + 1);
        return result;
    }

    bool boolean() {
        const bool value = accept("True");
        require(value || accept("False"), "True or False");
        return value;
    }

    std::vector<Index> sizes() {
        std::vector<Index> result;
        require(accept("("), "a shape");
        for (bool more = true; !accept(")"); more = accept(",")) {
            Index size = 0;
            const auto [end, error] =
                std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
            require(more && error == std::errc() && size >= 0, "a shape");
            if (std::ssize(result) == NpyHeader::kMostAxes)
                fail("its shape has more axes than the limit of ", NpyHeader::kMostAxes);
            rest_.remove_prefix(end - rest_.data());
            accept("L");  // Python 2 wrote 3L
            result.push_back(size);
        }
        return result;
    }

private:
    std::string_view rest_;
};

/// Such as "<f4": the byte order, the kind and the size.
void readDescription(PythonText& dictionary, NpyHeader& header) {
    if (dictionary.accept("[")) fail("it holds records with named fields, not numbers");
    std::string_view type = dictionary.string();
    header.bigEndian = type.starts_with('>');
    if (type.find_first_of("<>|=") == 0) type.remove_prefix(1);
    for (const std::string_view known :
         {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"})
        if (type == known) {
            header.type = {NumberType::Kind(type[0]), std::stoi(std::string(type.substr(1)))};
            return;
        }
    const char kind = type.empty() ? '?' : type[0];
    fail("it holds ",
         kind == 'O'                  ? "pickled Python objects"
         : kind == 'U' || kind == 'S' ? "strings"
         : kind == 'M' || kind == 'm' ? "dates or durations"
         : kind == 'f' || kind == 'c' ? "long doubles"
                                      : "values of an unknown type",
         "; convert them to ordinary numbers with astype");
}

}  // namespace

/*inline*/ Index npyDataStart(std::string_view file) {
    constexpr std::size_t kMostHeaderBytes = 1 << 16;  // a plain array's takes 128
    if (file.starts_with("PK"))
        fail("this is a zip archive, such as .npz; unzip it to get .npy files");
    if (!file.starts_with(kNpyMagic)) fail("this is not a .npy file");
    if (std::ssize(file) < kNpyPrefixBytes) fail("the header is cut short");
    const auto byte = [&](std::size_t at) { return std::size_t{std::uint8_t(file[at])}; };
    if (byte(6) < 1 || byte(6) > 3) fail("it has .npy version ", byte(6), ", but we read 1 to 3");
    const std::size_t start = byte(6) == 1 ? 10 : 12;
    std::size_t length = 0;
    for (std::size_t at = start; at-- > 8;) length = length << 8 | byte(at);
    if (length > kMostHeaderBytes) fail("the header is longer than the limit of 64 KiB");
    return Index(start + length);
}

/*inline*/ NpyHeader parseNpyHeader(std::string_view file) {
    NpyHeader header;
    header.dataStart = npyDataStart(file);
    if (header.dataStart > std::ssize(file)) fail("the header is cut short");
    PythonText dictionary(file.substr(0, header.dataStart).substr(file[6] == 1 ? 10 : 12));
    PythonText::require(dictionary.accept("{"), "a dictionary");
    bool hasOrder = false, hasShape = false;
    for (; !dictionary.accept("}"); dictionary.accept(",")) {
        const std::string_view key = dictionary.string();
        PythonText::require(dictionary.accept(":"), "a colon");
        if (key == "descr") {
            readDescription(dictionary, header);
        } else if (key == "fortran_order") {
            header.fortranOrder = dictionary.boolean(), hasOrder = true;
        } else {
            PythonText::require(key == "shape", "descr, fortran_order or shape");
            header.shape = dictionary.sizes(), hasShape = true;
        }
    }
    PythonText::require(header.type.bytes > 0 && hasOrder && hasShape,
                        "descr, fortran_order and shape");
    return header;
}

/*inline*/ std::vector<Index> npySteps(const NpyHeader& header, Index bytesInFile) {
    std::vector<Index> shape = header.shape, steps(shape.size());
    if (header.fortranOrder) std::reverse(shape.begin(), shape.end());
    const Index needed = rowMajorStrides(shape, header.type.bytes, steps);
    if (header.fortranOrder) std::reverse(steps.begin(), steps.end());
    if (bytesInFile != needed)
        fail(bytesInFile < needed ? "the file is cut short: " : "more follows the array: ",
             text(header.shape), " of ", header.type.name(), " takes ", needed,
             " bytes, but there are ", bytesInFile);

    for (Index& step : steps) step *= header.type.bytes;
    return steps;
}

/*inline*/ std::string npyHeaderText(NumberType type, Sizes shape) {
    constexpr Index kPrefix = 10, kAlignment = 64;
    std::string tuple = text(shape);
    if (shape.size() == 1) tuple.insert(tuple.end() - 1, ',');
    std::ostringstream dictionary;
    dictionary << "{'descr': '" << (type.bytes == 1 ? '|' : '<') << char(type.kind)
               << std::to_string(type.bytes) << "', 'fortran_order': False, 'shape': " << tuple
               << ", }";
    std::string body = dictionary.str();
    body.resize(roundUp(kPrefix + std::ssize(body) + 1, kAlignment) - kPrefix, ' ');
    body.back() = '\n';
    return std::string(kNpyMagic) + std::string{1, 0, char(body.size()), char(body.size() >> 8)} +
           body;
}

// ---- The values: checked against the file's size, and converted from any type to any other ----

namespace {

/// Holds every value of every type exactly. A double rounds 64-bit integers, and so does macOS's
/// long double, so an integer is kept as such too.
struct AnyNumber {
    double real, imag = 0;
    std::optional<__int128_t> integer{};
};

template <class T>
AnyNumber readNumber(const std::byte* from) {
    T value;
    if constexpr (std::is_same_v<T, bool>)
        value = *from != std::byte{0};
    else
        std::memcpy(&value, from, sizeof value);
    if constexpr (kIsComplex<T>)
        return {value.real(), value.imag()};
    else if constexpr (std::is_integral_v<T>)
        return {double(value), 0, value};
    else
        return {double(value)};
}

/// Returns false if T cannot hold the number.
template <class T>
bool writeNumber(std::byte* to, AnyNumber number) {
    auto& [real, imag, integer] = number;
    if constexpr (kIsComplex<T>) {
        using Part = typename T::value_type;
        return writeNumber<Part>(to, {real, 0, integer}) &&
               writeNumber<Part>(to + sizeof(Part), {imag});
    } else {
        T value;
        if constexpr (std::is_integral_v<T>) {
            using Limits = std::numeric_limits<T>;
            if (!integer && std::abs(real) < 0x1p64 && real == std::trunc(real))
                integer = __int128_t(real);
            if (!integer || *integer < Limits::min() || *integer > Limits::max()) return false;
            value = T(*integer);
        } else {  // by way of a double, an integer would be rounded twice
            value = integer && std::is_same_v<T, float> ? T(float(*integer)) : T(real);
        }
        std::memcpy(to, &value, sizeof value);
        return imag == 0 && isFinite(double(value)) == isFinite(real);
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
        if (number.imag == 0)
            fail("element ", i, " is ", number.real, ", which ", to.name(), " cannot hold");
        fail("element ", i, " is complex, ", std::complex(number.real, number.imag), ", which ",
             to.name(), " cannot hold");
    }
}

}  // namespace

/*inline*/ void swapBytes(std::span<std::byte> numbers, Index numberBytes) {
    for (auto number = numbers.begin(); number != numbers.end(); number += numberBytes)
        std::reverse(number, number + numberBytes);
}

/*inline*/ void readNpy(const std::string& path, NumberType type, int rank,
                        const std::function<void*(Sizes)>& makeRoom) {
    Bytes file = readFile(path);
    naming(path, [&] {
        NpyHeader header =
            parseNpyHeader({reinterpret_cast<const char*>(file.data()), file.size()});
        if (header.shape.empty()) header.shape.assign(rank, 1);  // a single number fits any rank
        if (std::ssize(header.shape) != rank)
            fail("its shape is ", text(header.shape), ", but the tensor has ", rank,
                 rank == 1 ? " axis" : " axes");
        std::span values = std::as_writable_bytes(std::span(file)).subspan(header.dataStart);
        npySteps(header, std::ssize(values));  // for its check of the size
        const int parts = header.type.kind == NumberType::Complex ? 2 : 1;  // each turns by itself
        if (header.bigEndian) swapBytes(values, header.type.bytes / parts);
        std::vector<std::byte> reordered;
        if (header.fortranOrder) values = reordered = inRowMajorOrder(values, header);
        convertNumbers(values, header.type, static_cast<std::byte*>(makeRoom(header.shape)), type);
    });
}

/*inline*/ void writeNpy(const std::string& path, NumberType type, Sizes shape,
                         const void* values) {
    const std::string_view bytes(static_cast<const char*>(values),
                                 elementCount(shape) * type.bytes);
    writeFile(path, {npyHeaderText(type, shape), bytes});
}

}  // namespace tensorf::inline linked::detail
