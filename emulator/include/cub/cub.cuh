// CUB's everyday reductions, scans and sorts. Those for the whole device are Thrust's, and so wait
// for their stream.
#pragma once

#include <limits>

#include "../cooperative_groups.h"
#include "../thrust/detail/algorithms.h"

// NOLINTBEGIN(performance-unnecessary-value-param): iterators go by value
namespace cub {

using Sum = std::plus<>;
using Min = thrust::minimum<>;
using Max = thrust::maximum<>;

/// Only the first lane gets the result.
template <class T, int kLanes = 32>
struct WarpReduce {
    struct TempStorage {};
    explicit WarpReduce(TempStorage&) {}

    T Sum(T value, int valid = kLanes) { return Reduce(value, cub::Sum(), valid); }
    T Reduce(T value, auto combine, int valid = kLanes) {
        const cooperative_groups::thread_block_tile<kLanes> tile(
            cooperative_groups::this_thread_block());
        for (int distance = 1; distance < kLanes; distance *= 2) {
            const T later = tile.shfl_down(value, distance);
            if (int(tile.thread_rank()) + distance < min(valid, kLanes))
                value = combine(value, later);
        }
        return value;
    }
};

enum BlockReduceAlgorithm {
    BLOCK_REDUCE_RAKING_COMMUTATIVE_ONLY,
    BLOCK_REDUCE_RAKING,
    BLOCK_REDUCE_WARP_REDUCTIONS
};

/// Only thread 0 gets the result, and the storage needs a barrier before it is used again.
template <class T, int kX, BlockReduceAlgorithm = BLOCK_REDUCE_WARP_REDUCTIONS, int kY = 1,
          int kZ = 1>
struct BlockReduce {
    static constexpr int kThreads = kX * kY * kZ;
    struct TempStorage {
        alignas(T) char bytes[(kThreads + 31) / 32 * sizeof(T)];
    };
    explicit BlockReduce(TempStorage& storage) : ofWarps_(reinterpret_cast<T*>(storage.bytes)) {}

    T Sum(T value, int valid = kThreads) { return Reduce(value, cub::Sum(), valid); }
    T Reduce(T value, auto combine, int valid = kThreads) {
        const int thread = int(cooperative_groups::this_thread_block().thread_rank());
        typename WarpReduce<T>::TempStorage none;
        valid = min(valid, kThreads);
        value = WarpReduce<T>(none).Reduce(value, combine, valid - thread / 32 * 32);
        if (thread % 32 == 0) ofWarps_[thread / 32] = value;
        __syncthreads();
        for (int warp = 1; thread == 0 && 32 * warp < valid; ++warp)
            value = combine(value, ofWarps_[warp]);
        return value;
    }

    template <int kCount>
    T Sum(T (&values)[kCount]) {
        return Reduce(values, cub::Sum());
    }
    template <int kCount>
    T Reduce(T (&values)[kCount], auto combine) {
        return Reduce(std::accumulate(values + 1, values + kCount, values[0], combine), combine);
    }

private:
    T* ofWarps_;
};

/// It keeps nothing back, since an allocation costs little here.
struct CachingDeviceAllocator {
    explicit CachingDeviceAllocator(bool /*skipCleanup*/ = false) {}
    cudaError_t DeviceAllocate(void** memory, size_t bytes, cudaStream_t = nullptr) {
        return cudaMalloc(memory, bytes);
    }
    cudaError_t DeviceFree(void* memory) { return cudaFree(memory); }
};

inline cudaError_t Debug(cudaError_t status, const char* file, int line) {
    if (status != cudaSuccess)
        printf("CUDA error %d [%s, %d]: %s\n", status, file, line, cudaGetErrorString(status));
    return status;
}
#define CubDebug(call) cub::Debug(call, __FILE__, __LINE__)
#define CubDebugExit(call) \
    if (CubDebug(call)) {  \
        exit(1);           \
    }

namespace detail {

namespace algorithms = thrust::detail::algorithms;
using thrust::detail::Count, thrust::detail::ValueOf;

/// With no storage, a call only tells how much it wants.
cudaError_t run(const char* name, void* storage, size_t& bytes, cudaStream_t stream,
                auto work) try {
    constexpr size_t kWanted = 256;
    if (storage == nullptr) return bytes = kWanted, cudaSuccess;
    if (bytes < kWanted) return cudaErrorInvalidValue;
    thrust::detail::onDevice(name, thrust::device.on(stream), [&] {
        thrust::detail::reach(static_cast<char*>(storage), kWanted, thrust::detail::Access::Write);
        work();
    });
    return cudaSuccess;
} catch (const thrust::system_error&) {
    return cudaErrorInvalidValue;
}

}  // namespace detail

// clang-format off
#define CUB_CALL(name, ...) /* NOLINT */ \
    static cudaError_t name(void* storage, size_t& bytes, auto in, auto out, __VA_ARGS__, cudaStream_t stream = nullptr)
#define CUB_LIMIT(which) std::numeric_limits<detail::ValueOf<decltype(in)>>::which()
#define CUB_ZERO detail::ValueOf<decltype(out)>()

struct DeviceReduce {
    CUB_CALL(Reduce, detail::Count n, auto combine, auto start) {
        return detail::run("cub::DeviceReduce", storage, bytes, stream, [&] {
            using Total = std::decay_t<decltype(combine(start, detail::ValueOf<decltype(in)>()))>;
            detail::algorithms::fill_n(out, 1, detail::algorithms::reduce(in, in + n, Total(start), combine));
        });
    }
    CUB_CALL(Sum, detail::Count n) { return Reduce(storage, bytes, in, out, n, cub::Sum(), CUB_ZERO, stream); }
    CUB_CALL(Min, detail::Count n) { return Reduce(storage, bytes, in, out, n, cub::Min(), CUB_LIMIT(max), stream); }
    CUB_CALL(Max, detail::Count n) { return Reduce(storage, bytes, in, out, n, cub::Max(), CUB_LIMIT(lowest), stream); }
};

struct DeviceScan {
    CUB_CALL(InclusiveScan, auto combine, detail::Count n) {
        return detail::run("cub::DeviceScan", storage, bytes, stream,
                           [&] { detail::algorithms::inclusive_scan(in, in + n, out, combine); });
    }
    CUB_CALL(ExclusiveScan, auto combine, auto start, detail::Count n) {
        return detail::run("cub::DeviceScan", storage, bytes, stream, [&] {
            using Total = std::decay_t<decltype(combine(start, detail::ValueOf<decltype(in)>()))>;
            detail::algorithms::exclusive_scan(in, in + n, out, Total(start), combine);
        });
    }
    CUB_CALL(InclusiveSum, detail::Count n) { return InclusiveScan(storage, bytes, in, out, cub::Sum(), n, stream); }
    CUB_CALL(ExclusiveSum, detail::Count n) { return ExclusiveScan(storage, bytes, in, out, cub::Sum(), CUB_ZERO, n, stream); }
};

struct DeviceRadixSort {
    CUB_CALL(SortKeys, detail::Count n) {
        return detail::run("cub::DeviceRadixSort", storage, bytes, stream,
                           [&] { detail::algorithms::sort(out, detail::algorithms::copy(in, in + n, out)); });
    }
    CUB_CALL(SortPairs, auto values, auto sorted, detail::Count n) {
        return detail::run("cub::DeviceRadixSort", storage, bytes, stream, [&] {
            detail::algorithms::copy(values, values + n, sorted);
            detail::algorithms::sort_by_key(out, detail::algorithms::copy(in, in + n, out), sorted);
        });
    }
};

#undef CUB_CALL
#undef CUB_LIMIT
#undef CUB_ZERO
// clang-format on

}  // namespace cub
// NOLINTEND(performance-unnecessary-value-param)
