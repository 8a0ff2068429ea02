// CUDA's runtime: errors, the device, streams, graphs, allocations and copies.
#include "emulator/runtime.h"

#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "emulator/report.h"

struct CUgraphNode_st {
    cudaGraphNodeType type;
    std::function<cudaError_t()> work;
};

struct CUgraph_st {
    std::vector<CUgraphNode_st> nodes;
};

struct CUstream_st {
    std::unique_ptr<CUgraph_st> capture;
};

namespace tensorf::inline linked::detail::emulator {

namespace {

thread_local cudaError_t lastError = cudaSuccess;
thread_local char lastWords[4096];  // no std::string: destructors that run later may fail too

constexpr cudaDeviceProp kDevice{.name = "tensorf's emulator",
                                 .major = 8,
                                 .minor = 0,
                                 .multiProcessorCount = 2,
                                 .warpSize = kLanesInWarp,
                                 .maxThreadsPerBlock = kMostThreads,
                                 .maxThreadsDim = {kMostThreads, kMostThreads, kDeepestBlock},
                                 .maxGridSize = {kWidestGrid, kTallestGrid, kTallestGrid},
                                 .totalGlobalMem = kDeviceBytes,
                                 .sharedMemPerBlock = kUsualSharedBytes,
                                 .sharedMemPerBlockOptin = kMostSharedBytes};

bool captures(cudaStream_t stream) { return stream != nullptr && stream->capture; }

/// To try a program on a poorer GPU: one without "pools", or one that its "code" is not for.
bool lacks(std::string_view what) {
    const char* missing = std::getenv("TENSORF_GPU_LACKS");
    return missing != nullptr && missing == what;
}

}  // namespace

cudaError_t loadCode() {
    if (!lacks("code")) return cudaSuccess;
    return refuse(cudaErrorNoKernelImageForDevice, "no kernel image is available");
}

cudaError_t refuse(cudaError_t error, const std::string& details) {
    std::snprintf(lastWords, sizeof lastWords, "%s", details.c_str());
    return lastError = error;
}

cudaError_t enqueue(cudaStream_t stream, cudaGraphNodeType type,
                    const std::function<cudaError_t()>& work) {
    if (!captures(stream) && type == cudaGraphNodeTypeKernel) countLaunch();
    if (captures(stream)) return stream->capture->nodes.push_back({type, work}), cudaSuccess;
    return OnDevice(), work();
}

void hostAccess(cudaStream_t, const void*, std::size_t, bool, const char*) {}

void spend(const Work& work) {
    if (modelledSeconds != nullptr) modelledSeconds(work);
}

static auto& published = *new std::vector<Problem>;

void publish(const Problem& problem) {
    std::fprintf(stderr, "%s\n", problem.message.c_str());
    published.push_back(problem);
}

const std::vector<Problem>& allProblems() { return published; }

void reportAtHost(const std::string& kind, const std::string& details) {
    publish({kind, {}, {}, {}, words(kind, ": ", details)});
}

// ---- Memory ----
//
// Each kind of memory is a range of addresses with wide gaps between its allocations, so that an
// address alone tells what it points to, or what it missed.

namespace {

constexpr std::size_t kGap = 1 << 16;  // a multiple of any page size

class Arena {
public:
    explicit Arena(const char* name) : name_(name) {
        void* memory = mmap(nullptr, kDeviceBytes, PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (memory != MAP_FAILED) all_ = {Address(memory), Address(memory) + kDeviceBytes};
    }

    cudaError_t allocate(void** memory, std::size_t bytes) {
        Address start = all_.begin + kGap;
        for (const auto& [begin, end] : taken_) {
            if (begin - start >= kGap && begin - start - kGap >= bytes) break;
            start = (end + kGap - 1) / kGap * kGap + kGap;
        }
        if (!all_.holds(start, bytes)) return refuse(cudaErrorMemoryAllocation, "out of memory");
        taken_[start] = start + bytes;
        open();
        *memory = std::memset(std::bit_cast<void*>(start), kPoison, bytes);
        return cudaSuccess;
    }

    cudaError_t free(void* memory) {
        if (memory == nullptr) return cudaSuccess;
        const auto found = taken_.find(Address(memory));
        if (found == taken_.end())
            return refuse(cudaErrorInvalidValue, "not an allocation's start");
        madvise(memory, found->second - found->first, MADV_DONTNEED);
        taken_.erase(found);
        return cudaSuccess;
    }

    bool holds(Address address) const { return all_.holds(address, 1); }

    Region near(Address address) const {
        auto found = taken_.upper_bound(address + kGap / 2);
        if (found == taken_.begin()) return {all_.begin, all_.begin, false, name_};
        --found;
        return {found->first, found->second, false, name_};
    }

    /// These take time for each page, so they leave out the end that has no allocations.
    void open() {
        openEnd_ = std::max(openEnd_, taken_.empty() ? all_.begin : taken_.rbegin()->second);
        mprotect(std::bit_cast<void*>(all_.begin), openEnd_ - all_.begin, PROT_READ | PROT_WRITE);
    }
    void close() {
        mprotect(std::bit_cast<void*>(all_.begin), openEnd_ - all_.begin, PROT_NONE);
        openEnd_ = 0;
    }

private:
    const char* name_;
    Region all_;
    Address openEnd_ = 0;
    std::map<Address, Address> taken_;
};

struct Gpu {
    Arena device{"a device allocation"};
    Arena pinned{"a pinned allocation"};  // is never closed
    std::recursive_mutex mutex;
    int users = 0;
    struct sigaction earlierHandler {};
};

Gpu& theGpu();

/// Explains the crash, and lets it happen again.
void onCrash(int signal, siginfo_t* crash, void*) {
    constexpr std::string_view kWords =
        "emulator: host code used a device pointer; copy the values with cudaMemcpy or copyToCpu\n";
    if (theGpu().device.holds(Address(crash->si_addr)))
        std::ignore = write(STDERR_FILENO, kWords.data(), kWords.size());
    sigaction(signal, &theGpu().earlierHandler, nullptr);
}

Gpu& theGpu() {
    static Gpu* const kGpu = [] {
        auto* made = new Gpu;  // never destroyed: tensors may be freed later still
        struct sigaction handler {};
        handler.sa_sigaction = onCrash, handler.sa_flags = SA_SIGINFO;
        sigaction(SIGSEGV, &handler, &made->earlierHandler);
        return made;
    }();
    return *kGpu;
}

/// Ordinary host memory has no bounds that we know of.
bool fits(const void* memory, std::size_t bytes) {
    const Region near = allocationNear(Address(memory));
    return bytes == 0 ||
           (memory != nullptr && (near.end == 0 || near.holds(Address(memory), bytes)));
}

}  // namespace

Region allocationNear(Address address) {
    for (const Arena* arena : {&theGpu().device, &theGpu().pinned})
        if (arena->holds(address)) return arena->near(address);
    return {};
}

cudaError_t copySymbol(void* to, const void* from, std::size_t bytes, bool fits) {
    if (!fits) return refuse(cudaErrorInvalidValue, "the copy reaches outside the variable");
    return cudaMemcpy(to, from, bytes, cudaMemcpyDefault);
}

OnDevice::OnDevice() : lock_(theGpu().mutex) {
    if (theGpu().users++ == 0) theGpu().device.open();
}

OnDevice::~OnDevice() {
    if (--theGpu().users == 0) theGpu().device.close();
}

}  // namespace tensorf::inline linked::detail::emulator

using namespace tensorf::detail::emulator;

// ---- CUDA's calls ----

const char* cudaGetErrorString(cudaError_t error) {
    return error == cudaSuccess ? "no error" : lastWords;
}

cudaError_t cudaGetLastError() { return std::exchange(lastError, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return lastError; }

cudaError_t cudaGetDeviceCount(int* count) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    *count = visible == nullptr || visible[0] == '0' ? 1 : 0;
    return *count > 0 ? cudaSuccess : refuse(cudaErrorNoDevice, "CUDA_VISIBLE_DEVICES hides it");
}

cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = 1, cudaSuccess; }

cudaError_t cudaSetDevice(int device) {
    return device == 0 ? cudaSuccess : refuse(cudaErrorInvalidValue, "there is only device 0");
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    return *properties = kDevice, cudaSetDevice(device);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
    if (attribute == cudaDevAttrMultiProcessorCount) *value = kDevice.multiProcessorCount;
    if (attribute == cudaDevAttrComputeCapabilityMajor) *value = kDevice.major;
    if (attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin) *value = kMostSharedBytes;
    if (attribute == cudaDevAttrMemoryPoolsSupported) *value = lacks("pools") ? 0 : 1;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
    return *stream = new CUstream_st, cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) { return delete stream, cudaSuccess; }

/// This is where a program learns that a kernel has failed.
cudaError_t cudaDeviceSynchronize() {
    return lastError == cudaErrorLaunchFailure ? lastError : cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    if (!captures(stream)) return cudaDeviceSynchronize();
    return refuse(cudaErrorStreamCaptureUnsupported, "a stream cannot wait while it is capturing");
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    if (stream == nullptr || captures(stream))
        return refuse(cudaErrorStreamCaptureUnsupported, "this stream cannot start to capture");
    stream->capture = std::make_unique<CUgraph_st>();
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
    if (!captures(stream)) return refuse(cudaErrorInvalidValue, "this stream is not capturing");
    return *graph = stream->capture.release(), cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
    *count = nodes == nullptr ? graph->nodes.size() : std::min(*count, graph->nodes.size());
    for (std::size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = &graph->nodes[i];
    return cudaSuccess;
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
    return *type = node->type, cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* copy, cudaGraph_t graph, unsigned) {
    return *copy = new CUgraph_st(*graph), cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
    return enqueue(stream, cudaGraphNodeTypeKernel, [nodes = graph->nodes] {
        for (const CUgraphNode_st& node : nodes)
            if (const cudaError_t status = node.work()) return status;
        return cudaSuccess;
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
    return OnDevice(), theGpu().device.allocate(memory, bytes);
}
cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
    return OnDevice(), theGpu().pinned.allocate(memory, bytes);
}
cudaError_t cudaFree(void* memory) {
    return OnDevice(), (theGpu().pinned.holds(Address(memory)) ? theGpu().pinned : theGpu().device)
                           .free(memory);
}
cudaError_t cudaFreeHost(void* memory) { return OnDevice(), theGpu().pinned.free(memory); }

cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t bytes, cudaMemPool_t,
                                    cudaStream_t stream) {
    if (lacks("pools")) return refuse(cudaErrorNotSupported, "this GPU has no memory pools");
    enqueue(stream, cudaGraphNodeTypeMemAlloc, [] { return cudaSuccess; });
    return cudaMalloc(memory, bytes);
}

cudaError_t cudaFreeAsync(void* memory, cudaStream_t stream) {
    if (!captures(stream)) return cudaFree(memory);
    const std::shared_ptr<void> owner(memory, cudaFree);  // the graph keeps it for every replay
    return enqueue(stream, cudaGraphNodeTypeMemFree, [owner] { return cudaSuccess; });
}

cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t stream) {
    return enqueue(stream, cudaGraphNodeTypeMemset, [=] {
        if (bytes > 0 && !allocationNear(Address(to)).holds(Address(to), bytes))
            return refuse(cudaErrorInvalidValue, "the bytes to set are not all in one allocation");
        std::fill_n(static_cast<char*>(to), bytes, char(value));
        return cudaSuccess;
    });
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t toStep, const void* from, std::size_t fromStep,
                              std::size_t width, std::size_t rows, cudaMemcpyKind kind,
                              cudaStream_t stream) {
    return enqueue(stream, cudaGraphNodeTypeMemcpy, [=] {
        if (rows == 0 || width == 0) return cudaSuccess;
        if (!fits(to, (rows - 1) * toStep + width) || !fits(from, (rows - 1) * fromStep + width))
            return refuse(cudaErrorInvalidValue, "the copy reaches outside an allocation");
        if (width > std::min(toStep, fromStep))
            return refuse(cudaErrorInvalidValue, "the rows of the copy are wider than their pitch");
        if ((kind == cudaMemcpyHostToDevice && allocationNear(Address(to)).end == 0) ||
            (kind == cudaMemcpyDeviceToHost && allocationNear(Address(from)).end == 0))
            return refuse(cudaErrorInvalidValue, "the copy's direction does not fit its pointers");
        for (std::size_t row = 0; row < rows; ++row)
            std::memmove(static_cast<char*>(to) + row * toStep,
                         static_cast<const char*>(from) + row * fromStep, width);
        return cudaSuccess;
    });
}
