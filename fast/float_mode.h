// The processor's mode for floats, which each thread has for itself.
#pragma once

#include "tensor.h"

namespace tensorf::inline linked::detail {

#if defined(__SSE2__)
constexpr std::uint64_t kFlushSubnormals = 0x8040;  // MXCSR's bits for results and for operands
inline std::uint64_t floatMode() { return __builtin_ia32_stmxcsr(); }
inline void setFloatMode(std::uint64_t mode) { __builtin_ia32_ldmxcsr(unsigned(mode)); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushSubnormals = 1 << 24;  // FPCR's one bit for both
inline std::uint64_t floatMode() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
inline void setFloatMode(std::uint64_t mode) {
    asm volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}
#else
constexpr std::uint64_t kFlushSubnormals = 0;
inline std::uint64_t floatMode() { return 0; }
inline void setFloatMode(std::uint64_t /*mode*/) {}
#endif

/// While it lives, floats below 1.2e-38 count as zero. Training leaves weights that small, and a
/// product with one can take a hundred times as long.
class WithoutSubnormals {
public:
    WithoutSubnormals() { setFloatMode(before_ | kFlushSubnormals); }
    WithoutSubnormals(const WithoutSubnormals&) = delete;
    ~WithoutSubnormals() { setFloatMode(before_); }

private:
    std::uint64_t before_ = floatMode();
};

}  // namespace tensorf::inline linked::detail
