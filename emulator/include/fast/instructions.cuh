// The twin of fast/instructions.cuh, which the emulator's include path finds first. The functions
// are in emulator/instructions.cpp and half.cpp.
#pragma once

namespace tensorf::inline linked::detail::gpu {

constexpr int kCompilingFor = 80;

void mmaF16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]);
void mmaBf16(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]);
void mmaTf32(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]);
void mmaS8(int (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]);

unsigned subtractHalves(unsigned a, unsigned b);
inline float largerOrNan(float a, float b) { return a < b ? b : a; }
unsigned reluToHalves(float low, float high);

void loadMatrices(unsigned (&to)[4], const void* row);
void loadMatricesTransposed(unsigned (&to)[4], const void* row);

void syncFromAnywhere();
inline void prefetchToCache(const void* /*address*/) {}
inline void awaitEarlierKernel() {}  // here one kernel ends before the next starts

void startCopy(void* to, const void* from, int size, int bytes);
void commitCopies();
void finishCopies(int pending);

template <int kSize>
void copyAsync(void* to, const void* from, int bytes = kSize) {
    static_assert(kSize == 4 || kSize == 8 || kSize == 16);
    startCopy(to, from, kSize, bytes);
}

template <int kPending>
void awaitCopies() {
    finishCopies(kPending);
}

}  // namespace tensorf::inline linked::detail::gpu
