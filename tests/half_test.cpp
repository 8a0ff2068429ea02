#include "fast/half.h"

#include <cmath>

#include "tests/support.h"

TEST_CASE("16-bit floats have the bits that their standards give") {
    CHECK(F16(1).bits == 0x3c00);
    CHECK(F16(-2).bits == 0xc000);
    CHECK(F16(65504).bits == 0x7bff);
    CHECK(F16(65519.9).bits == 0x7bff);
    CHECK(F16(65520).bits == 0x7c00);
    CHECK(F16(0x1p-24).bits == 1);
    CHECK(F16(-1e-300).bits == 0x8000);
    CHECK(Bf16(3.140625).bits == 0x4049);
    CHECK(Bf16(1e300).bits == 0x7f80);
    CHECK(float(F16(-INFINITY)) == -INFINITY);
    CHECK(std::isnan(float(F16(NAN))));
    CHECK(std::isnan(float(Bf16(NAN))));
}

TEST_CASE_TEMPLATE("every 16-bit float converts exactly, and a tie rounds to even", T, F16, Bf16) {
    const int mantissa = std::is_same_v<T, F16> ? 10 : 7, bias = std::is_same_v<T, F16> ? 15 : 127;
    const auto valueOf = [&](int bits) {
        const int exponent = bits >> mantissa, fraction = bits % (1 << mantissa);
        return std::ldexp(fraction + (exponent > 0 ? 1 << mantissa : 0),
                          std::max(exponent, 1) - bias - mantissa);
    };
    int wrong = 0;
    for (int bits = 0; bits < (2 * bias + 1) << mantissa; ++bits) {
        const double value = valueOf(bits), tie = (value + valueOf(bits + 1)) / 2;
        wrong += T(value).bits != bits || float(T(-value)) != -value;
        wrong += T(tie).bits != bits + bits % 2;
        wrong += T(std::nextafter(tie, 0.0)).bits != bits ||
                 T(std::nextafter(tie, 1e300)).bits != bits + 1;
    }
    CHECK(wrong == 0);
}
