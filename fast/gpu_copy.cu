// Copying and filling views on the GPU, whatever their rank, strides and element type.
#include "fast/cuda.cuh"
#include "fast/gpu.h"

namespace tensorf::inline linked::detail::gpu {

namespace {

/// Axes of one entry are left out, and 64 longer ones would hold more than an Index can count.
constexpr int kMostAxes = 64;

struct Axis {
    Index length, toStep, fromStep;  // the steps in bytes
};

struct Walk {
    Axis axes[kMostAxes] = {};  // the fastest first
    int count = 0;
    Index words = 1, wordBytes = 1;

    /// An element moves as words of four bytes where its size and both addresses allow that.
    Walk(const Strided& to, const void* from, Sizes fromStrides) {
        const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(to.data) |
                                    reinterpret_cast<std::uintptr_t>(from) | to.elementBytes;
        wordBytes = bits % 4 == 0 ? 4 : 1;
        add({to.elementBytes / wordBytes, wordBytes, wordBytes});
        for (std::size_t axis = to.shape.size(); axis-- > 0;)
            add({to.shape[axis], to.strides[axis] * to.elementBytes,
                 fromStrides.empty() ? 0 : fromStrides[axis] * to.elementBytes});
    }

    void add(Axis axis) {
        if (axis.length > 1) axes[count++] = axis;
        words *= axis.length;
    }
};

__device__ void copyWords(std::byte* to, const std::byte* from, const Walk& walk) {
    for (Index item = firstItem(); item < walk.words; item += itemStep()) {
        Index rest = item, toOffset = 0, fromOffset = 0;
        for (int i = 0; i < walk.count; ++i) {
            const Axis& axis = walk.axes[i];
            toOffset += rest % axis.length * axis.toStep;
            fromOffset += rest % axis.length * axis.fromStep;
            rest /= axis.length;
        }
        if (walk.wordBytes == 4)
            *reinterpret_cast<int*>(to + toOffset) =
                *reinterpret_cast<const int*>(from + fromOffset);
        else
            to[toOffset] = from[fromOffset];
    }
}

__global__ void copyKernel(std::byte* to, const std::byte* from,
                           const __grid_constant__ Walk walk) {
    copyWords(to, from, walk);
}

/// The value travels among the kernel's arguments, so a fill needs no memory and no copy.
struct alignas(4) Element {
    std::byte bytes[256];
};

__global__ void fillKernel(std::byte* to, const __grid_constant__ Element value,
                           const __grid_constant__ Walk walk) {
    copyWords(to, value.bytes, walk);
}

}  // namespace

void copyRows(void* to, const void* from, const Rows& rows, Stream stream) {
    CHECKED(cudaMemcpy2DAsync(to, rows.toStep, from, rows.fromStep, rows.width, rows.count,
                              cudaMemcpyDefault, stream));
}

void copyStrided(const Strided& to, const Strided& from, Stream stream) {
    const Walk walk(to, from.data, from.strides);
    CHECKED(launch(copyKernel, threadPerItem(walk.words, stream), to.data, from.data, walk));
}

void fillStrided(const Strided& to, std::span<const std::byte> element, Stream stream) {
    Element value{};
    if (element.size() > sizeof value)
        fail("fill: on the GPU an element may have ", sizeof value, " bytes at most");
    std::copy(element.begin(), element.end(), value.bytes);
    const Walk walk(to, nullptr, {});
    CHECKED(launch(fillKernel, threadPerItem(walk.words, stream), to.data, value, walk));
}

}  // namespace tensorf::inline linked::detail::gpu
