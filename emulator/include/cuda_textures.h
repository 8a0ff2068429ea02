// Arrays, and texture and surface objects (program/textures.cpp).
#pragma once

#include "cuda_runtime_api.h"

// clang-format off
enum cudaChannelFormatKind { cudaChannelFormatKindSigned, cudaChannelFormatKindUnsigned,
                             cudaChannelFormatKindFloat, cudaChannelFormatKindNone };
enum cudaResourceType { cudaResourceTypeArray, cudaResourceTypeLinear = 2, cudaResourceTypePitch2D };
enum cudaTextureAddressMode { cudaAddressModeWrap, cudaAddressModeClamp, cudaAddressModeMirror,
                              cudaAddressModeBorder };
enum cudaTextureFilterMode { cudaFilterModePoint, cudaFilterModeLinear };
enum cudaTextureReadMode { cudaReadModeElementType, cudaReadModeNormalizedFloat };
enum cudaSurfaceBoundaryMode { cudaBoundaryModeZero, cudaBoundaryModeClamp, cudaBoundaryModeTrap };
constexpr unsigned cudaArrayDefault = 0, cudaArrayLayered = 1, cudaArraySurfaceLoadStore = 2;

using cudaTextureObject_t = unsigned long long;
using cudaSurfaceObject_t = unsigned long long;
using cudaArray_t = cudaArray*;
using cudaArray_const_t = const cudaArray*;
struct cudaChannelFormatDesc { int x, y, z, w; cudaChannelFormatKind f; };  // bits in each channel
struct cudaResourceDesc {
    cudaResourceType resType;
    union {
        struct { cudaArray_t array; } array;
        struct { void* devPtr; cudaChannelFormatDesc desc; size_t sizeInBytes; } linear;
        struct { void* devPtr; cudaChannelFormatDesc desc; size_t width, height, pitchInBytes; } pitch2D;
    } res;
};
struct cudaTextureDesc {
    cudaTextureAddressMode addressMode[3];
    cudaTextureFilterMode filterMode;
    cudaTextureReadMode readMode;
    int sRGB;
    float borderColor[4];
    int normalizedCoords;
    unsigned maxAnisotropy;  // only for mipmaps
};
// clang-format on

/// A GPU keeps an array in an order of its own. Here its rows follow each other with no gaps.
struct cudaArray {
    cudaPitchedPtr memory;
    cudaExtent size;  // in texels, and at least 1
    cudaChannelFormatDesc format;

    size_t texelBytes() const { return size_t(format.x + format.y + format.z + format.w) / 8; }
    char* at(size_t xBytes, size_t y, size_t z = 0) const {
        return static_cast<char*>(memory.ptr) + (z * memory.ysize + y) * memory.pitch + xBytes;
    }
};

namespace tensorf::inline linked::detail::emulator {

cudaError_t makeArray(cudaArray_t* array, cudaChannelFormatDesc format, cudaExtent size);
cudaError_t destroy(cudaArray_t array);
cudaError_t makeView(unsigned long long* view, const cudaResourceDesc& of, cudaTextureDesc how);
cudaError_t destroy(unsigned long long view);

/// What a texture unit gives: four channels, each a float or an integer of 32 bits.
struct Texel {
    std::uint32_t bits[4];
};
Texel fetch(cudaTextureObject_t texture, int index);
Texel sample(cudaTextureObject_t texture, int axes, float x, float y, float z, int layer);

/// Null if the place is outside, and the mode allows that.
void* onSurface(cudaSurfaceObject_t surface, int xBytes, int y, int z, size_t bytes,
                cudaSurfaceBoundaryMode mode);

/// One channel of a number, or of a type such as uchar4.
template <class T>
constexpr auto channelOf(T value) {
    if constexpr (std::is_arithmetic_v<T>)
        return value;
    else
        return value.x;
}

template <class T>
constexpr size_t kChannels = sizeof(T) / sizeof(channelOf(T()));  // NOLINT(*sizeof*): it may be 1

template <class T>
T narrowed(const Texel& texel) {
    decltype(channelOf(T())) channels[kChannels<T>];
    int i = 0;
    for (auto& channel : channels) std::memcpy(&channel, &texel.bits[i++], sizeof channel);
    return __builtin_bit_cast(T, channels);
}

}  // namespace tensorf::inline linked::detail::emulator

// ---- For the host ----

inline cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w,
                                                   cudaChannelFormatKind kind) {
    return {x, y, z, w, kind};
}
inline cudaChannelFormatDesc cudaCreateChannelDescHalf() {
    return {16, 0, 0, 0, cudaChannelFormatKindFloat};
}
template <class T>
cudaChannelFormatDesc cudaCreateChannelDesc() {
    using Channel = decltype(tensorf::detail::emulator::channelOf(T()));
    const auto bits = [](size_t i) {
        return i * sizeof(Channel) < sizeof(T) ? 8 * int(sizeof(Channel)) : 0;
    };
    return {bits(0), bits(1), bits(2), bits(3),
            std::is_floating_point_v<Channel> ? cudaChannelFormatKindFloat
            : std::is_signed_v<Channel>       ? cudaChannelFormatKindSigned
                                              : cudaChannelFormatKindUnsigned};
}

TENSORF_CALL cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* format,
                               cudaExtent size, unsigned = 0) {
    return TENSORF_DO(makeArray(array, *format, size));
}
TENSORF_CALL cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* format, size_t width,
                             size_t height = 0, unsigned = 0) {
    return cudaMalloc3DArray(array, format, {width, height, 0});
}
TENSORF_CALL cudaFreeArray(cudaArray_t array) { return TENSORF_DO(destroy(array)); }

TENSORF_CALL cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t bytes,
                               cudaMemcpyKind kind) {
    return cudaMemcpy(to->at(x, y), from, bytes, kind);
}
TENSORF_CALL cudaMemcpyFromArray(void* to, cudaArray_const_t from, size_t x, size_t y, size_t bytes,
                                 cudaMemcpyKind kind) {
    return cudaMemcpy(to, from->at(x, y), bytes, kind);
}
TENSORF_CALL cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch,
                                 size_t width, size_t rows, cudaMemcpyKind kind) {
    return cudaMemcpy2D(to->at(x, y), to->memory.pitch, from, pitch, width, rows, kind);
}
TENSORF_CALL cudaMemcpy2DFromArray(void* to, size_t pitch, cudaArray_const_t from, size_t x,
                                   size_t y, size_t width, size_t rows, cudaMemcpyKind kind) {
    return cudaMemcpy2D(to, pitch, from->at(x, y), from->memory.pitch, width, rows, kind);
}

TENSORF_CALL cudaCreateTextureObject(cudaTextureObject_t* texture, const cudaResourceDesc* of,
                                     const cudaTextureDesc* how, std::nullptr_t) {
    return TENSORF_DO(makeView(texture, *of, *how));
}
TENSORF_CALL cudaCreateSurfaceObject(cudaSurfaceObject_t* surface, const cudaResourceDesc* of) {
    return TENSORF_DO(makeView(surface, *of, {}));
}
TENSORF_CALL cudaDestroyTextureObject(cudaTextureObject_t texture) {
    return TENSORF_DO(destroy(texture));
}
TENSORF_CALL cudaDestroySurfaceObject(cudaSurfaceObject_t surface) {
    return TENSORF_DO(destroy(surface));
}

// ---- For a kernel ----

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SAMPLE(name, call, ...)                                                           \
    template <class T>                                                                    \
    T name(cudaTextureObject_t texture, __VA_ARGS__) {                                    \
        return tensorf::detail::emulator::narrowed<T>(tensorf::detail::emulator::call);   \
    }                                                                                     \
    template <class T>                                                                    \
    void name(T* value, cudaTextureObject_t texture, __VA_ARGS__) {                       \
        *value = tensorf::detail::emulator::narrowed<T>(tensorf::detail::emulator::call); \
    }
SAMPLE(tex1Dfetch, fetch(texture, index), int index)
SAMPLE(tex1D, sample(texture, 1, x, 0, 0, 0), float x)
SAMPLE(tex2D, sample(texture, 2, x, y, 0, 0), float x, float y)
SAMPLE(tex3D, sample(texture, 3, x, y, z, 0), float x, float y, float z)
SAMPLE(tex1DLayered, sample(texture, 1, x, 0, 0, layer), float x, int layer)
SAMPLE(tex2DLayered, sample(texture, 2, x, y, 0, layer), float x, float y, int layer)
#undef SAMPLE
// NOLINTEND(bugprone-macro-parentheses)

template <class T>
T surf3Dread(cudaSurfaceObject_t surface, int xBytes, int y, int z,
             cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap) {
    const void* at = tensorf::detail::emulator::onSurface(surface, xBytes, y, z, sizeof(T), mode);
    return at == nullptr ? T() : *static_cast<const T*>(at);
}
template <class T>
void surf3Dwrite(T value, cudaSurfaceObject_t surface, int xBytes, int y, int z,
                 cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap) {
    void* at = tensorf::detail::emulator::onSurface(surface, xBytes, y, z, sizeof(T), mode);
    if (at != nullptr) *static_cast<T*>(at) = value;
}
template <class T>
T surf2Dread(cudaSurfaceObject_t surface, int xBytes, int y,
             cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap) {
    return surf3Dread<T>(surface, xBytes, y, 0, mode);
}
template <class T>
void surf2Dread(T* value, cudaSurfaceObject_t surface, int xBytes, int y,
                cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap) {
    *value = surf3Dread<T>(surface, xBytes, y, 0, mode);
}
template <class T>
void surf2Dwrite(T value, cudaSurfaceObject_t surface, int xBytes, int y,
                 cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap) {
    surf3Dwrite(value, surface, xBytes, y, 0, mode);
}
