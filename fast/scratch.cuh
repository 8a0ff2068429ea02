// Memory that an operation needs for itself, and the alignment of pointers.
#pragma once

#include <bit>

#include "fast/cuda.cuh"
#include "models/mlp.h"

namespace tensorf::inline linked::detail::gpu {

/// The calling thread's own T for its current GPU.
template <class T>
T& perThreadAndDevice() {
    return perThread<T>(gpuMemory().currentDevice());
}

/// What cuBLAS wants of a workspace, and likes of a matrix.
constexpr std::size_t kCublasAlignment = 256;

/// The largest power of two, up to kCublasAlignment, that divides a number or an address.
inline std::uint32_t alignmentOf(std::uintptr_t bits) {
    return std::uint32_t{1} << std::countr_zero(bits | kCublasAlignment);
}
inline std::uint32_t alignmentOf(const void* pointer) {
    return alignmentOf(reinterpret_cast<std::uintptr_t>(pointer));
}

/// A workspace from its first aligned byte on.
inline std::span<std::byte> alignedPart(std::span<std::byte> memory) {
    const std::size_t skipped = -reinterpret_cast<std::uintptr_t>(memory.data()) % kCublasAlignment;
    return skipped < memory.size() ? memory.subspan(skipped) : std::span<std::byte>();
}

/// Device memory for the length of one call. It is cut from the front of the call's workspace if
/// that is large enough. Otherwise it is taken and returned in the stream's order, which waits
/// for nothing and can be captured in a graph. That takes a memory pool: on a GPU without them,
/// such as some virtual ones, the call ends by waiting for the stream.
class Scratch {
public:
    Scratch(std::size_t bytes, MatmulOptions& options) : stream_(options.stream) {
        if (const std::span memory = alignedPart(options.workspace); memory.size() >= bytes) {
            data_ = memory.data();
            options.workspace = memory.subspan(bytes);
        } else {
            allocate(bytes);
        }
    }
    Scratch(std::size_t bytes, Stream stream) : stream_(stream) { allocate(bytes); }
    Scratch(const Scratch&) = delete;
    ~Scratch() {
        if (source_ == Source::Pool) CHECKED_CLEANUP(cudaFreeAsync(data_, stream_));
        if (source_ != Source::Malloc) return;
        CHECKED_CLEANUP(cudaStreamSynchronize(stream_));
        CHECKED_CLEANUP(cudaFree(data_));
    }
    void* data() const { return data_; }

private:
    enum class Source { Workspace, Pool, Malloc };

    void allocate(std::size_t bytes) {
        if (attributeOfGpu(cudaDevAttrMemoryPoolsSupported) != 0) {
            CHECKED(cudaMallocFromPoolAsync(&data_, bytes, pool(), stream_));
            source_ = Source::Pool;
        } else {
            CHECKED(cudaMalloc(&data_, bytes));
            source_ = Source::Malloc;
        }
    }

    /// CUDA's default pool hands its memory back at every wait, and is the caller's to tune.
    static cudaMemPool_t pool() {
        auto& pool = perThreadAndDevice<Owned<cudaMemPool_t, cudaMemPoolDestroy>>();
        if (pool != nullptr) return pool;
        cudaMemPoolProps properties{};
        properties.allocType = cudaMemAllocationTypePinned;
        properties.location.type = cudaMemLocationTypeDevice;
        properties.location.id = gpuMemory().currentDevice();
        CHECKED(cudaMemPoolCreate(&pool.handle, &properties));
        std::uint64_t kept = 512 << 20;
        CHECKED(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept));
        return pool;
    }

    void* data_ = nullptr;
    Stream stream_;
    Source source_ = Source::Workspace;
};

}  // namespace tensorf::inline linked::detail::gpu
