// What fast/ asks of a GPU beyond the tables of tensor.h and ops.h. It is filled in as they are, so
// that code which g++ compiles can call it, and a build without CUDA needs nothing in its place.
#pragma once

#include "fast/products.h"

namespace tensorf::inline linked::detail::gpu {

/// The kernels of fast/mlp/ with and without tensor cores, and Hopper's for large batches.
enum class FusedKernel { Portable, Floats, Tiles };

struct MoreEntries {
    bool emulated;         // by make CUDA=emulated, whose times say nothing of a real GPU
    int (*compiledFor)();  // the GPU whose code this one runs: 75 for sm_75

    /// A stream that waits for no other. Its last owner waits for its work.
    std::shared_ptr<CUstream_st> (*sharedStream)();

    /// What `enqueue` puts on such a stream, as a graph: see fast/stream.cuh.
    std::function<void()> (*captured)(Stream stream, const std::function<void()>& enqueue);

    /// Those of fast/matmul.h.
    void (*products)(const AnyProducts& products, const MatmulOptions& options);

    /// For the lower triangles of exact correlations. The first waits.
    bool (*anyOverflowed)(View<Ci64, 3> sums, Stream stream);
    void (*putSums)(View<Ci64, 3> sums, const Results& c, Stream stream);

    /// That kernel wherever it can, whichever the engine would choose. It declines where it cannot
    /// run.
    Fused (*fusedBy)(FusedKernel kernel, std::span<const LayerView> layers);
};
inline MoreEntries moreEntries{};

inline const MoreEntries& entries() {
    if (moreEntries.products == nullptr) fail("cannot use the GPU: this build has no CUDA");
    return moreEntries;
}

inline bool emulated() { return moreEntries.emulated; }

bool addPlainKernels();     // kernels.cu
bool addTunedKernels();     // fast/gpu.cu
void addLanguageKernels();  // fast/language/gpu.cu

}  // namespace tensorf::inline linked::detail::gpu
