// The engine's own kernels in the registry, each named WORK-SIDE-METHOD. An entry runs the one
// kernel that it names: where ops.h would fall back on another, it fails or is skipped.
#include "fast/cpu_mlp.h"
#include "fast/registry.h"
#include "models/layer.h"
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

/// Of the activations, only ReLU is exact enough in cuBLASLt's epilogue.
void layerOnCublasLt(const LayerView& layer, Matrix x, Matrix y) {
    const bool relu = layer.activation == Activation::Relu;
    const Products<float> product{x, transposed(layer.weight), y, layer.bias,
                                  relu ? Activation::Relu : Activation::None};
    if (!gpu::fusedAffine(product, {})) fail("cuBLASLt has no algorithm for this layer");
    if (!relu) gpu::biasAndActivate(y, {}, y, layer.activation, nullptr);
}

std::string whyNoCublasLt() { return gpu::emulated() ? "the emulator has no cuBLASLt" : ""; }

void fusedOnCpu(std::span<const LayerView> layers, Matrix x, Matrix y) {
    PackedMlp net;
    for (const LayerView& layer : layers) net.append(layer);
    net.forward(x, y, view(Tensorf<1>(net.scratchSize(x.shape[0]))));
}

template <gpu::FusedKernel kKernel>
bool tryFused(std::span<const LayerView> layers, Matrix x, Matrix y) {
    std::vector<Layer> copies;
    for (const LayerView& layer : layers) {
        const auto& [weight, bias, activation, type, epsilon] = layer;
        copies.push_back({Tensorf<2>::wrap(weight.data, weight.shape, weight.stride, Place::Device),
                          Tensorf<1>::wrap(bias.data, bias.shape, bias.stride, Place::Device),
                          activation, type, epsilon});
    }
    const auto network = gpu::prepareNetwork(viewsOf(copiesOf(copies, Place::Cpu)), layers);
    const bool taken = gpu::runFused(*network, {gpu::InAndOut<float>{x, y}}, kKernel);
    gpu::wait(nullptr);
    return taken;
}

template <gpu::FusedKernel kKernel>
void fusedOnGpu(std::span<const LayerView> layers, Matrix x, Matrix y) {
    if (!tryFused<kKernel>(layers, x, y)) fail("the network does not fit in shared memory");
}

/// A kernel that declines the smallest network cannot run at all.
template <gpu::FusedKernel kKernel>
std::string whyNoHopper() {
    const std::vector<Layer> smallest =
        copiesOf({{Tensorf<2>(1, 1), Tensorf<1>(1)}}, Place::Device);
    const Tensorf<2> x({1, 1}, Place::Device), y({1, 1}, Place::Device);
    if (tryFused<kKernel>(viewsOf(smallest), view(x), view(y))) return "";
    return gpu::emulated() ? "Hopper's own instructions are not emulated"
                           : "it needs a Hopper GPU, and a build for sm_90";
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

constexpr auto kPortable = gpu::FusedKernel::Portable, kClusters = gpu::FusedKernel::Clusters,
               kPairs = gpu::FusedKernel::Pairs, kWarpgroups = gpu::FusedKernel::Warpgroups;

const Registered kEntries[]{
    {"matmul-cpu-plain", Side::Cpu, onPointers<plain::matmul>},
    {"matmul-cpu-blas", Side::Cpu, onPointers<blas>},
    {"matmul-gpu-plain", Side::Gpu, onPointers<gpu::matmul>},
    {"matmul-gpu-cublas", Side::Gpu, onPointers<cublas>},
    {"layer-cpu-plain", Side::Cpu, layerOnCpu},
    {"layer-gpu-plain", Side::Gpu, layerOnGpu},
    {"layer-gpu-cublaslt", Side::Gpu, layerOnCublasLt, {.whyUnavailable = whyNoCublasLt}},
    {"mlp-cpu-fused", Side::Cpu, fusedOnCpu},
    {"mlp-gpu-mma", Side::Gpu, fusedOnGpu<kPortable>, {.whyUnavailable = whyNoTensorCores}},
    {"mlp-gpu-clusters",
     Side::Gpu,
     fusedOnGpu<kClusters>,
     {.whyUnavailable = whyNoHopper<kClusters>}},
    {"mlp-gpu-pairs", Side::Gpu, fusedOnGpu<kPairs>, {.whyUnavailable = whyNoHopper<kPairs>}},
    {"mlp-gpu-wgmma",
     Side::Gpu,
     fusedOnGpu<kWarpgroups>,
     {.whyUnavailable = whyNoHopper<kWarpgroups>}},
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
