// cuRAND: jumping ahead in XORWOW's numbers, Philox's rounds, and the calls for the host.
#include "emulator/include/curand.h"

#include "emulator/include/curand_kernel.h"
#include "emulator/library_call.h"

using namespace tensorf::detail::emulator;

struct curandGenerator_st {
    curandState state = seededState(0, 0, 0);
    cudaStream_t stream = nullptr;
};

namespace {

/// A step only shifts and xors the 160 bits of v. So any number of steps is given by what they
/// make of each single bit.
using Jump = std::array<curandState, 160>;

curandState after(const Jump& jump, const curandState& from) {
    curandState to{};
    for (int word = 0; word < 5; ++word)
        for (unsigned bits = from.v[word]; bits != 0; bits &= bits - 1)
            for (int i = 0; i < 5; ++i) to.v[i] ^= jump[32 * word + std::countr_zero(bits)].v[i];
    return to;
}

/// Of 1, 2, 4, ... steps.
std::vector<Jump> makeJumps() {
    std::vector<Jump> jumps(67 + 64);
    for (int bit = 0; bit < 160; ++bit)
        jumps[0][bit].v[bit / 32] = 1U << bit % 32, curand(&jumps[0][bit]);
    for (std::size_t i = 1; i < jumps.size(); ++i)
        for (int bit = 0; bit < 160; ++bit) jumps[i][bit] = after(jumps[i - 1], jumps[i - 1][bit]);
    return jumps;
}

template <class T>
curandStatus_t generate(
    const char* name, curandGenerator_t generator, T* out, std::size_t n, T (*next)(curandState*),
    T mean = 0, T deviation = 1, T (*last)(T) = [](T x) { return x; }) {
    const bool done = LibraryCall::run(name, generator->stream, 0, [=](LibraryCall& call) {
        call.use("the output", out, n * sizeof(T), true);
        std::generate_n(out, n, [&] { return last(mean + deviation * next(&generator->state)); });
    });
    return done ? CURAND_STATUS_SUCCESS : CURAND_STATUS_LAUNCH_FAILURE;
}

}  // namespace

curandState tensorf::detail::emulator::seededState(std::uint64_t seed, std::uint64_t sequence,
                                                   std::uint64_t offset) {
    static const std::vector<Jump> kJumps = makeJumps();
    // Marsaglia's starting values, and the constants with which cuRAND stirs a seed into them.
    const unsigned low = 1099087573U * (unsigned(seed) ^ 0xaad26b49),
                   high = 2591861531U * (unsigned(seed >> 32) ^ 0xf7dcefdd);
    curandState state{
        0, {123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high, 5783321 + low},
        0, 0,
        0, 0};
    const auto skip = [&](int unit, std::uint64_t count) {  // times 2^unit steps
        for (; count != 0; count &= count - 1)
            state = after(kJumps[unit + std::countr_zero(count)], state);
    };
    // Mostly each thread asks for the sequence after that of the last, which is one jump away.
    thread_local std::uint64_t lastSeed = 0, lastSequence = UINT64_MAX;
    thread_local curandState last{};
    const bool follows = seed == lastSeed && sequence > lastSequence;
    if (follows) state = last;
    skip(67, follows ? sequence - lastSequence : sequence);
    lastSeed = seed, lastSequence = sequence, last = state;
    skip(0, offset);
    state.d = 6615241 + low + high + 362437 * unsigned(offset);
    return state;
}

/// Philox enciphers a counter in ten rounds, with the seed as its key.
curandStatePhilox4_32_10 tensorf::detail::emulator::withFour(curandStatePhilox4_32_10 state) {
    auto key = std::bit_cast<std::array<unsigned, 2>>(state.seed);
    auto x = std::bit_cast<std::array<unsigned, 4>>(std::array{state.offset / 4, state.sequence});
    for (int round = 0; round < 10; ++round, key[0] += 0x9e3779b9, key[1] += 0xbb67ae85) {
        const std::uint64_t first = 0xd2511f53ULL * x[0], second = 0xcd9e8d57ULL * x[2];
        x = {unsigned(second >> 32) ^ x[1] ^ key[0], unsigned(second),
             unsigned(first >> 32) ^ x[3] ^ key[1], unsigned(first)};
    }
    std::ranges::copy(x, state.four);
    return state;
}

curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t) {
    return *generator = new curandGenerator_st, CURAND_STATUS_SUCCESS;
}
curandStatus_t curandDestroyGenerator(curandGenerator_t generator) {
    return delete generator, CURAND_STATUS_SUCCESS;
}
curandStatus_t curandSetStream(curandGenerator_t generator, cudaStream_t stream) {
    return generator->stream = stream, CURAND_STATUS_SUCCESS;
}
curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t generator,
                                                  unsigned long long seed) {
    return generator->state = seededState(seed, 0, 0), CURAND_STATUS_SUCCESS;
}
curandStatus_t curandGenerate(curandGenerator_t generator, unsigned* out, std::size_t n) {
    return generate(__func__, generator, out, n, curand);
}
curandStatus_t curandGenerateUniform(curandGenerator_t generator, float* out, std::size_t n) {
    return generate(__func__, generator, out, n, curand_uniform);
}
curandStatus_t curandGenerateUniformDouble(curandGenerator_t generator, double* out,
                                           std::size_t n) {
    return generate(__func__, generator, out, n, curand_uniform_double);
}
curandStatus_t curandGenerateNormal(curandGenerator_t generator, float* out, std::size_t n,
                                    float mean, float deviation) {
    if (n % 2 != 0) return CURAND_STATUS_LENGTH_NOT_MULTIPLE;
    return generate(__func__, generator, out, n, curand_normal, mean, deviation);
}
curandStatus_t curandGenerateLogNormal(curandGenerator_t generator, float* out, std::size_t n,
                                       float mean, float deviation) {
    if (n % 2 != 0) return CURAND_STATUS_LENGTH_NOT_MULTIPLE;
    return generate(__func__, generator, out, n, curand_normal, mean, deviation, expf);
}
curandStatus_t curandGenerateNormalDouble(curandGenerator_t generator, double* out, std::size_t n,
                                          double mean, double deviation) {
    if (n % 2 != 0) return CURAND_STATUS_LENGTH_NOT_MULTIPLE;
    return generate(__func__, generator, out, n, curand_normal_double, mean, deviation);
}
