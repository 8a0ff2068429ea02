// Errors, the device, streams and graphs.
#include <memory>
#include <utility>

#include "emulator/limits.h"
#include "emulator/memory.h"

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

}  // namespace

cudaError_t refuse(cudaError_t error, const std::string& details) {
    std::snprintf(lastWords, sizeof lastWords, "%s", details.c_str());
    return lastError = error;
}

cudaError_t enqueue(cudaStream_t stream, cudaGraphNodeType type,
                    const std::function<cudaError_t()>& work) {
    if (!captures(stream)) return OnDevice(), work();
    stream->capture->nodes.push_back({type, work});
    return cudaSuccess;
}

bool keepForGraph(cudaStream_t stream, void* memory) {
    if (!captures(stream)) return false;
    const std::shared_ptr<void> owner(memory, cudaFree);
    enqueue(stream, cudaGraphNodeTypeMemFree, [owner] { return cudaSuccess; });
    return true;
}

}  // namespace tensorf::inline linked::detail::emulator

using namespace tensorf::detail::emulator;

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
    for (const auto& [type, work] : graph->nodes)
        if (const cudaError_t status = enqueue(stream, type, work)) return status;
    return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
