// A stream for code that cannot include CUDA's headers.
#include "fast/stream.cuh"

namespace tensorf::inline linked::detail::gpu {

std::shared_ptr<CUstream_st> sharedStream() {
    const auto owner = std::make_shared<OwnedStream>(newStream());
    // After an exception, queued copies may still be using buffers that are about to be freed.
    return {owner->handle,
            [owner](Stream stream) { CHECKED_CLEANUP(cudaStreamSynchronize(stream)); }};
}

}  // namespace tensorf::inline linked::detail::gpu
