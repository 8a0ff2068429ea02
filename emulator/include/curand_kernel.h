// cuRAND's generators for kernels: Marsaglia's XORWOW, which is the default, and Philox.
#pragma once

#include "curand.h"

struct curandStateXORWOW {
    unsigned d, v[5];
    int hasFloat, hasDouble;  // normal numbers come in pairs, and the second is kept
    float keptFloat;
    double keptDouble;
};
using curandStateXORWOW_t = curandStateXORWOW;
using curandState = curandStateXORWOW;
using curandState_t = curandStateXORWOW;

struct curandStatePhilox4_32_10 {
    std::uint64_t seed, sequence, offset;
    unsigned four[4];  // the numbers come four at a time, and the one at `offset` is among these
    int hasFloat, hasDouble;
    float keptFloat;
    double keptDouble;
};
using curandStatePhilox4_32_10_t = curandStatePhilox4_32_10;

namespace tensorf::inline linked::detail::emulator {

/// The state after sequence · 2⁶⁷ + offset numbers (program/curand.cpp).
curandState seededState(std::uint64_t seed, std::uint64_t sequence, std::uint64_t offset);

curandStatePhilox4_32_10 withFour(curandStatePhilox4_32_10 state);

/// Box and Muller's way from two uniform numbers to two normal ones.
template <class T, class State>
T normal(State* state, T (*uniform)(State*), int& hasOne, T& kept) {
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

inline void curand_init(unsigned long long seed, unsigned long long sequence,
                        unsigned long long offset, curandStatePhilox4_32_10* state) {
    *state = tensorf::detail::emulator::withFour({seed, sequence, offset, {}, 0, 0, 0, 0});
}

inline unsigned curand(curandStatePhilox4_32_10* state) {
    const unsigned number = state->four[state->offset % 4];
    if (++state->offset % 4 == 0) *state = tensorf::detail::emulator::withFour(*state);
    return number;
}

/// Above 0, and at most 1.
float curand_uniform(auto* state) { return float(curand(state)) * 0x1p-32f + 0x1p-33f; }
inline double curand_uniform_double(curandState* state) {
    const std::uint64_t low = curand(state), high = curand(state);
    return double(low ^ high << 21) * 0x1p-53 + 0x1p-54;
}
inline double curand_uniform_double(curandStatePhilox4_32_10* state) {
    return double(curand(state)) * 0x1p-32 + 0x1p-32;
}

float curand_normal(auto* state) {
    return tensorf::detail::emulator::normal(state, curand_uniform, state->hasFloat,
                                             state->keptFloat);
}
float curand_log_normal(auto* state, float mean, float deviation) {
    return expf(mean + deviation * curand_normal(state));
}
double curand_normal_double(auto* state) {
    return tensorf::detail::emulator::normal(state, curand_uniform_double, state->hasDouble,
                                             state->keptDouble);
}

inline uint4 curand4(curandStatePhilox4_32_10* state) {
    return {curand(state), curand(state), curand(state), curand(state)};
}
inline float4 curand_uniform4(curandStatePhilox4_32_10* state) {
    return {curand_uniform(state), curand_uniform(state), curand_uniform(state),
            curand_uniform(state)};
}
inline float4 curand_normal4(curandStatePhilox4_32_10* state) {
    return {curand_normal(state), curand_normal(state), curand_normal(state), curand_normal(state)};
}
