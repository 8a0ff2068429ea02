// The engine's own kernels in the registry, each named WORK-SIDE-METHOD. An entry runs the one
// kernel that it names: where ops.h would fall back on another, it fails or is skipped.
#include "fast/cpu_mlp.h"
#include "fast/registry.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

namespace {

// ---- matmul ----

Matrix contiguous(const float* data, Index rows, Index columns) {
    return {const_cast<float*>(data), {rows, columns}, {columns, 1}};
}

/// Gives a product of views the registry's signature.
template <void (*kProduct)(Matrix, Matrix, Matrix, const MatmulOptions&)>
void onPointers(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    kProduct(contiguous(a, m, k), contiguous(b, k, n), contiguous(c, m, n), {});
}

void blas(Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
    cpuGemm(asGemm(a, b, c).value(), float(options.alpha), float(options.beta));
}

void cublas(Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
    gpu::gemm(asGemm(a, b, c).value(), options);
}

// ---- Networks ----

void layerOnCpu(const LayerView& layer, Matrix x, Matrix y) {
    plain::matmul(x, transposed(layer.weight), y, {});
    plain::biasAndActivate(y, layer.bias, y, layer.activation);
}

void layerOnGpu(const LayerView& layer, Matrix x, Matrix y) {
    gpu::matmul(x, transposed(layer.weight), y, {});
    gpu::biasAndActivate(y, layer.bias, y, layer.activation, nullptr);
}

void layerOnCublasLt(const LayerView& layer, Matrix x, Matrix y) {
    const Products<float> product{x, transposed(layer.weight), y, layer.bias, layer.activation};
    if (!gpu::fusedAffine(product, {})) fail("cuBLASLt has no algorithm for this layer");
}

std::string whyNoCublasLt() { return gpu::emulated() ? "the emulator has no cuBLASLt" : ""; }

void fusedOnCpu(std::span<const LayerView> layers, Matrix x, Matrix y) {
    PackedMlp net;
    for (const LayerView& layer : layers) net.append(layer);
    net.forward(x, y, view(Tensorf<1>(net.scratchSize(x.shape[0]))));
}

void fusedOnHopper(std::span<const LayerView> layers, Matrix x, Matrix y) {
    if (!gpu::fusedMlp(layers, x, y, nullptr)) fail("the network does not fit in shared memory");
}

/// Wherever the kernel runs at all, it is the faster choice for the smallest network.
std::string whyNoHopper() {
    const LayerView smallest{{nullptr, {1, 1}, {}}, {nullptr, {1}, {}}, Activation::None};
    if (gpu::fusedMlpIsFaster({&smallest, 1}, 1, Precision::F32)) return "";
    return gpu::emulated() ? "the emulator has no clusters"
                           : "it needs clusters: a GPU and a build for sm_90 or later";
}

void softmaxOnGpu(Matrix x, Matrix y) { gpu::softmax(x, y, nullptr); }

void argmaxOnCpu(Matrix x, View<Index, 1> labels) {
    for (Index row = 0; row < x.shape[0]; ++row) labels(row) = plain::argmaxOf(x, row);
}

void argmaxOnGpu(Matrix x, View<Index, 1> labels) { gpu::argmax(x, labels, nullptr); }

// ---- Radio ----

void correlateWithVectors(Samples<Ci8> x, const Results& c) { tunedCorrelate(x, c); }

void beamformWithVectors(const Weights& w, Samples<Ci8> x, const Results& y) {
    tunedBeamform(w, x, y);
}

void correlateOnGpu(Samples<Ci8> x, const Results& c) { gpu::correlate(x, c, nullptr); }

void beamformOnGpu(const Weights& w, Samples<Ci8> x, const Results& y) {
    gpu::beamform(w, x, y, nullptr);
}

void requireTaken(bool taken) {
    if (!taken) fail("the tuned kernel does not take this case");
}

void correlateOnTensorCores(Samples<Ci8> x, const Results& c) {
    requireTaken(gpu::tunedCorrelate(x, c, nullptr));
}

void beamformOnTensorCores(const Weights& w, Samples<Ci8> x, const Results& y) {
    requireTaken(gpu::tunedBeamform(w, x, y, nullptr));
}

std::string whyNoTensorCores() {
    return gpu::hasTensorCores() ? "" : "it needs a GPU and a build for sm_80 or later";
}

const Registered kEntries[]{
    {"matmul-cpu-plain", Side::Cpu, onPointers<plain::matmul>},
    {"matmul-cpu-blas", Side::Cpu, onPointers<blas>},
    {"matmul-gpu-plain", Side::Gpu, onPointers<gpu::matmul>},
    {"matmul-gpu-cublas", Side::Gpu, onPointers<cublas>},
    {"layer-cpu-plain", Side::Cpu, layerOnCpu},
    {"layer-gpu-plain", Side::Gpu, layerOnGpu},
    {"layer-gpu-cublaslt", Side::Gpu, layerOnCublasLt, {.whyUnavailable = whyNoCublasLt}},
    {"mlp-cpu-fused", Side::Cpu, fusedOnCpu},
    {"mlp-gpu-hopper", Side::Gpu, fusedOnHopper, {.whyUnavailable = whyNoHopper}},
    {"softmax-cpu-plain", Side::Cpu, plain::softmax},
    {"softmax-gpu-plain", Side::Gpu, softmaxOnGpu},
    {"argmax-cpu-plain", Side::Cpu, argmaxOnCpu},
    {"argmax-gpu-plain", Side::Gpu, argmaxOnGpu},
    {"correlate-cpu-plain", Side::Cpu, plain::correlate<Ci8>},
    {"correlate-cpu-simd", Side::Cpu, correlateWithVectors},
    {"correlate-gpu-plain", Side::Gpu, correlateOnGpu},
    {"correlate-gpu-mma", Side::Gpu, correlateOnTensorCores, {.whyUnavailable = whyNoTensorCores}},
    {"beamform-cpu-plain", Side::Cpu, plain::beamform<Ci8>},
    {"beamform-cpu-simd", Side::Cpu, beamformWithVectors},
    {"beamform-gpu-plain", Side::Gpu, beamformOnGpu},
    {"beamform-gpu-mma", Side::Gpu, beamformOnTensorCores, {.whyUnavailable = whyNoTensorCores}},
};

}  // namespace

}  // namespace tensorf::inline linked::detail
