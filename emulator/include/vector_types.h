// float4 and its relatives. Their alignment is what lets a GPU move one in a single instruction.
#pragma once

// With a constructor, `*p = {a, b, c, d}` is one store for both compilers, as it is for nvcc.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define VECTOR_TYPES(name, T)                                                                 \
    struct name##1 {                                                                          \
        T x;                                                                                  \
    };                                                                                        \
    struct alignas(2 * sizeof(T)) name##2 {                                                   \
        T x, y;                                                                               \
        name##2() = default;                                                                  \
        constexpr name##2(T x0, T y0 = 0) : x(x0), y(y0) {}                                   \
    };                                                                                        \
    struct name##3 {                                                                          \
        T x, y, z;                                                                            \
        name##3() = default;                                                                  \
        constexpr name##3(T x0, T y0 = 0, T z0 = 0) : x(x0), y(y0), z(z0) {}                  \
    };                                                                                        \
    struct alignas(sizeof(T) == 8 ? 16 : 4 * sizeof(T)) name##4 {                             \
        T x, y, z, w;                                                                         \
        name##4() = default;                                                                  \
        constexpr name##4(T x0, T y0 = 0, T z0 = 0, T w0 = 0) : x(x0), y(y0), z(z0), w(w0) {} \
    };                                                                                        \
    constexpr name##1 make_##name##1(T x) { return {x}; }                                     \
    constexpr name##2 make_##name##2(T x, T y) { return {x, y}; }                             \
    constexpr name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                     \
    constexpr name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
// NOLINTEND(bugprone-macro-parentheses)

VECTOR_TYPES(char, signed char)
VECTOR_TYPES(uchar, unsigned char)
VECTOR_TYPES(short, short)
VECTOR_TYPES(ushort, unsigned short)
VECTOR_TYPES(int, int)
VECTOR_TYPES(uint, unsigned)
VECTOR_TYPES(long, long)
VECTOR_TYPES(ulong, unsigned long)
VECTOR_TYPES(longlong, long long)
VECTOR_TYPES(ulonglong, unsigned long long)
VECTOR_TYPES(float, float)
VECTOR_TYPES(double, double)
#undef VECTOR_TYPES

struct dim3 {
    unsigned x, y, z;

    constexpr dim3(unsigned x0 = 1, unsigned y0 = 1, unsigned z0 = 1) : x(x0), y(y0), z(z0) {}
    constexpr dim3(uint3 size) : x(size.x), y(size.y), z(size.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};
