// The benchmarks: the engine beside its peers. The method is in docs/performance.md.
//
// bench.cpp is the command, and lessons.cpp its part for the ladders. What is timed is in peers/,
// which is compiled as the kernels are.
#pragma once

#include <map>

#include "commands/output.h"
#include "commands/results.h"
#include "commands/settings.h"

namespace tensorf::inline linked::detail {

// ---- Timing that can be trusted on a busy machine: contestants take turns, and medians count ----

struct Contestant {
    std::string name;
    std::function<double(Index calls)> time;  // does its work so many times; returns the seconds
};

/// A contestant timed by the clock on the wall.
template <class Work>
Contestant onWallClock(std::string name, Work work) {
    return {std::move(name), [work](Index calls) mutable {
                return secondsOf([&] {
                    for (Index call = 0; call < calls; ++call) work();
                });
            }};
}

/// Gives each contestant about `seconds`, in short turns.
std::vector<Timing> race(const std::vector<Contestant>& contestants, double seconds);

/// The same, but that would take minutes with slow calls, so those are made three times.
std::vector<Timing> raceTheQuick(const std::vector<Contestant>& all, double seconds);

/// For one call, in turns of so many. A limit is the best that is seen, not the median.
inline double bestSeconds(const Contestant& contestant, Index calls, double seconds) {
    double best = contestant.time(calls);
    for (double spent = 0, taken = 0; spent < seconds; spent += taken)
        best = std::min(best, taken = contestant.time(calls));
    return best / double(calls);
}

/// A thread pool spins for a while after its work, and would steal cores from the next turn.
Contestant afterPause(const Contestant& contestant);

struct Bench {
    double seconds;  // for each contestant in each case
    Machine machine;
    std::function<void(const Comparison&)> report;
};

// ---- What is run, and what is measured ----

template <class T, int N>
Tensor<T, N> copyTo(Place place, const Tensor<T, N>& values) {
    const Tensor<T, N> copy(values.shape(), place);
    copy.copyFrom(values);
    return copy;
}

constexpr Index kPoolRows = 10'000;

/// A network and a pool of inputs. Calls walk through the pool, so that none meets the rows, or
/// the pattern of zeros, of the call before.
struct Workload {
    std::string name;
    Mlp net;
    Tensorf<2> pool;        // (kPoolRows, inputs)
    Tensorf<2> expected{};  // (kPoolRows, outputs), layer by layer on the CPU

    double operationsPerRow() const;

    /// Whether a chain of BLAS or cuBLASLt calls can be a peer.
    bool hasOnlyRelu() const;

    /// Throws unless y is the network's result for the pool's rows, from the first and round again.
    /// The tolerance is a share of the largest output: TF32 would miss the usual one.
    void check(const std::string& contestant, const Tensorf<2>& y, float tolerance = 1e-5f) const;
};

/// The first row of each batch in turn.
struct Rotation {
    Index batch, first = 0, rows = kPoolRows;
    Index next() { return first = first + 2 * batch <= rows ? first + batch : 0; }
};

/// Values for each of many batch sizes.
struct Sweep {
    std::string name;  // of the workload that `times` is for
    std::vector<Index> batches;
    std::map<std::string, std::vector<double>> times{};  // in microseconds, for each way to run
    std::map<std::string, std::vector<double>>
        leastRatios{};                            // of any workload, for each precision
    std::multimap<double, std::string> ratios{};  // of every case, with its name
};

struct Roofs {
    double arithmetic;     // operations a second, on floats
    double cache, memory;  // bytes a second, from the first-level cache and from main memory
};

constexpr Index kBeyondCaches = 512 << 20;  // bytes

// ---- On the CPU ----

/// Adds the processor and its BLAS to bench.machine, and gives both so many threads.
void prepareCpu(Bench& bench, int threads);
Roofs roofsOfCore(double seconds);

/// In a package the kernels may have wider vectors than the benchmark, which then knows no limit of
/// theirs, and this gives 0.
double shareIfKnown(double share);

/// OpenBLAS takes a processor that it does not know for a very old one. Then this is the value of
/// OPENBLAS_CORETYPE that gives it vectors as wide as ours; otherwise it is empty.
std::string betterBlasKernels();

void benchMatmulOnCpu(Bench& bench);
void benchMlpOnCpu(Bench& bench, const std::vector<Workload>& workloads, int threads);
void benchCorrelateOnCpu(Bench& bench, int threads);
void benchBeamformOnCpu(Bench& bench, int threads);
void benchPhoto(Bench& bench, const std::string& program);

/// On either side: the model of --model, or else a random one of GPT-2's shapes.
void benchGenerate(Bench& bench, const Settings& settings, Place place);

/// A forward pass for one batch size, with everything prepared: from x to y, both contiguous.
using CpuForward = std::function<void(const float* x, float* y)>;

/// Filled in by peers/onnxruntime.cpp, and so empty in a build without ONNXRUNTIME.
struct OnnxRuntime {
    std::string (*version)();
    CpuForward (*forward)(const std::vector<Layer>& layers, Index batch, int threads);
};
inline OnnxRuntime onnxRuntime{};

using NamedForwards = std::vector<std::pair<std::string, CpuForward>>;

/// The same, by peers/onednn.cpp and ONEDNN. It has several ways to do most things.
struct OneDnn {
    std::string (*version)();
    NamedForwards (*forwards)(const std::vector<Layer>& layers, Index batch);
    std::vector<Contestant> (*products)(const Gemm<float>& product);

    /// A call that leaves xᵀ·x in `sums`. If shifted, that is (x + 128)ᵀ·x, which VNNI does
    /// directly.
    std::function<void()> (*byteProduct)(View<std::int8_t, 2> x, std::int32_t* sums, bool shifted);
};
inline OneDnn oneDnn{};

// ---- On a GPU ----

/// Filled in by peers/gpu.cu, and so empty in a build without nvcc.
struct GpuBenchmarks {
    void (*describe)(Bench& bench);  // adds the GPU to bench.machine
    Roofs (*roofs)(double seconds);

    /// Calls back to back on the null stream, by the GPU's clock. There is no graph, so a call that
    /// is shorter than its launch shows the launch's time.
    Contestant (*onStreamClock)(std::string name, const std::function<void()>& pass);

    void (*matmul)(Bench& bench);
    void (*mlp)(Bench& bench, const std::vector<Workload>& workloads);
    Sweep (*sweep)(Bench& bench, const std::vector<Workload>& workloads);
    void (*correlate)(Bench& bench);
    void (*beamform)(Bench& bench);
};
inline GpuBenchmarks gpuBenchmarks{};

inline const GpuBenchmarks& gpuBench() {
    if (gpuBenchmarks.describe == nullptr) fail("bench: this build cannot time a GPU");
    return gpuBenchmarks;
}

}  // namespace tensorf::inline linked::detail
