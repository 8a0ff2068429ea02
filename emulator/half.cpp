// Rounding to the 16-bit floats. The labs leave this file out: it would answer one of their
// exercises.
#include <bit>

#include "emulator/include/cuda_fp16.h"
#include "emulator/include/fast/instructions.cuh"

namespace tensorf::inline linked::detail {

std::uint16_t emulator::halfBits(double value, int mantissa) {
    const int bias = (1 << (14 - mantissa)) - 1, infinity = (2 * bias + 1) << mantissa;
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return sign | 0x7fff;
    // Subnormal values, and zero, are counted in the steps of the smallest exponent.
    const int exponent =
        std::max(int(std::bit_cast<std::uint64_t>(value) >> 52 & 0x7ff) - 1023, 1 - bias);
    if (exponent > bias) return sign | infinity;
    const auto perStep = std::bit_cast<double>(std::uint64_t(1023 + mantissa - exponent) << 52);
    const auto steps = int(std::nearbyint(std::abs(value) * perStep));
    return sign | (((exponent + bias - 1) << mantissa) + steps);  // the leading 1 adds the rest
}

unsigned gpu::reluToHalves(float low, float high) {
    return std::bit_cast<unsigned>(__half2{largerOrNan(low, 0), largerOrNan(high, 0)});
}

unsigned gpu::subtractHalves(unsigned a, unsigned b) {
    return std::bit_cast<unsigned>(std::bit_cast<__half2>(a) - std::bit_cast<__half2>(b));
}

}  // namespace tensorf::inline linked::detail
