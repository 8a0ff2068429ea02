// cuRAND's default generator for kernels: Marsaglia's XORWOW.
#pragma once

#include "cuda_runtime.h"

struct curandStateXORWOW {
    unsigned d, v[5];
    int hasFloat, hasDouble;  // normal numbers come in pairs, and the second is kept
    float keptFloat;
    double keptDouble;
};
using curandStateXORWOW_t = curandStateXORWOW;
using curandState = curandStateXORWOW;
using curandState_t = curandStateXORWOW;

namespace tensorf::inline linked::detail::emulator {

/// The state after sequence · 2⁶⁷ + offset numbers (program/curand.cpp).
curandState seededState(std::uint64_t seed, std::uint64_t sequence, std::uint64_t offset);

/// Box and Muller's way from two uniform numbers to two normal ones.
template <class T>
T normal(curandState* state, T (*uniform)(curandState*), int& hasOne, T& kept) {
    if ((hasOne = !hasOne) == 0) return kept;
    const T radius = sqrt(-2 * log(uniform(state))), angle = 2 * uniform(state);
    return kept = radius * cospi(angle), radius * sinpi(angle);
}

}  // namespace tensorf::inline linked::detail::emulator

inline void curand_init(unsigned long long seed, unsigned long long sequence,
                        unsigned long long offset, curandState* state) {
    const curandState seeded = tensorf::detail::emulator::seededState(seed, sequence, offset);
    *state = seeded;
}

inline unsigned curand(curandState* state) {
    unsigned* v = state->v;
    const unsigned first = v[0] ^ v[0] >> 2, last = v[4];
    v[0] = v[1], v[1] = v[2], v[2] = v[3], v[3] = last;
    return (v[4] = last ^ last << 4 ^ first ^ first << 1) + (state->d += 362437);
}

/// Above 0, and at most 1.
inline float curand_uniform(curandState* state) {
    return float(curand(state)) * 0x1p-32f + 0x1p-33f;
}
inline double curand_uniform_double(curandState* state) {
    const std::uint64_t low = curand(state), high = curand(state);
    return double(low ^ high << 21) * 0x1p-53 + 0x1p-54;
}

inline float curand_normal(curandState* state) {
    return tensorf::detail::emulator::normal(state, curand_uniform, state->hasFloat,
                                             state->keptFloat);
}
inline double curand_normal_double(curandState* state) {
    return tensorf::detail::emulator::normal(state, curand_uniform_double, state->hasDouble,
                                             state->keptDouble);
}
