// Reading and writing the header of a .npy file.
#include "io/npy_header.h"

#include <charconv>

namespace tensorf::inline linked::detail {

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
            require(more && error == std::errc() && size >= 0 &&
                        std::ssize(result) < NpyHeader::kMostAxes,
                    "a shape");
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

Index npyDataStart(std::string_view file) {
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

NpyHeader parseNpyHeader(std::string_view file) {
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

std::string npyHeaderText(NumberType type, Sizes shape) {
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

}  // namespace tensorf::inline linked::detail
