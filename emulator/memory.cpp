// Allocations. The device's lie in one range of addresses, and those that the host shares with it
// in another. Wide gaps part them, so an address alone tells what it points to, or what it missed.
//
//     | gap | allocation  gap | (freed) | allocation  gap |                     not mapped |
//
// Only what is in use is mapped, so a limit on the address space (ulimit -v) does no harm. The
// device's pages can be reached only while it works.
#include <dlfcn.h>
#include <sys/mman.h>

#include <csignal>
#include <map>
#include <memory>

#include "emulator/replay.h"
#include "emulator/report.h"
#include "emulator/streams.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr std::size_t kGap = 1 << 16;       // a multiple of any page size
constexpr std::size_t kHugePage = 2 << 20;  // as quick to protect as a small one
constexpr std::size_t kPitchBytes = 512;
constexpr Address kFirstArena = 128ULL << 30;  // far from a program, its heap and its libraries

void* pointerTo(Address address) { return std::bit_cast<void*>(address); }
Address roundUp(Address address, std::size_t unit) { return (address + unit - 1) / unit * unit; }

/// Each launch changes the rights of every page, so a large allocation has only huge ones.
std::size_t pageFor(std::size_t bytes) { return bytes >= kHugePage / 2 ? kHugePage : kGap; }
Address afterGap(Address begin, Address end) { return roundUp(end + kGap, pageFor(end - begin)); }

bool mapAt(Address begin, Address end) {
    void* memory = mmap(pointerTo(begin), end - begin, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory != MAP_FAILED && Address(memory) != begin) munmap(memory, end - begin);
    return Address(memory) == begin;
}

struct Allocation {
    Address end;
    cudaMemoryType type;
    const char* name;
    HostStack made{};            // in a program: the call that allocated it,
    mutable HostStack copied{};  // and the last that copied to only a part of it
};
using Allocations = std::map<Address, Allocation>;  // by their first address

struct Arena {
    Region all;
    Allocations taken;

    /// Claims a range of addresses by mapping its first gap.
    Arena() {
        for (Address at = kFirstArena; at < 2 * kFirstArena && all.end == 0; at += kDeviceBytes)
            if (mapAt(at, at + kGap)) all = {at, at + kDeviceBytes};
    }

    /// Maps the first room that is large enough. Returns 0 if there is none.
    Address map(std::size_t bytes) const {
        if (bytes > kDeviceBytes) return 0;
        Address start = roundUp(all.begin + kGap, pageFor(bytes));
        for (const auto& [begin, allocation] : taken) {
            if (afterGap(start, start + bytes) <= begin) break;
            start = roundUp(afterGap(begin, allocation.end), pageFor(bytes));
        }
        const Address end = afterGap(start, start + bytes);
        if (end > all.end || !mapAt(start, end)) return 0;
        if (pageFor(bytes) == kHugePage) madvise(pointerTo(start), end - start, MADV_HUGEPAGE);
        return start;
    }

    /// One system call for each run of allocations that has no hole.
    void protect(int rights) const {
        for (auto next = taken.begin(); next != taken.end();) {
            const Address begin = next->first;
            Address end = begin;
            for (; next != taken.end() && next->first == end; ++next)
                end = afterGap(next->first, next->second.end);
            mprotect(pointerTo(begin), end - begin, rights);
        }
    }
};

struct Gpu {
    Arena device, shared;
    Allocations elsewhere;  // host memory that was registered, and __device__ variables
    std::recursive_mutex mutex;
    int users = 0;
    struct sigaction earlierHandler {};

    Arena* arenaOf(Address at) {
        return device.all.holds(at, 1) ? &device : shared.all.holds(at, 1) ? &shared : nullptr;
    }
};

Gpu& theGpu();

void protectDevice(int rights) {
    theGpu().device.protect(rights);
    for (const auto& [begin, bytes, isConstant] : deviceVariables())
        mprotect(pointerTo(begin), bytes, rights);
}

/// With a GPU the host would use a copy of its own, and go on.
bool caughtAtVariable(Address address, const HostStack& stack) {
    for (const auto& [begin, bytes, isConstant] : deviceVariables()) {
        if (address - begin >= bytes) continue;
        reportAtHost("device variable",
                     "host code used a __device__ or __constant__ variable; use cudaMemcpyToSymbol "
                     "or cudaMemcpyFromSymbol",
                     stack);
        return mprotect(pointerTo(begin), bytes, PROT_READ | PROT_WRITE) == 0;
    }
    return false;
}

/// Explains the crash, and lets it happen again.
void onCrash(int signal, siginfo_t* crash, void*) {
    const auto address = Address(crash->si_addr);
    HostStack stack = hostStack();
    // After the system's own frame comes the very instruction, and not a return address past it.
    const auto system = std::find(stack.begin(), stack.end() - 1, __builtin_return_address(0));
    if (system != stack.end() - 1) system[1] = static_cast<char*>(system[1]) + 1;
    if (caughtAtVariable(address, stack)) return;
    if (watcher != nullptr && watcher->caught(address, stack)) return;

    if (theGpu().arenaOf(address) != nullptr && theGpu().users == 0) {
        reportAtHost(
            "device pointer",
            theGpu().device.all.holds(address, 1)
                ? "host code used a device pointer; copy the values with cudaMemcpy"
                : "host code used pinned or managed memory that was freed, or is far outside it",
            stack);
        if (ownMain) std::exit(EXIT_FAILURE);
    }
    sigaction(signal, &theGpu().earlierHandler, nullptr);
}

Gpu& theGpu() {
    static Gpu* const kGpu = [] {
        auto* made = new Gpu;  // never destroyed: tensors may be freed later still
        hostStack();  // the first call loads a library, which a signal's handler should not
        struct sigaction handler {};
        handler.sa_sigaction = onCrash, handler.sa_flags = SA_SIGINFO;
        sigaction(SIGSEGV, &handler, &made->earlierHandler);
        return made;
    }();
    return *kGpu;
}

/// In an arena, the nearest allocation. Elsewhere, one that holds the address.
const Allocations::value_type* find(Address address) {
    const Arena* arena = theGpu().arenaOf(address);
    const Allocations& all = arena != nullptr ? arena->taken : theGpu().elsewhere;
    auto found = all.upper_bound(arena != nullptr ? address + kGap / 2 : address);
    if (found == all.begin()) return nullptr;
    return --found, arena != nullptr || address < found->second.end ? &*found : nullptr;
}

void unmap(Arena& arena, Address begin) {
    const Address end = arena.taken.extract(begin).mapped().end;
    if (watcher != nullptr) watcher->forget(begin, end);
    munmap(pointerTo(begin), afterGap(begin, end) - begin);
}

cudaError_t canRelease(void* memory, bool pinned) {
    const auto address = Address(memory);
    const Region near = allocationNear(address);
    const char* why = nullptr;
    if (theGpu().arenaOf(address) == nullptr) {
        why = "CUDA did not allocate this memory";
    } else if (near.begin != address) {
        why = near.holds(address, 1) ? "the pointer is not an allocation's start"
                                     : "this memory has been freed already";
    } else if (pinned != (typeOf(memory) == cudaMemoryTypeHost)) {
        why = "cudaFreeHost is for pinned memory, and cudaFree for device and managed memory";
    }
    return why == nullptr ? cudaSuccess : refuse(cudaErrorInvalidValue, why);
}

}  // namespace

Region allocationNear(Address address) {
    if (const auto* near = find(address))
        return {near->first, near->second.end, false, near->second.name};
    const Arena* arena = theGpu().arenaOf(address);
    return arena == nullptr ? Region{}
                            : Region{arena->all.begin, arena->all.begin, false, "no allocation"};
}

cudaMemoryType typeOf(const void* memory) {
    const auto* near = find(Address(memory));
    const bool inside =
        near != nullptr && near->first <= Address(memory) && Address(memory) < near->second.end;
    return inside ? near->second.type : cudaMemoryTypeUnregistered;
}

void notePartCopied(Address address) {
    if (const auto* near = find(address); near != nullptr && ownMain)
        near->second.copied = hostStack();
}

std::string historyOf(Address address) {
    const auto* near = find(address);
    const auto told = [](const char* deed, const HostStack& stack) {
        return stack[0] == nullptr ? "" : words("\n    ", deed, " at ", placeOf(lineOf(stack)));
    };
    return near == nullptr ? ""
                           : told("allocated", near->second.made) +
                                 told("copied to in part", near->second.copied);
}

void forEachAllocation(const std::function<void(Address, std::size_t, bool)>& visit) {
    for (const Arena* arena : {&theGpu().device, &theGpu().shared})
        for (const auto& [begin, allocation] : arena->taken)
            visit(begin, allocation.end - begin, arena == &theGpu().shared);
}

bool anyIsRegistered() {
    const auto isPinned = [](const auto& each) { return each.second.type == cudaMemoryTypeHost; };
    return std::ranges::any_of(theGpu().elsewhere, isPinned);
}

bool hasOwnPages(Address address) { return theGpu().arenaOf(address) != nullptr; }

Lock::Lock() : unique_lock(theGpu().mutex, std::defer_lock) {
    if (running == nullptr)
        lock();
    else if (!awaitEarlierBlocks())
        stopLaunch();
}

OnDevice::OnDevice() {
    if (theGpu().users++ > 0) return;
    protectDevice(PROT_READ | PROT_WRITE);
    if (watcher != nullptr) watcher->watchHost(false);
}

OnDevice::~OnDevice() {
    if (--theGpu().users > 0) return;
    protectDevice(PROT_NONE);
    if (watcher != nullptr) watcher->watchHost(true);
}

// ---- Allocating and freeing ----

cudaError_t allocate(void** memory, std::size_t bytes, cudaMemoryType type) {
    const Lock lock;
    if (memory == nullptr) return refuse(cudaErrorInvalidValue, "it needs the pointer's address");
    *memory = running == nullptr ? nullptr : mallocInKernel(bytes);
    if (running != nullptr) return *memory != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
    if (ownMain && stickyError() != cudaSuccess) return stickyError();
    if (bytes == 0) return cudaSuccess;
    const bool onDevice = type == cudaMemoryTypeDevice;
    Arena& arena = onDevice ? theGpu().device : theGpu().shared;
    const Address begin = arena.map(bytes);
    if (begin == 0)
        return refuse(cudaErrorMemoryAllocation, words("out of memory for ", bytes, " bytes"));
    constexpr const char* kNames[] = {"", "a pinned allocation", "a device allocation",
                                      "a managed allocation"};
    arena.taken[begin] = {begin + bytes, type, kNames[type], ownMain ? hostStack() : HostStack{}};
    *memory = pointerTo(begin);
    endStreak();

    // No check sees the host's writes, so in a program shared memory starts as a GPU's does: as 0.
    if (onDevice || !ownMain) std::memset(*memory, kPoison, std::min(bytes, kMostPoison));
    (onDevice ? noteFresh : noteWritten)(begin, bytes);
    if (onDevice && theGpu().users == 0)
        mprotect(*memory, afterGap(begin, begin + bytes) - begin, PROT_NONE);
    return cudaSuccess;
}

cudaError_t allocateRows(void** memory, std::size_t* pitch, std::size_t width, std::size_t rows) {
    *pitch = (width + kPitchBytes - 1) / kPitchBytes * kPitchBytes;
    std::size_t bytes = 0;
    if (*pitch < width || __builtin_mul_overflow(*pitch, rows, &bytes)) bytes = SIZE_MAX;
    return allocate(memory, bytes, cudaMemoryTypeDevice);
}

cudaError_t allocateInStream(void** memory, std::size_t bytes, cudaStream_t stream) {
    if (lacks("pools")) return refuse(cudaErrorNotSupported, "this GPU has no memory pools");
    const cudaError_t error =
        enqueue(stream, cudaGraphNodeTypeMemAlloc, [] { return cudaSuccess; });
    return error != cudaSuccess ? error : allocate(memory, bytes, cudaMemoryTypeDevice);
}

/// Waits for the whole device, as on a GPU.
cudaError_t release(void* memory, bool pinned) {
    const Lock lock;
    if (memory == nullptr) return cudaSuccess;
    if (running != nullptr) return freeInKernel(memory), cudaSuccess;
    if (const cudaError_t error = canRelease(memory, pinned)) return error;
    const cudaError_t status = cudaDeviceSynchronize();
    unmap(*theGpu().arenaOf(Address(memory)), Address(memory));
    return ownMain ? status : cudaSuccess;
}

cudaError_t releaseInStream(void* memory, cudaStream_t stream) {
    const Lock lock;
    if (memory == nullptr) return cudaSuccess;
    if (const cudaError_t error = canRelease(memory, false)) return error;
    // It goes with the last copy of the work: now, or with the graph that keeps it for each replay.
    const std::shared_ptr<void> owner(memory, [](void* at) {
        const Lock again;
        if (typeOf(at) != cudaMemoryTypeUnregistered)
            unmap(*theGpu().arenaOf(Address(at)), Address(at));
    });
    const Region all = allocationNear(Address(memory));
    return enqueue(stream, cudaGraphNodeTypeMemFree, [=] {
        return hostAccess(stream, owner.get(), all.end - all.begin, true, "cudaFreeAsync"),
               cudaSuccess;
    });
}

void releaseAll() {
    for (Arena* arena : {&theGpu().device, &theGpu().shared})
        while (!arena->taken.empty()) unmap(*arena, arena->taken.begin()->first);
    theGpu().elsewhere.clear();
}

// ---- Memory that lies elsewhere ----

void addVariable(Address begin, std::size_t bytes) {
    theGpu().elsewhere[begin] = {begin + bytes, cudaMemoryTypeDevice, "a __device__ variable"};
}

void findManagedVariable(const void* address) {
    if (Dl_info unused; find(Address(address)) != nullptr || dladdr(address, &unused) == 0) return;
    for (const Variable& variable : variablesBeside(address))
        if (variable.managed && variable.begin <= Address(address) &&
            Address(address) < variable.end)
            theGpu().elsewhere[variable.begin] = {variable.end, cudaMemoryTypeManaged,
                                                  "a __managed__ variable"};
}

cudaError_t pin(void* memory, std::size_t bytes) {
    const Lock lock;
    const auto begin = Address(memory);
    if (memory == nullptr || bytes == 0 || theGpu().arenaOf(begin) != nullptr)
        return refuse(cudaErrorInvalidValue, "only the host's ordinary memory can be registered");
    const auto next = theGpu().elsewhere.lower_bound(begin);
    if (find(begin) != nullptr || (next != theGpu().elsewhere.end() && next->first - begin < bytes))
        return refuse(cudaErrorHostMemoryAlreadyRegistered, "some of it is registered already");
    theGpu().elsewhere[begin] = {begin + bytes, cudaMemoryTypeHost, "registered memory"};
    noteWritten(begin, bytes);
    return cudaSuccess;
}

cudaError_t unpin(void* memory) {
    const Lock lock;
    if (typeOf(memory) != cudaMemoryTypeHost || theGpu().elsewhere.erase(Address(memory)) == 0)
        return refuse(cudaErrorHostMemoryNotRegistered, "no registered memory starts there");
    return cudaDeviceSynchronize();
}

cudaError_t mapPinned(void** onDevice, void* memory) {
    const Lock lock;
    if (typeOf(memory) == cudaMemoryTypeHost) return *onDevice = memory, cudaSuccess;
    return refuse(cudaErrorInvalidValue, "the memory is not pinned");
}

cudaError_t hint(const void* managed, std::size_t bytes, int device) {
    const Lock lock;
    findManagedVariable(managed);
    if (typeOf(managed) != cudaMemoryTypeManaged ||
        !allocationNear(Address(managed)).holds(Address(managed), bytes))
        return refuse(cudaErrorInvalidValue, "the bytes are not all in one managed allocation");
    return device == cudaCpuDeviceId ? cudaSuccess : findDevice(device);
}

}  // namespace tensorf::inline linked::detail::emulator

using namespace tensorf::detail::emulator;

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
    const Lock lock;
    *total = kDeviceBytes, *free = kDeviceBytes - 2 * kHugePage;
    for (const auto& [begin, allocation] : theGpu().device.taken)
        *free -= std::min(*free, afterGap(begin, allocation.end) - begin);
    return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
    const Lock lock;
    const cudaMemoryType type = typeOf(pointer);
    const bool known = type != cudaMemoryTypeUnregistered;
    void* same = const_cast<void*>(pointer);
    *attributes = {type, known ? 0 : cudaInvalidDeviceId, known ? same : nullptr,
                   type == cudaMemoryTypeDevice ? nullptr : same};
    return cudaSuccess;
}
