// All that the engine asks of a GPU. kernels.cu and fast/*.cu define these functions, and
// no_cuda.cpp stands in for them in a build without CUDA, so no other file needs an #ifdef.
#pragma once

#include "fast/blas.h"
#include "fast/layer_view.h"
#include "fast/products.h"
#include "options.h"
#include "samples.h"
#include "tensor.h"

namespace tensorf::inline linked::detail::gpu {

/// Why no GPU can be used; empty if one can.
const std::string& whyUnavailable();
inline bool available() { return whyUnavailable().empty(); }

/// Whether the "GPU" is the emulator (make CUDA=emulated), whose times say nothing of a real one.
bool emulated();

/// The calling thread's GPU, which cudaSetDevice chooses.
int currentDevice();

// ---- Memory. Copies are queued on the stream ----

/// In bytes.
struct Rows {
    Index width, count, toStep, fromStep;
};

Storage::Buffer allocate(Index bytes, Place place);
void copy(void* to, const void* from, Index bytes, Stream stream);
void setBytes(void* to, int value, Index bytes, Stream stream);
void copyRows(void* to, const void* from, const Rows& rows, Stream stream);
void copyStrided(const Strided& to, const Strided& from, Stream stream);  // device to device
void fillStrided(const Strided& to, std::span<const std::byte> element, Stream stream);
void wait(Stream stream);

/// A stream that waits for no other. Its last owner waits for its work (fast/gpu_stream.cu).
std::shared_ptr<CUstream_st> sharedStream();

// ---- The operations of ops.h, on operands that it has checked ----

void gemm(const Gemm<float>& product, const MatmulOptions& options);
void matmul(Matrix a, Matrix b, Matrix c, const MatmulOptions& options);
void biasAndActivate(Matrix x, Vector bias, Matrix y, Activation activation, Stream stream);
void softmax(Matrix x, Matrix y, Stream stream);
void argmax(Matrix x, View<Index, 1> labels, Stream stream);
void correlate(const AnySamples& x, const Results& c, Stream stream);
void beamform(const Weights& w, const AnySamples& x, const Results& y, Stream stream);

/// For the lower triangles of exact correlations (fast/gpu_sums.cu). The first waits.
bool anyOverflowed(View<Ci64, 3> sums, Stream stream);
void putSums(View<Ci64, 3> sums, const Results& c, Stream stream);

/// A layer that is not linear (fast/gpu_rows.cu).
void rowLayer(const LayerView& layer, Matrix x, Matrix y, Stream stream);
void rowLayer(const LayerView& layer, View<F16, 2> x, View<F16, 2> y, Stream stream);

/// Those of matmul.h (fast/gpu_products.cu).
void products(const AnyProducts& products, const MatmulOptions& options);

// ---- The tuned paths. They return false, having done nothing, for a case they do not take ----

/// A layer in one cuBLASLt call (fast/gpu_affine.cu).
bool fusedAffine(const AnyProducts& layer, const MatmulOptions& options);

/// On the tensor cores, from sm_80 on (fast/radio/).
bool hasTensorCores();
bool tunedCorrelate(const AnySamples& x, const Results& c, Stream stream);
bool tunedBeamform(const Weights& w, const AnySamples& x, const Results& y, Stream stream);

/// Floats of workspace that let cuBLAS split a long sum among blocks.
constexpr Index kForCublas = 1 << 20;

/// On the GPU, every axis of a layer is padded with zeros to whole 16-byte loads.
constexpr Index paddedWidth(Index width) { return roundUp(width, 4); }

// ---- Whole networks (fast/mlp/) ----

struct Network;

/// From the same layers on both sides. Those on the device must outlive the result.
std::shared_ptr<const Network> prepareNetwork(std::span<const LayerView> onCpu,
                                              std::span<const LayerView> onDevice);

template <class T>
struct InAndOut {
    View<T, 2> x, y;
};

/// One forward pass, of at least one row.
struct Pass {
    std::variant<InAndOut<float>, InAndOut<F16>> rows;
    Precision precision = Precision::F32;
    Stream stream = nullptr;

    Index batch() const {
        return std::visit([](const auto& both) { return both.x.shape[0]; }, rows);
    }
};

enum class FusedKernel { Portable, Clusters, Pairs, Warpgroups };

/// In one launch: by the given kernel, or by the best for this pass. Both may decline.
bool runFused(const Network& network, const Pass& pass, FusedKernel kernel);
bool fusedMlp(const Network& network, const Pass& pass, bool onlyIfFaster);

/// A pass on F16, layer by layer.
void halfLayers(const Network& network, const Pass& pass, std::span<std::byte> workspace,
                bool checkFinite);

}  // namespace tensorf::inline linked::detail::gpu
