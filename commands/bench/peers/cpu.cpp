// The processor's limits, and the network on it against its peers.
#include <strings.h>

#include <fstream>

#include "commands/bench/operands.h"
#include "fast/blas.h"
#include "fast/cpu.h"
#include "fast/simd.h"
#include "fast/threads.h"

namespace tensorf::inline linked::detail {

// ---- The processor, and its limits as measured ----

namespace {

/// One core's operations a second, when it does nothing but independent multiply-adds.
double measurePeak(double seconds) {
    constexpr int kSums = 12, kSteps = 10'000;
    const auto multiplyAdd = [] {
        static volatile float opaque = 0.5f;  // so that the compiler can fold nothing
        Vec sums[kSums];
        for (Vec& sum : sums) sum = Vec{} + opaque;
        const Vec factor = Vec{} + opaque;
        for (int step = 0; step < kSteps; ++step)
#pragma GCC unroll 12
            for (Vec& sum : sums) sum = sum * factor + factor;
        Vec total{};
        for (const Vec& sum : sums) total += sum;
        for (int lane = 0; lane < kLanes; ++lane) opaque = total[lane] / kSums / 2;
    };
    return 2.0 * kSums * kLanes * kSteps / bestSeconds(onWallClock("", multiplyAdd), 1, seconds);
}

/// One core reads so many floats, from whichever cache holds them all.
Contestant reading(std::string name, Index floats) {
    constexpr Index kSums = 8;
    const Tensorf<1> values(roundUp(floats, kSums * kLanes));
    values.fill(1);
    return onWallClock(std::move(name), [values] {
        Vec sums[kSums] = {};
        const float* end = values.data() + values.size();
        for (const float* next = values.data(); next < end; next += kSums * kLanes)
#pragma GCC unroll 8
            for (Index i = 0; i < kSums; ++i) sums[i] += load(next + i * kLanes);
        const Vec total = ((sums[0] + sums[1]) + (sums[2] + sums[3])) +
                          ((sums[4] + sums[5]) + (sums[6] + sums[7]));
        store(values.data(), 0 * total);  // so that the loads are not dropped
    });
}

}  // namespace

double shareIfKnown(double share) { return cpuKernels.vectorBits == 32 * kLanes ? share : 0; }

void prepareCpu(Bench& bench, int threads) {
    constexpr const char* kAbsent = "not in this build; see docs/performance.md";
    useThreads(threads);
    std::string name = "unknown";
    std::ifstream info("/proc/cpuinfo");
    for (std::string line; std::getline(info, line);)
        if (line.starts_with("model name")) name = line.substr(line.find(':') + 2);
    bench.machine.insert(
        bench.machine.end(),
        {{"cpu", name},
         {"threads", std::to_string(threads)},
         {"vector_bits", std::to_string(cpuKernels.vectorBits)},
         {"blas", blasName()},
         {"onednn", oneDnn.version != nullptr ? oneDnn.version() : kAbsent},
         {"onnxruntime", onnxRuntime.version != nullptr ? onnxRuntime.version() : kAbsent}});
}

std::string betterBlasKernels() {
#if defined(OPENBLAS_VERSION) && defined(__x86_64__)
    const auto isAmong = [](std::initializer_list<const char*> names) {
        return std::ranges::any_of(
            names, [](auto name) { return strcasecmp(name, openblas_get_corename()) == 0; });
    };
    if (isAmong({"SkylakeX", "Cooperlake", "SapphireRapids"})) return "";
    if (cpuKernels.vectorBits == 512 && __builtin_cpu_supports("avx512vl")) return "SkylakeX";
    if (cpuKernels.vectorBits == 256 && __builtin_cpu_supports("avx2") &&
        !isAmong({"Haswell", "Zen"}))
        return "Haswell";
#endif
    return "";
}

Roofs roofsOfCore(double seconds) {
    const auto bandwidth = [&](Index bytes, Index calls) {
        return double(bytes) / bestSeconds(reading("", bytes / 4), calls, seconds);
    };
    return {measurePeak(seconds), bandwidth(24 << 10, 1000), bandwidth(kBeyondCaches, 1)};
}

// ---- The MLP, against a chain of BLAS calls, oneDNN and ONNX Runtime ----

namespace {

/// A BLAS call for each layer, then one pass for the bias and the ReLU.
struct BlasChain {
    std::vector<Layer> layers;
    Index batch;
    bool byRows;      // sgemv for each row, instead of sgemm
    bool transposed;  // the weights are stored as (inputs, outputs)
    std::vector<Tensorf<2>> weights{}, hidden{};

    CpuForward prepared() && {
        for (const Layer& layer : layers) {
            weights.push_back(transposed ? layer.weight.transpose().clone() : layer.weight);
            hidden.emplace_back(batch, layer.bias.size());
        }
        return std::move(*this);
    }

    void operator()(const float* x, float* y) const {
        for (std::size_t i = 0; i < layers.size(); ++i) {
            float* out = i + 1 == layers.size() ? y : hidden[i].data();
            const int n = int(layers[i].weight.shape(0)), k = int(layers[i].weight.shape(1));
            multiply(x, weights[i], out, n, k);
            const float* bias = layers[i].bias.data();
            const float floor = layers[i].activation == Activation::Relu ? 0 : -INFINITY;
            for (float* row = out; row < out + batch * n; row += n)
                for (int j = 0; j < n; ++j) row[j] = std::max(row[j] + bias[j], floor);
            x = out;
        }
    }

    void multiply(const float* x, const Tensorf<2>& w, float* y, int n, int k) const {
        const int rows = int(w.shape(0)), columns = int(w.shape(1));
        if (!byRows)
            return cblas_sgemm(CblasRowMajor, CblasNoTrans, transposed ? CblasNoTrans : CblasTrans,
                               int(batch), n, k, 1, x, k, w.data(), columns, 0, y, n);
        for (Index row = 0; row < batch; ++row)
            cblas_sgemv(CblasRowMajor, transposed ? CblasTrans : CblasNoTrans, rows, columns, 1,
                        w.data(), columns, x + row * k, 1, 0, y + row * n, 1);
    }
};

/// The limit on one dense row: every weight is read once, from whichever cache holds them all.
Contestant readingWeights(const Workload& workload) {
    return reading("reading the weights once", Index(workload.operationsPerRow() / 2));
}

Contestant ours(const Workload& workload, const Tensorf<2>& y, int threads) {
    const auto forward = [&workload, y, threads](Index first) {
        setThreadCount(threads);
        workload.net.forward(workload.pool.range(0, first, first + y.shape(0)), y);
    };
    forward(0);
    workload.check("tensorf", y);
    return onWallClock("tensorf, " + std::to_string(threads) + " thread",
                       [forward, rows = Rotation{y.shape(0)}]() mutable { forward(rows.next()); });
}

std::vector<Contestant> everyone(const Workload& workload, Index batch, int threads) {
    const Tensorf<2> y(batch, workload.net.outputs());
    std::vector<Contestant> contestants{ours(workload, y, threads)};
    const auto enter = [&](const std::string& name, const CpuForward& forward) {
        const float* pool = workload.pool.data();
        forward(pool, y.data());
        workload.check(name, y);
        contestants.push_back(onWallClock(name, [forward, pool, y, width = workload.net.inputs(),
                                                 rows = Rotation{batch}]() mutable {
            forward(pool + rows.next() * width, y.data());
        }));
    };
    const std::vector<Layer> layers = workload.net.layers();
    for (const bool byRows : {false, true})
        for (const bool transposed : {false, true})
            if (workload.hasOnlyRelu() && (!byRows || batch <= 8))
                enter(std::string("BLAS ") + (byRows ? "sgemv" : "sgemm") +
                          (transposed ? ", weights transposed" : ""),
                      BlasChain{layers, batch, byRows, transposed}.prepared());
    if (onnxRuntime.forward != nullptr)
        enter("ONNX Runtime", onnxRuntime.forward(layers, batch, threads));
    if (oneDnn.forwards != nullptr)
        for (const auto& [name, forward] : oneDnn.forwards(layers, batch)) enter(name, forward);
    if (contestants.size() == 1)  // no library can be a peer
        enter("tensorf, layer by layer", [&net = workload.net, batch](const float* in, float* out) {
            net.forward(Tensorf<2>::wrap(in, {batch, net.inputs()}),
                        Tensorf<2>::wrap(out, {batch, net.outputs()}), {.kernel = Kernel::Layers});
        });
    if (threads > 1)
        for (Contestant& contestant : contestants) contestant = afterPause(contestant);
    return contestants;
}

}  // namespace

void benchMlpOnCpu(Bench& bench, const std::vector<Workload>& workloads, int threads) {
    const double peak = measurePeak(bench.seconds) * threads;
    bench.machine.emplace_back("cpu_limit", std::to_string(std::lround(peak / 1e9)) + " GFLOP/s");

    const auto caseName = [](const Workload& workload, Index batch) {
        return "cpu " + workload.name + ", batch " + std::to_string(batch);
    };
    for (const Workload& workload : workloads)
        for (const Index batch : {Index{1}, Index{8}, Index{64}, Index{1024}, kPoolRows}) {
            Comparison result(caseName(workload, batch),
                              race(everyone(workload, batch, threads), bench.seconds));
            result.shareOfLimit = shareIfKnown(workload.operationsPerRow() * double(batch) /
                                               (result.ours.microseconds * 1e-6) / peak);
            bench.report(result);
            if (batch > 1) continue;
            const Tensorf<2> y(1, workload.net.outputs());
            bench.report({caseName(workload, 1) + ", cache",
                          race({ours(workload, y, 1), readingWeights(workload)}, bench.seconds)});
        }
    for (const Index batch : {Index{1}, kPoolRows}) {
        const Workload& workload = workloads.front();
        const Tensorf<2> y(batch, workload.net.outputs());
        bench.report({caseName(workload, batch) + ", 2 threads",
                      race({ours(workload, y, 2), ours(workload, y, 1)}, bench.seconds)});
    }
}

}  // namespace tensorf::inline linked::detail
