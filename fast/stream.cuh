// Streams that free themselves, and CUDA graphs.
#pragma once

#include <functional>

#include "fast/cuda.cuh"

namespace tensorf::inline linked::detail::gpu {

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

inline OwnedStream newStream() {
    OwnedStream stream;
    CHECKED(cudaStreamCreateWithFlags(&stream.handle, cudaStreamNonBlocking));
    return stream;
}

/// What `enqueue` puts on the stream, recorded once and replayed by each call of the result.
inline std::function<void()> captured(Stream stream, const std::function<void()>& enqueue) {
    enqueue();  // once for real: libraries load kernels and make plans on first use
    CHECKED(cudaStreamSynchronize(stream));
    Owned<cudaGraph_t, cudaGraphDestroy> graph;
    CHECKED(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
    enqueue();
    CHECKED(cudaStreamEndCapture(stream, &graph.handle));
    const auto executable = std::make_shared<Owned<cudaGraphExec_t, cudaGraphExecDestroy>>();
    CHECKED(cudaGraphInstantiate(&executable->handle, graph, 0));
    return [executable, stream] { CHECKED(cudaGraphLaunch(*executable, stream)); };
}

}  // namespace tensorf::inline linked::detail::gpu
