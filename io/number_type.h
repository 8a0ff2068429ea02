// An element type as data, for formats that name one: a kind and a size, as NumPy has it.
#pragma once

#include <complex>
#include <string>

#include "fast/half.h"

namespace tensorf::inline linked::detail {

struct NumberType {
    enum Kind : char {
        Bool = 'b',
        Signed = 'i',
        Unsigned = 'u',
        Float = 'f',
        Complex = 'c',
        Bfloat = 'B'
    };
    Kind kind;
    int bytes;

    bool operator==(const NumberType&) const = default;

    std::string name() const {
        if (kind == Bool) return "bool";
        const char* word = kind == Signed     ? "int"
                           : kind == Unsigned ? "uint"
                           : kind == Float    ? "float"
                           : kind == Complex  ? "complex"
                                              : "bfloat";
        return word + std::to_string(8 * bytes);
    }
};

template <class T>
constexpr bool kIsComplex =
    std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>;

template <class T>
constexpr NumberType numberType() {
    constexpr bool kIsFloat =
        std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, F16>;
    static_assert(std::is_integral_v<T> || kIsFloat || kIsComplex<T> || std::is_same_v<T, Bf16>,
                  "only tensors of plain numbers can be exchanged");
    if (std::is_same_v<T, bool>) return {NumberType::Bool, 1};
    if (std::is_integral_v<T>)
        return {std::is_signed_v<T> ? NumberType::Signed : NumberType::Unsigned, sizeof(T)};
    return {kIsFloat        ? NumberType::Float
            : kIsComplex<T> ? NumberType::Complex
                            : NumberType::Bfloat,
            sizeof(T)};
}

}  // namespace tensorf::inline linked::detail
