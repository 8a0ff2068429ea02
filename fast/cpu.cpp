// Which of the CPU's kernels takes which entry.
#include "fast/cpu.h"

#include "fast/blas.h"
#include "fast/row_layers.h"
#include "fast/simd.h"

namespace tensorf::inline linked::detail {

constinit CpuKernels cpuKernels{32 * kLanes, prepareFusedOnCpu, tunedCorrelate, tunedBeamform};

bool addCpuKernels() {
    Table& cpu = table(false);
    cpu.tuned.matmul = [](Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
        const std::optional<Gemm<float>> product = asGemm(a, b, c);
        const BlasAlone blas;
        if (product)
            gemmOnThreads(*product, float(options.alpha), float(options.beta), blas.threads);
        return product.has_value();
    };
    cpu.tuned.affine = affineWithoutSubnormals;
    cpu.tuned.network = [](std::span<const LayerView> layers, Fused* kernel) {
        return cpuKernels.network(layers, kernel);
    };
    cpu.tuned.correlate = [](const AnySamples& x, const Results& c, Stream stream) {
        return !isTinyCorrelation(x) && cpuKernels.correlate(x, c, stream);
    };
    cpu.tuned.beamform = [](const Weights& w, const AnySamples& x, const Results& y,
                            Stream stream) {
        return !areTinyBeams(x) && cpuKernels.beamform(w, x, y, stream);
    };
    cpu.vendor.matmul = blasMatmul;  // this may run before ops.h has entered it
    cpu.plain.rowLayer = rowLayerOnCpu;
    return true;
}

}  // namespace tensorf::inline linked::detail
