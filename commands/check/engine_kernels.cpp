// The engine's own kernels in the registry, each named WORK-SIDE-METHOD. An entry runs the one
// kernel that it names: where ops.h would fall back on another, it fails or is skipped.
#include "fast/cpu_mlp.h"
#include "fast/registry.h"
#include "models/layer.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

namespace {

// ---- matmul ----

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

Forward fusedOnCpu(std::span<const LayerView> layers) {
    PackedMlp net;
    for (const LayerView& layer : layers) net.append(layer);
    return [net, scratch = Tensorf<1>()](Matrix x, Matrix y) mutable {
        if (const Index size = net.scratchSize(x.shape[0]); scratch.size() < size)
            scratch = Tensorf<1>(size);
        net.forward(x, y, view(scratch));
    };
}

std::shared_ptr<const gpu::Network> networkOf(std::span<const LayerView> onDevice) {
    std::vector<Layer> layers;
    for (const auto& [weight, bias, activation, type, epsilon] : onDevice)
        layers.push_back({Tensorf<2>::wrap(weight.data, weight.shape, weight.stride, Place::Device),
                          Tensorf<1>::wrap(bias.data, bias.shape, bias.stride, Place::Device),
                          activation, type, epsilon});
    return gpu::prepareNetwork(viewsOf(copiesOf(layers, Place::Cpu)), onDevice);
}

void requireFits(bool taken) {
    if (!taken) fail("the network is too wide or too deep for this kernel");
}

template <gpu::FusedKernel kKernel>
Forward fusedOnGpu(std::span<const LayerView> layers) {
    return [network = networkOf(layers)](Matrix x, Matrix y) {
        requireFits(gpu::runFused(*network, {gpu::InAndOut<float>{x, y}}, kKernel));
    };
}

/// Whichever of the fused kernels the engine expects to be fastest.
Forward bestFusedOnGpu(std::span<const LayerView> layers) {
    return [network = networkOf(layers)](Matrix x, Matrix y) {
        requireFits(gpu::fusedMlp(*network, {gpu::InAndOut<float>{x, y}}, false));
    };
}

/// A kernel that declines the smallest network cannot run at all.
template <gpu::FusedKernel kKernel>
std::string whyNoHopper() {
    const std::vector<Layer> smallest =
        copiesOf({{Tensorf<2>(1, 1), Tensorf<1>(1)}}, Place::Device);
    const Tensorf<2> x({1, 1}, Place::Device), y({1, 1}, Place::Device);
    const auto network = networkOf(viewsOf(smallest));
    const bool taken = gpu::runFused(*network, {gpu::InAndOut<float>{view(x), view(y)}}, kKernel);
    gpu::wait(nullptr);
    if (taken) return "";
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

constexpr auto kPortable = gpu::FusedKernel::Portable, kClusters = gpu::FusedKernel::Clusters,
               kPairs = gpu::FusedKernel::Pairs, kWarpgroups = gpu::FusedKernel::Warpgroups;

const Registered kEntries[]{
    {"matmul-cpu-plain", Side::Cpu, onPointers<plain::matmul>, {.flopsPerByte = 2.0 / 8}},
    {"matmul-cpu-blas", Side::Cpu, onPointers<blas>},
    {"matmul-gpu-plain", Side::Gpu, onPointers<gpu::matmul>},
    {"matmul-gpu-cublas", Side::Gpu, onPointers<cublas>},
    {"layer-cpu-plain", Side::Cpu, layerOnCpu},
    {"layer-gpu-plain", Side::Gpu, layerOnGpu},
    {"layer-gpu-cublaslt", Side::Gpu, layerOnCublasLt, {.whyUnavailable = whyNoCublasLt}},
    {"mlp-cpu-fused", Side::Cpu, fusedOnCpu},
    {"mlp-gpu-fused", Side::Gpu, bestFusedOnGpu, {.whyUnavailable = whyNoTensorCores}},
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
