// A graph is a list of jobs. streams.cpp captures and launches it, and graphs.cpp changes it.
#pragma once

#include <atomic>
#include <deque>

#include "emulator/runtime.h"

struct CUgraphNode_st {
    cudaGraphNodeType type;
    std::function<cudaError_t()> work;
    std::size_t number = 0;  // which only its copies share
};

struct CUgraph_st {
    std::deque<CUgraphNode_st> nodes;  // in the order of their calls, which suits every branch

    CUgraphNode_st& add(CUgraphNode_st node) {
        static std::atomic<std::size_t> made = 0;
        return node.number = ++made, nodes.emplace_back(std::move(node));
    }
};

namespace tensorf::inline linked::detail::emulator {

/// A new handle, and the error for one that is none.
cudaGraph_t copyOf(const CUgraph_st& graph);
cudaError_t requireGraph(cudaGraph_t graph);

}  // namespace tensorf::inline linked::detail::emulator
