// The emulated GPU's memory. It lies apart from the host's, and host code cannot touch it.
#pragma once

#include <functional>
#include <mutex>

#include "emulator/include/cuda_runtime.h"
#include "emulator/source.h"

namespace tensorf::inline linked::detail::emulator {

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

// In runtime.cpp.

/// Does the work now, or adds it to the graph that the stream is capturing.
cudaError_t enqueue(cudaStream_t stream, cudaGraphNodeType type,
                    const std::function<cudaError_t()>& work);

/// Keeps an error for cudaGetLastError, with its words for cudaGetErrorString, and returns it.
cudaError_t refuse(cudaError_t error, const std::string& details);

/// If the stream is capturing, has its graph own the memory and returns true.
bool keepForGraph(cudaStream_t stream, void* memory);

}  // namespace tensorf::inline linked::detail::emulator
