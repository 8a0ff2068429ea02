// Graphs that are built by hand. A node can only depend on earlier ones, so they run in the order
// of their making, as captured ones do.
#pragma once

#include "cuda_chevrons.h"

// clang-format off
struct cudaKernelNodeParams { void* func; dim3 gridDim, blockDim; unsigned sharedMemBytes; void **kernelParams, **extra; };
struct cudaMemsetParams { void* dst; size_t pitch; unsigned value, elementSize; size_t width, height; };
struct cudaHostNodeParams { cudaHostFn_t fn; void* userData; };
enum cudaGraphExecUpdateResult { cudaGraphExecUpdateSuccess, cudaGraphExecUpdateError, cudaGraphExecUpdateErrorTopologyChanged };
struct cudaGraphExecUpdateResultInfo { cudaGraphExecUpdateResult result; cudaGraphNode_t errorNode, errorFromNode; };
// clang-format on

namespace tensorf::inline linked::detail::emulator {

/// What is queued in this stream goes into the graph, until endNode (graphs.cpp).
cudaStream_t beginNode();
void endNode(cudaGraphNode_t* node, cudaGraph_t graph, cudaStream_t stream);

/// Or it takes the place of a node's work: in an instantiated copy, if one is given.
cudaError_t replaceNode(cudaGraphNode_t node, cudaGraphExec_t copy, cudaStream_t stream);
cudaError_t updateGraph(cudaGraphExec_t copy, cudaGraph_t graph, cudaGraphExecUpdateResult* result);

}  // namespace tensorf::inline linked::detail::emulator

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned flags);
inline cudaError_t cudaGraphClone(cudaGraph_t* copy, cudaGraph_t graph) {
    return cudaGraphInstantiate(copy, graph);
}

inline cudaError_t cudaGraphAddEmptyNode(cudaGraphNode_t* node, cudaGraph_t, const cudaGraphNode_t*,
                                         size_t) {
    return *node = nullptr, cudaSuccess;
}

#define NODE(kind, call, ...)                                                      \
    TENSORF_CALL cudaGraphAdd##kind(cudaGraphNode_t* node, cudaGraph_t graph,      \
                                    const cudaGraphNode_t*, size_t, __VA_ARGS__) { \
        cudaStream_t stream = tensorf::detail::emulator::beginNode();              \
        const cudaError_t status = call;                                           \
        return tensorf::detail::emulator::endNode(node, graph, stream), status;    \
    }
NODE(KernelNode,
     cudaLaunchKernel(p->func, p->gridDim, p->blockDim, p->kernelParams, p->sharedMemBytes, stream),
     const cudaKernelNodeParams* p)
NODE(MemcpyNode, cudaMemcpy3DAsync(p, stream), const cudaMemcpy3DParms* p)
NODE(MemcpyNode1D, cudaMemcpyAsync(to, from, bytes, kind, stream), void* to, const void* from,
     size_t bytes, cudaMemcpyKind kind)
NODE(MemsetNode,
     TENSORF_DO(setBytes(
         {p->dst, p->height > 1 ? p->pitch : p->width * p->elementSize, 0, p->height}, p->value,
         {p->width * p->elementSize, p->height, 1}, {stream, true}, p->elementSize)),
     const cudaMemsetParams* p)
NODE(HostNode, cudaLaunchHostFunc(stream, p->fn, p->userData), const cudaHostNodeParams* p)
NODE(ChildGraphNode, cudaGraphLaunch(child, stream), cudaGraph_t child)
#undef NODE

TENSORF_CALL cudaGraphExecKernelNodeSetParams(cudaGraphExec_t copy, cudaGraphNode_t node,
                                              const cudaKernelNodeParams* p) {
    cudaStream_t stream = tensorf::detail::emulator::beginNode();
    const cudaError_t status = cudaLaunchKernel(p->func, p->gridDim, p->blockDim, p->kernelParams,
                                                p->sharedMemBytes, stream);
    const cudaError_t replaced = TENSORF_DO(replaceNode(node, copy, stream));
    return status != cudaSuccess ? status : replaced;
}
TENSORF_CALL cudaGraphKernelNodeSetParams(cudaGraphNode_t node, const cudaKernelNodeParams* p) {
    return cudaGraphExecKernelNodeSetParams(nullptr, node, p);
}
inline cudaError_t cudaGraphExecUpdate(cudaGraphExec_t copy, cudaGraph_t graph, cudaGraphNode_t*,
                                       cudaGraphExecUpdateResult* result) {
    return tensorf::detail::emulator::updateGraph(copy, graph, result);
}
inline cudaError_t cudaGraphExecUpdate(cudaGraphExec_t copy, cudaGraph_t graph,
                                       cudaGraphExecUpdateResultInfo* info) {
    return *info = {}, cudaGraphExecUpdate(copy, graph, nullptr, &info->result);
}
