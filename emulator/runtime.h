// The emulated GPU as the host sees it: its limits (device.cpp), its memory (memory.cpp,
// copies.cpp), its queues (streams.cpp) and its errors (errors.cpp).
#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <mutex>
#include <span>
#include <sstream>

#include "emulator/include/cuda_runtime.h"
#include "emulator/inspection.h"

namespace tensorf::inline linked::detail::emulator {

// The tightest limits among real GPUs from sm_80 on.
constexpr std::size_t kDeviceBytes = 8ULL << 30;
constexpr int kWidestGrid = 0x7fffffff, kTallestGrid = 65535;  // blocks in x; in y or z
constexpr int kMostThreads = 1024, kDeepestBlock = 64;         // threads in a block; in its z
constexpr int kUsualSharedBytes = 48 << 10;  // for a block, static and dynamic together
constexpr int kMostSharedBytes = 99 << 10;   // after cudaFuncSetAttribute

/// Each lane's operands at a step that a warp takes together; null if it takes no part.
struct Lanes : std::array<void*, kLanesInWarp> {};

/// To try a program on a poorer GPU: one without "pools", or one that its "code" is not for.
bool lacks(std::string_view what);

/// Set by program/. Errors then behave as on a GPU; the engine's tests go on after a fault.
inline bool ownMain = false;

// ---- Memory. It lies apart from the host's, and host code cannot touch it ----

using Address = std::uintptr_t;

constexpr int kPoison = 0xff;  // what new memory holds: a NaN in every type of float
constexpr std::size_t kMostPoison = 4
                                    << 20;  // of an allocation; the rest is 0, which costs nothing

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

/// Unregistered for all that is not inside an allocation.
cudaMemoryType typeOf(const void* memory);

void forEachAllocation(const std::function<void(Address, std::size_t, bool hostSeesIt)>& visit);
bool anyIsRegistered();

/// Whether CUDA allocated it. Registered memory and variables share their first and last pages.
bool hasOwnPages(Address address);

/// Lets copies and kernels use a __device__ variable through its address.
void addVariable(Address begin, std::size_t bytes);

/// Does that for a __managed__ variable, if the address is in one. This is slow for a static's.
void findManagedVariable(const void* address);

void releaseAll();

void* mallocInKernel(std::size_t bytes) asm("malloc.checked");
void freeInKernel(void* memory) asm("free.checked");

/// While one of these exists, this thread has the runtime to itself. A kernel has it already.
struct Lock : std::unique_lock<std::recursive_mutex> {
    Lock();
};

/// The same, and it can reach the device's memory.
class OnDevice {
public:
    OnDevice();
    ~OnDevice();

private:
    Lock lock_;
};

// ---- Work and errors ----

/// Does the work now, or adds it to the graph that the stream is capturing. A kernel's own is done
/// when that kernel has ended.
cudaError_t enqueue(cudaStream_t stream, cudaGraphNodeType type,
                    const std::function<cudaError_t()>& work);

/// Keeps an error for cudaGetLastError, with its words for cudaGetErrorString, and returns it.
cudaError_t refuse(cudaError_t error, const std::string& details);

/// Inside `work`, for code such as cuBLAS that runs on the host but counts as the device's: says
/// which bytes it uses. `what` names it in reports, as "cublasSgemm", and must be a literal.
void hostAccess(cudaStream_t stream, const void* address, std::size_t bytes, bool writes,
                const char* what);

// ---- Mistakes ----

/// Return addresses in host code, innermost first. They are turned into a line only for a report.
using HostStack = std::array<void*, 24>;
HostStack hostStack();
SourceLine lineOf(const HostStack& stack);

/// Lines for a report: where the allocation near an address was made, and filled only in part. The
/// mistake behind a kernel's wrong access is often there.
std::string historyOf(Address address);
void notePartCopied(Address address);

/// Reports a mistake at the line of the user's host code that is calling, once for each line.
void reportAtHost(const std::string& kind, const std::string& details,
                  const HostStack& stack = hostStack(), const SourceLine& other = {});

/// Reports the calls that have failed, and whose status the program has not looked at.
void reportUnseenFailures();

/// Prints a launch's problem, and keeps it for allProblems.
void publish(const Problem& problem);
const std::vector<Problem>& allProblems();

// ---- Time ----

/// One launch, copy or library call that has just been done.
struct Work {
    enum Kind { kLaunch, kCopyToDevice, kCopyToHost, kCopyOnDevice, kCopyOnHost, kSet, kLibrary };
    Kind kind = kLaunch;    // lastLaunch() has the rest of a launch
    std::size_t bytes = 0;  // that were copied or set; that a library call read and wrote
    bool pageable = false;  // a copy with host memory that is not pinned
    double operations = 0;  // of a library call; a multiply-add is two
    const char* name = "";  // "cudaMemcpy", "cublasSgemm"
};

/// How long a GPU would take. While this is null, the time between two events is a NaN.
inline double (*modelledSeconds)(const Work& work) = nullptr;

/// Inside `work`, for a library call: adds its time to its stream's clock.
void spend(const Work& work);

/// The fault of a kernel that calls now return, if there was one. A reset forgets it.
cudaError_t stickyError();
void forgetErrors();

/// Does the work. If it is a launch with problems, a program gets the status that a GPU would give.
cudaError_t withGpuStatus(const std::function<cudaError_t()>& work);

template <class... Parts>
[[gnu::cold]] std::string words(const Parts&... parts) {
    std::ostringstream joined;
    (joined << ... << parts);
    return joined.str();
}

}  // namespace tensorf::inline linked::detail::emulator
