// The emulated GPU as the host sees it: its limits, its memory, its queues and its errors.
#pragma once

#include <functional>
#include <mutex>
#include <sstream>

#include "emulator/include/cuda_runtime.h"

namespace tensorf::inline linked::detail::emulator {

// The tightest limits among real GPUs from sm_80 on.
constexpr std::size_t kDeviceBytes = 8ULL << 30;
constexpr int kWidestGrid = 0x7fffffff, kTallestGrid = 65535;  // blocks in x; in y or z
constexpr int kMostThreads = 1024, kDeepestBlock = 64;         // threads in a block; in its z
constexpr int kUsualSharedBytes = 48 << 10;  // for a block, static and dynamic together
constexpr int kMostSharedBytes = 99 << 10;   // after cudaFuncSetAttribute

// ---- Memory. It lies apart from the host's, and host code cannot touch it ----

using Address = std::uintptr_t;

constexpr int kPoison = 0xff;  // what new memory holds: a NaN in every type of float

/// A stretch of memory that a kernel may use.
struct Region {
    Address begin = 0, end = 0;
    bool shared = false;
    const char* name = "";

    bool holds(Address address, std::size_t bytes) const {
        return begin <= address && address <= end && bytes <= end - address;
    }
};

/// The allocation on the device, or of pinned memory, that lies nearest to an address. Empty if
/// the address is not in the part of the address space that is set aside for these.
Region allocationNear(Address address);

/// While one of these exists, this thread has the GPU to itself, and can reach its memory.
class OnDevice {
public:
    OnDevice();
    ~OnDevice();

private:
    std::scoped_lock<std::recursive_mutex> lock_;
};

// ---- Work and errors ----

/// Does the work now, or adds it to the graph that the stream is capturing.
cudaError_t enqueue(cudaStream_t stream, cudaGraphNodeType type,
                    const std::function<cudaError_t()>& work);

/// Keeps an error for cudaGetLastError, with its words for cudaGetErrorString, and returns it.
cudaError_t refuse(cudaError_t error, const std::string& details);

template <class... Parts>
[[gnu::cold]] std::string words(const Parts&... parts) {
    std::ostringstream joined;
    (joined << ... << parts);
    return joined.str();
}

}  // namespace tensorf::inline linked::detail::emulator
