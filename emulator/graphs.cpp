// Building, copying and updating graphs. A node is made by capturing the call that does its work.
#include "emulator/graphs.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

std::deque<CUgraphNode_st> capturedBy(cudaStream_t stream) {
    cudaGraph_t graph = nullptr;
    endCapture(stream, &graph), destroy(stream);
    std::deque<CUgraphNode_st> nodes = std::move(graph->nodes);
    return destroy(graph), nodes;
}

}  // namespace

cudaStream_t beginNode() {
    cudaStream_t stream = nullptr;
    return cudaStreamCreate(&stream), beginCapture(stream), stream;
}

void endNode(cudaGraphNode_t* node, cudaGraph_t graph, cudaStream_t stream) {
    *node = nullptr;
    for (const CUgraphNode_st& made : capturedBy(stream)) *node = &graph->add(made);
}

cudaError_t replaceNode(cudaGraphNode_t node, cudaGraphExec_t copy, cudaStream_t stream) {
    const std::deque<CUgraphNode_st> made = capturedBy(stream);
    if (copy != nullptr) {
        const auto found = std::ranges::find(copy->nodes, node->number, &CUgraphNode_st::number);
        node = found != copy->nodes.end() ? &*found : nullptr;
    }
    if (node == nullptr || node->type != cudaGraphNodeTypeKernel)
        return refuse(cudaErrorInvalidValue, "that is no kernel's node in this graph");
    if (!made.empty()) node->work = made[0].work;
    return cudaSuccess;
}

cudaError_t updateGraph(cudaGraphExec_t copy, cudaGraph_t graph,
                        cudaGraphExecUpdateResult* result) {
    for (cudaGraph_t each : {copy, graph})
        if (const cudaError_t error = requireGraph(each)) return error;
    const auto type = &CUgraphNode_st::type;
    const bool alike = std::ranges::equal(copy->nodes, graph->nodes, {}, type, type);
    *result = alike ? cudaGraphExecUpdateSuccess : cudaGraphExecUpdateErrorTopologyChanged;
    if (!alike) return cudaErrorGraphExecUpdateFailure;  // programs then instantiate it anew
    for (std::size_t i = 0; i < copy->nodes.size(); ++i) copy->nodes[i].work = graph->nodes[i].work;
    return cudaSuccess;
}

}  // namespace tensorf::inline linked::detail::emulator

using namespace tensorf::detail::emulator;

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned) {
    return *graph = copyOf({}), cudaSuccess;
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
    *count = nodes == nullptr ? graph->nodes.size() : std::min(*count, graph->nodes.size());
    for (std::size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = &graph->nodes[i];
    return cudaSuccess;
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
    return *type = node->type, cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* copy, cudaGraph_t graph, unsigned long long) {
    return *copy = copyOf(*graph), cudaSuccess;
}
