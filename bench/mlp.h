// What the MLP benchmarks share: networks, inputs and peers.
#pragma once

#include <map>

#include "bench/bench.h"
#include "models/mlp.h"

namespace tensorf::inline linked::detail {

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

/// A network on digits (if there are any) and on noise, and two other networks if asked.
std::vector<Workload> mlpWorkloads(const Mlp& net, const Tensorf<2>& digits, bool withOthers);

void benchMlpOnCpu(Bench& bench, const std::vector<Workload>& workloads, int threads);
void benchMlpOnGpu(Bench& bench, const std::vector<Workload>& workloads);

/// Values for each of many batch sizes.
struct Sweep {
    std::string name;  // of the workload that `times` is for
    std::vector<Index> batches;
    std::map<std::string, std::vector<double>> times{};  // in microseconds, for each way to run
    std::map<std::string, std::vector<double>>
        leastRatios{};  // of any workload, for each precision
};

Sweep sweepMlp(Bench& bench, const std::vector<Workload>& workloads);

/// A forward pass for one batch size, with everything prepared: from x to y, both contiguous.
using CpuForward = std::function<void(const float* x, float* y)>;

/// ONNX Runtime's version, and its forward pass; both empty in a build without it.
std::string onnxRuntimeVersion();
CpuForward onnxRuntimeForward(const std::vector<Layer>& layers, Index batch, int threads);

}  // namespace tensorf::inline linked::detail
