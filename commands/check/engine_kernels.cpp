// Names for the engine's own entries, each WORK-SIDE-METHOD. In a build without CUDA the GPU's are
// empty, and can only be skipped.
#include "fast/cpu.h"
#include "fast/language/decoder.h"
#include "fast/registry.h"
#include "library/engine.h"

namespace tensorf::inline linked::detail {

namespace {

const Table kCpu = table(false), kGpu = table(true);

/// The CPU's plain loops are in no entry, since ops.h calls them itself.
Entries plainLoops() {
    Entries row;
    row.matmul = [](Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
        return plain::matmul(a, b, c, options), true;
    };
    row.biasAndActivate = [](Matrix x, Vector bias, Matrix y, Activation activation, Stream) {
        return plain::biasAndActivate(x, bias, y, activation), true;
    };
    row.softmax = [](Matrix x, Matrix y, Stream) { return plain::softmax(x, y), true; };
    row.argmax = [](Matrix x, View<Index, 1> labels, Stream) {
        for (Index i = 0; i < x.shape[0]; ++i) labels(i) = plain::argmaxOf(x, i);
        return true;
    };
    row.correlate = [](const AnySamples& x, const Results& c, Stream) {
        return plain::correlate(std::get<Samples<Ci8>>(x), c), true;
    };
    row.beamform = [](const Weights& w, const AnySamples& x, const Results& y, Stream) {
        return plain::beamform(w, std::get<Samples<Ci8>>(x), y), true;
    };
    return row;
}
const Entries kLoops = plainLoops();

LayerEntry inTwoSteps(const Entries& row) {
    return [&row](const LayerView& layer, Matrix x, Matrix y, const MatmulOptions& options) {
        return row.matmul(x, transposed(layer.weight), y, options) &&
               row.biasAndActivate(y, layer.bias, y, layer.activation, options.stream);
    };
}

bool tunedProduct(Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
    if (a.shape[1] > 0) cpuKernels.product({a, b, c}, options, threadCount());
    return a.shape[1] > 0;
}

/// Of the activations, only ReLU is exact enough in cuBLASLt's epilogue.
bool layerOnCublasLt(LayerView layer, Matrix x, Matrix y, const MatmulOptions& options) {
    if (layer.activation == Activation::Relu) return kGpu.tuned.affine(layer, x, y, options);
    const Activation activation = std::exchange(layer.activation, Activation::None);
    return kGpu.tuned.affine(layer, x, y, options) &&
           kGpu.plain.biasAndActivate(y, {}, y, activation, options.stream);
}

std::string whyNoCublasLt() {
    return kGpu.tuned.affine ? "" : "an emulated engine uses no cuBLASLt";
}

std::string whyNoMma() {
    return gpu::entries().compiledFor() >= 75 ? ""
                                              : "it needs a GPU and a build for sm_75 or later";
}

using enum gpu::FusedKernel;

template <gpu::FusedKernel kKernel>
bool fusedBy(std::span<const LayerView> layers, Fused* kernel) {
    return *kernel = gpu::entries().fusedBy(kKernel, layers), true;
}

/// A kernel that declines the smallest network cannot run at all.
std::string whyNoHopper() {
    const std::vector<Layer> smallest =
        copiesOf({{Tensorf<2>(1, 1), Tensorf<1>(1)}}, Place::Device, 4);
    const Tensorf<2> x({1, 1}, Place::Device), y({1, 1}, Place::Device);
    const Fused kernel = gpu::entries().fusedBy(Tiles, viewsOf(smallest));
    const bool taken = kernel({InAndOut<float>{view(x), view(y)}});
    gpuMemory().wait(nullptr);
    if (taken) return "";
    return gpu::emulated() ? "Hopper's own instructions are not emulated"
                           : "it needs a Hopper GPU, and a build for sm_90";
}

template <bool kTuned>
ReadText byDecoder(const LanguageModel& model, Index capacity) {
    language::StepTable& steps =
        model.place == Place::Device ? language::gpuSteps : language::cpuSteps;
    return [&steps, decoder = std::make_shared<Decoder>(model, capacity)](
               std::span<const Index> text, Index known, Index wanted) {
        const language::UsingKernel only(steps, kTuned ? steps.tuned : nullptr);
        decoder->rewind(known);
        return decoder->read(text.subspan(known), wanted);
    };
}

/// The same kernels, on F16 and int8 weights.
KernelEntry narrow(KernelEntry entry) {
    entry.traits.precision = Precision::F16;
    return entry;
}

KernelEntry named(const std::string& name, const AnyEntry& entry,
                  std::string (*whyUnavailable)() = nullptr, double flopsPerByte = 0) {
    const Side side = name.find("-gpu-") == std::string::npos ? Side::Cpu : Side::Gpu;
    return {name, side, entry, {Precision::F32, whyUnavailable, flopsPerByte}, __FILE__};
}

const Registered kEntries[]{
    named("matmul-cpu-plain", kLoops.matmul, nullptr, 2.0 / 8),
    named("matmul-cpu-blas", kCpu.vendor.matmul),
    named("matmul-cpu-tuned", tunedProduct),
    named("matmul-gpu-plain", kGpu.plain.matmul),
    named("matmul-gpu-cublas", kGpu.vendor.matmul),
    named("layer-cpu-plain", inTwoSteps(kLoops)),
    named("layer-cpu-tuned", LayerEntry(std::bind_front(affineBy, cpuKernels.product))),
    named("layer-gpu-plain", inTwoSteps(kGpu.plain)),
    named("layer-gpu-cublaslt", layerOnCublasLt, whyNoCublasLt),
    named("mlp-cpu-fused", kCpu.tuned.network),
    named("mlp-gpu-fused", kGpu.tuned.network, whyNoMma),
    named("mlp-gpu-mma", fusedBy<Portable>, whyNoMma),
    named("mlp-gpu-clusters", fusedBy<Floats>),
    named("mlp-gpu-wgmma", fusedBy<Tiles>, whyNoHopper),
    named("softmax-cpu-plain", kLoops.softmax),
    named("softmax-gpu-plain", kGpu.plain.softmax),
    named("argmax-cpu-plain", kLoops.argmax),
    named("argmax-gpu-plain", kGpu.plain.argmax),
    named("correlate-cpu-plain", kLoops.correlate),
    named("correlate-cpu-simd", cpuKernels.correlate),
    named("correlate-gpu-plain", kGpu.plain.correlate),
    named("correlate-gpu-mma", kGpu.tuned.correlate, whyNoTensorCores),
    named("beamform-cpu-plain", kLoops.beamform),
    named("beamform-cpu-simd", cpuKernels.beamform),
    named("beamform-gpu-plain", kGpu.plain.beamform),
    named("beamform-gpu-mma", kGpu.tuned.beamform, whyNoMma),
    named("generate-cpu-plain", byDecoder<false>),
    named("generate-cpu-tuned", byDecoder<true>),
    narrow(named("generate-cpu-tuned-f16", byDecoder<true>)),
    named("generate-gpu-plain", byDecoder<false>),
    named("generate-gpu-tuned", byDecoder<true>),
    narrow(named("generate-gpu-tuned-f16", byDecoder<true>)),
};

}  // namespace

}  // namespace tensorf::inline linked::detail
