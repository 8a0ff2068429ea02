// The check of a student's half.h. Between any two neighbouring values of a type, what is below the
// middle must go down, what is above it up, and the middle itself to the even one.
#include "fast/half.h"

#include <cmath>

using namespace tensorf;
using namespace tensorf::detail;

namespace {

template <class T>
void require(const char* type, double value, unsigned bits, const char* why) {
    for (const unsigned sign : {0U, 0x8000U}) {
        const double given = sign == 0 ? value : -value;
        const unsigned found = T(given).bits;
        if (found != (sign | bits))
            fail(type, "(", given, "), exactly ", std::hexfloat, given, ", has the bits 0x",
                 std::hex, found, ", but should have 0x", sign | bits, ": ", why);
    }
}

template <class T>
double valueOf(unsigned bits) {
    return float(std::bit_cast<T>(std::uint16_t(bits)));
}

/// Tries the values from `first` up to `end`, in bits, and the gap above each.
template <class T>
void requireRange(const char* type, unsigned first, unsigned end, unsigned seed) {
    const double share = (1 + seed % 1021) / 2048.0;  // of a gap: under a half
    for (unsigned bits = first; bits < end; ++bits) {
        const double low = valueOf<T>(bits);
        const bool last = std::isinf(valueOf<T>(bits + 1));
        const double gap = last ? low - valueOf<T>(bits - 1) : valueOf<T>(bits + 1) - low;
        const double middle = low + gap / 2;
        const char* up = last ? "what is too large becomes infinity" : "the next value is nearer";
        require<T>(type, low, bits, "the type holds this value exactly");
        require<T>(type, low + share * gap, bits, "the value before is nearer");
        require<T>(type, low + (1 - share) * gap, bits + 1, up);
        require<T>(type, middle, bits + bits % 2, "a tie goes to the even neighbour");
        const char* close = "this is no tie, though it would become one on its way through a float";
        require<T>(type, std::nextafter(middle, 0), bits, close);
        require<T>(type, std::nextafter(middle, INFINITY), bits + 1, close);
    }
}

template <class T>
void requireAll(const char* type, unsigned one, unsigned infinity, unsigned seed) {
    requireRange<T>(type, one, infinity, seed);
    requireRange<T>(type, 0, one, seed);
    for (const double huge : {2 * valueOf<T>(infinity - 1), 1e300, double(INFINITY)})
        require<T>(type, huge, infinity, "what is too large becomes infinity");
    for (const double tiny : {1e-50, 1e-300, 5e-324})
        require<T>(type, tiny, 0, "what is too small becomes zero");
    if (!std::isnan(float(T(NAN)))) fail(type, "(NaN) must be a NaN");
}

}  // namespace

extern "C" void checkRounding(unsigned seed) {
    requireAll<F16>("F16", 0x3c00, 0x7c00, seed);
    requireAll<Bf16>("Bf16", 0x3f80, 0x7f80, seed);
}
