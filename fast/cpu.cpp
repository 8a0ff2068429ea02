// Which of the CPU's kernels takes which entry.
#include "fast/cpu.h"

#include "fast/blas.h"
#include "fast/row_layers.h"
#include "fast/simd.h"

namespace tensorf::inline linked::detail {

constinit CpuKernels cpuKernels{32 * kLanes,   prepareFusedOnCpu, tunedCorrelate,
                                tunedBeamform, floatProduct,      halfProduct};

static bool floatsByBlas(Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
    const std::optional<Gemm<float>> product = asGemm(a, b, c);
    const BlasAlone blas;
    if (product) gemmOnThreads(*product, float(options.alpha), float(options.beta), blas.threads);
    return product.has_value();
}

bool addCpuKernels() {
    Table& cpu = table(false);
    cpu.tuned.matmul = [](Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
        if (a.shape[1] == 0) return false;
        if (!blasIsFaster() || !floatsByBlas(a, b, c, options))
            cpuKernels.product({a, b, c}, options, threadCount());
        return true;
    };
    cpu.tuned.affine = [](const LayerView& layer, Matrix x, Matrix y,
                          const MatmulOptions& options) {
        if (!blasIsFaster()) return affineBy(cpuKernels.product, layer, x, y, options);
        const WithoutSubnormals flushing;
        if (!floatsByBlas(x, transposed(layer.weight), y, options)) return false;
        plain::biasAndActivate(y, layer.bias, y, layer.activation);
        return true;
    };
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
