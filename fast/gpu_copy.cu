// Copying and filling views on the GPU, whatever their rank, strides and element type.
#include "fast/cuda.cuh"
#include "fast/gpu_kernels.cuh"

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

/// In bytes.
struct Rows {
    Index width, count, toStep, fromStep;
};

/// The two views as rows of contiguous bytes, evenly spaced, if they are that.
std::optional<Rows> asRows(const Strided& to, const Strided& from) {
    Rows rows{.width = to.elementBytes, .count = 1, .toStep = 0, .fromStep = 0};
    for (std::size_t axis = to.shape.size(); axis-- > 0;) {
        if (to.shape[axis] == 1) continue;
        const Index toStep = to.strides[axis] * to.elementBytes,
                    fromStep = from.strides[axis] * to.elementBytes;
        if (rows.count == 1 && toStep == rows.width && fromStep == rows.width) {
            rows.width *= to.shape[axis];
            continue;
        }
        if (rows.count == 1) rows.toStep = toStep, rows.fromStep = fromStep;
        if (toStep != rows.count * rows.toStep || fromStep != rows.count * rows.fromStep ||
            std::min(rows.toStep, rows.fromStep) < rows.width ||
            std::max(rows.toStep, rows.fromStep) > INT_MAX)
            return std::nullopt;
        rows.count *= to.shape[axis];
    }
    return rows;
}

bool fill(const Strided& to, const std::byte* element, Stream stream) {
    Element value{};
    if (to.elementBytes > Index{sizeof value}) return false;
    std::copy_n(element, to.elementBytes, value.bytes);
    if (isContiguous(to) &&
        std::count(element, element + to.elementBytes, *element) == to.elementBytes) {
        gpuMemory().setBytes(to.data, int(*element), elementCount(to.shape) * to.elementBytes,
                             stream);
    } else {
        const Walk walk(to, nullptr, {});
        CHECKED(launch(fillKernel, threadPerItem(walk.words, stream), to.data, value, walk));
    }
    return true;
}

void requireCurrentGpu(const Strided& tensor) {
    const int number = tensor.storage->gpuNumber, current = gpuMemory().currentDevice();
    if (tensor.storage->onDevice && number >= 0 && number != current)
        fail("a view of ", text(tensor.shape), " with gaps is on GPU ", number,
             ", but the current one is ", current, "; call cudaSetDevice first");
}

}  // namespace

void copyOnDevice(const Strided& to, const Strided& from, Stream stream) {
    const Walk walk(to, from.data, from.strides);
    CHECKED(launch(copyKernel, threadPerItem(walk.words, stream), to.data, from.data, walk));
}

bool copyStrided(const Strided& to, const Strided& from, Stream stream) {
    const bool toDevice = to.storage->onDevice, fromDevice = from.storage->onDevice;
    const bool oneValue = std::ranges::count(from.strides, 0) == std::ssize(from.strides);
    if (toDevice && (fromDevice || oneValue)) {
        requireCurrentGpu(to), requireCurrentGpu(from);
        return fromDevice ? (copyOnDevice(to, from, stream), true) : fill(to, from.data, stream);
    }
    const std::optional<Rows> rows = asRows(to, from);  // only those can cross between the sides
    if (rows)
        CHECKED(cudaMemcpy2DAsync(to.data, rows->toStep, from.data, rows->fromStep, rows->width,
                                  rows->count, cudaMemcpyDefault, stream));
    return rows.has_value();
}

}  // namespace tensorf::inline linked::detail::gpu
