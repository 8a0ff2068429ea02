// What a compiler calls in a file that it has sanitized. These take the place of the sanitizers'
// own libraries, and pass a kernel's accesses on to checks.cpp. Host code's are ignored.
#include <atomic>

#include "emulator/checks.h"
#include "emulator/scheduler.h"

using namespace tensorf::detail::emulator;

namespace {

[[gnu::always_inline]] inline void note(const void* address, std::size_t bytes, Use use) {
    // Most accesses are to a thread's own variables, which a GPU keeps in registers.
    const Thread* thread = running;
    if (thread == nullptr) return;
    const std::span stack = thread->fiber.stack();
    if (Address(address) - Address(stack.data()) < stack.size() ||
        Address(address) - Address(&position) < sizeof position)
        return;
    if (checks != nullptr && bytes > 0) checks->access(address, bytes, use);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ACCESSES(bytes)                                                         \
    void __tsan_read##bytes(void* at) { note(at, bytes, Use::Read); }           \
    void __tsan_write##bytes(void* at) { note(at, bytes, Use::Write); }         \
    void __tsan_unaligned_read##bytes(void* at) { note(at, bytes, Use::Read); } \
    void __tsan_unaligned_write##bytes(void* at) { note(at, bytes, Use::Write); }

// Host code's std::atomic, as in a shared_ptr, becomes calls too. They only need doing.
#define ATOMICS(bits, T)                                                                           \
    T __tsan_atomic##bits##_load(T* at, int) { return std::atomic_ref(*at).load(); }               \
    void __tsan_atomic##bits##_store(T* at, T x, int) { std::atomic_ref(*at).store(x); }           \
    T __tsan_atomic##bits##_exchange(T* at, T x, int) { return std::atomic_ref(*at).exchange(x); } \
    T __tsan_atomic##bits##_fetch_add(T* at, T x, int) {                                           \
        return std::atomic_ref(*at).fetch_add(x);                                                  \
    }                                                                                              \
    T __tsan_atomic##bits##_fetch_sub(T* at, T x, int) {                                           \
        return std::atomic_ref(*at).fetch_sub(x);                                                  \
    }                                                                                              \
    T __tsan_atomic##bits##_compare_exchange_val(T* at, T old, T x, int, int) {                    \
        return std::atomic_ref(*at).compare_exchange_strong(old, x), old;                          \
    }                                                                                              \
    bool __tsan_atomic##bits##_compare_exchange_strong(T* at, T* old, T x, int, int) {             \
        return std::atomic_ref(*at).compare_exchange_strong(*old, x);                              \
    }                                                                                              \
    bool __tsan_atomic##bits##_compare_exchange_weak(T* at, T* old, T x, int, int) {               \
        return std::atomic_ref(*at).compare_exchange_strong(*old, x);                              \
    }
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

// clang-format off
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
ATOMICS(8, std::uint8_t) ATOMICS(32, std::uint32_t) ATOMICS(64, std::uint64_t)
    // clang-format on

    void __tsan_read_range(void* at, std::size_t bytes) {
    note(at, bytes, Use::Read);
}
void __tsan_write_range(void* at, std::size_t bytes) { note(at, bytes, Use::Write); }

void* __tsan_memmove(void* to, const void* from, std::size_t bytes) {
    note(from, bytes, Use::Read);
    note(to, bytes, Use::Write);
    return std::memmove(to, from, bytes);
}

void* __tsan_memcpy(void* to, const void* from, std::size_t bytes) {
    return __tsan_memmove(to, from, bytes);
}

void* __tsan_memset(void* to, int value, std::size_t bytes) {
    note(to, bytes, Use::Write);
    return std::memset(to, value, bytes);
}

/// The calls above know only a size. The alignment that a type needs comes through these two.
void __tsan_aligned(Address address, std::size_t alignment) {
    if (running != nullptr && checks != nullptr) checks->requireAligned(address, alignment);
}

struct TypeMismatch {
    const char* file;
    std::uint32_t line, column;
    const void* type;
    unsigned char logAlignment;
};

void __ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, Address address) {
    __tsan_aligned(address, std::size_t{1} << mismatch->logAlignment);
}

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void*) {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_atomic_thread_fence(int) { std::atomic_thread_fence(std::memory_order_seq_cst); }
}
