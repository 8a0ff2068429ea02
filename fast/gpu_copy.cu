// Copying between two views on the GPU, whatever their rank, strides and element type.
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
    Axis axes[kMostAxes];  // the fastest first
    int count = 0;
    Index words = 1;

    void add(Axis axis) {
        if (axis.length > 1) axes[count++] = axis;
        words *= axis.length;
    }
};

template <class Word>
__global__ void copyKernel(std::byte* to, const std::byte* from,
                           const __grid_constant__ Walk walk) {
    for (Index item = firstItem(); item < walk.words; item += itemStep()) {
        Index rest = item, toOffset = 0, fromOffset = 0;
        for (int i = 0; i < walk.count; ++i) {
            const Axis& axis = walk.axes[i];
            toOffset += rest % axis.length * axis.toStep;
            fromOffset += rest % axis.length * axis.fromStep;
            rest /= axis.length;
        }
        *reinterpret_cast<Word*>(to + toOffset) =
            from == nullptr ? Word{} : *reinterpret_cast<const Word*>(from + fromOffset);
    }
}

}  // namespace

void copyStrided(const Strided& to, const Strided* from, Stream stream) {
    const std::byte* source = from == nullptr ? nullptr : from->data;
    // An element moves as words of four bytes where its size and both addresses allow that.
    const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(to.data) |
                                reinterpret_cast<std::uintptr_t>(source) | to.elementBytes;
    const Index wordBytes = bits % 4 == 0 ? 4 : 1;

    Walk walk{};
    walk.add({to.elementBytes / wordBytes, wordBytes, wordBytes});
    for (std::size_t axis = to.shape.size(); axis-- > 0;)
        walk.add({to.shape[axis], to.strides[axis] * to.elementBytes,
                  from == nullptr ? 0 : from->strides[axis] * to.elementBytes});
    const auto kernel = wordBytes == 4 ? copyKernel<std::uint32_t> : copyKernel<std::uint8_t>;
    CHECKED(launch(kernel, threadPerItem(walk.words, stream), to.data, source, walk));
}

}  // namespace tensorf::inline linked::detail::gpu
