// The two 16-bit floats. They only store numbers: arithmetic happens in float.
//
//            sign  exponent  mantissa   largest   one step, relatively
//     F16      1       5        10      65,504    1/1024    IEEE half; CUDA's __half
//     Bf16     1       8         7      3e38      1/128     a float's upper half; __nv_bfloat16
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "ops.h"

namespace tensorf::inline linked {

// A namespace of its own, or a call with an F16 among its arguments would look into all of detail.
namespace detail::float16 {

template <int kMantissa>
struct Float16 {
    std::uint16_t bits;

    Float16() = default;

    /// Rounds to the nearest value, and a tie to the even one. What is too large becomes infinity.
    constexpr Float16(double value) : bits(0) {
        // lab: rounding
        constexpr std::uint64_t kOne = 1, kDoubleInfinity = std::uint64_t{0x7ff} << 52;
        const auto all = std::bit_cast<std::uint64_t>(value), size = all << 1 >> 1;
        const int exponent = int(size >> 52) - 1023 + kBias;
        // Below the smallest exponent, the leading 1 moves down into the mantissa.
        const int dropped = std::min(52 - kMantissa + std::max(1 - exponent, 0), 63);
        const std::uint64_t digits = (size & ((kOne << 52) - 1)) | kOne << 52;
        const std::uint64_t rounded =
            (digits + (kOne << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;
        // The leading 1, and a carry out of the mantissa, each add one to the exponent.
        const std::uint64_t finite =
            (std::uint64_t(std::max(exponent - 1, 0)) << kMantissa) + rounded;
        const std::uint64_t result = size > kDoubleInfinity ? 0x7fff
                                     : finite < kInfinity   ? finite
                                                            : kInfinity;
        bits = std::uint16_t(all >> 63 << 15 | result);
        // lab: end
    }

    /// Exact.
    constexpr operator float() const {
        if constexpr (kBias == 127) return std::bit_cast<float>(std::uint32_t{bits} << 16);
        const std::uint32_t size = bits & 0x7fffU, sign = (bits & 0x8000U) << 16;
        const std::uint32_t normal = (size << (23 - kMantissa)) + ((127U - kBias) << 23);
        const auto tiny = std::bit_cast<std::uint32_t>(float(int(size)) * 0x1p-24f);
        const std::uint32_t special = size >= kInfinity ? 0x7f800000 : 0;
        return std::bit_cast<float>(sign | special | (size >> kMantissa == 0 ? tiny : normal));
    }

private:
    static constexpr int kBias = (1 << (14 - kMantissa)) - 1;
    static constexpr std::uint32_t kInfinity = 0x7fff >> kMantissa << kMantissa;
};

}  // namespace detail::float16

using Bf16 = detail::float16::Float16<7>;  // ops.h names F16, which is Float16<10>

}  // namespace tensorf::inline linked
