// The functions of include/math_functions.h that take more than a line.
#include "emulator/include/math_functions.h"

int __dp4a(int a, int b, int sum) {
    auto total = unsigned(sum);  // it wraps around
    for (int shift = 0; shift < 32; shift += 8)
        total += unsigned(std::int8_t(a >> shift) * std::int8_t(b >> shift));
    return int(total);
}

unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 0xff) * (b >> shift & 0xff);
    return sum;
}

unsigned __byte_perm(unsigned low, unsigned high, unsigned choice) {
    const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i)
        result |= unsigned(bytes >> 8 * (choice >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

unsigned __brev(unsigned bits) { return unsigned(__brevll(bits) >> 32); }

unsigned long long __brevll(unsigned long long bits) {
    unsigned long long reversed = 0;
    for (int i = 0; i < 64; ++i) reversed = reversed << 1 | (bits >> i & 1);
    return reversed;
}

unsigned __fns(unsigned mask, unsigned base, int offset) {
    if (offset == 0) return (mask >> base & 1) != 0 ? base : ~0U;
    const int step = offset > 0 ? 1 : -1;
    for (unsigned bit = base; bit < 32; bit += step)
        if ((mask >> bit & 1) != 0 && (offset -= step) == 0) return bit;
    return ~0U;
}

namespace tensorf::inline linked::detail::emulator {

// Whole turns are taken off before π comes in, which is exact, so sinpi(1) is 0.
double sinOfHalfTurns(double x) {
    const double within = remainder(x, 2);
    return sin(M_PI * (fabs(within) > 0.5 ? copysign(1, within) - within : within));
}

double cosOfHalfTurns(double x) { return sinOfHalfTurns(0.5 - fabs(remainder(x, 2))); }

/// Newton's method on log erfc, which is concave, from a start that lies beyond the answer.
double inverseErfc(double x) {
    if (x > 1) return -inverseErfc(2 - x);
    double y = sqrt(-log(x));
    for (int step = 0; step < 8 && erfc(y) > 0; ++step)
        y += log(erfc(y) / x) * erfc(y) / (M_2_SQRTPI * exp(-y * y));
    return y;
}

/// 1 - x loses the last bits of a small x, and a step on erf itself brings them back.
double inverseErf(double x) {
    const double y = copysign(inverseErfc(1 - fabs(x)), x);
    return fabs(x) < 0.5 ? y - (erf(y) - x) / (M_2_SQRTPI * exp(-y * y)) : y;
}

}  // namespace tensorf::inline linked::detail::emulator
