// Enters the GPU's tuned kernels in the tables, and has those that are too small for a file.
#include <cuda_fp16.h>

#include "fast/gpu_kernels.cuh"
#include "fast/mlp/activations.cuh"
#include "fast/scratch.cuh"
#include "fast/stream.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

// ---- The layers that are not linear: a warp takes a row, as in kernels.cu's softmax ----

template <class T>
__global__ void rowLayerKernel(LayerView layer, View<T, 2> x, View<T, 2> y) {
    awaitEarlierKernel();
    for (Index row = firstItem() / kWarpSize; row < x.shape[0]; row += itemStep() / kWarpSize) {
        const auto value = [&](Index i) {  // a softmax would take F16's overflow for a zero
            return sizeof(T) == 2 ? overflowMarked(float(x(row, i))) : float(x(row, i));
        };
        rowLayerAt(layer, WholeWarp(), value, rowOf(y, row));
    }
}

/// `InKernel` is what the GPU calls a T.
template <class InKernel, class T>
void launchRows(const LayerView& layer, View<T, 2> x, View<T, 2> y, Stream stream) {
    Grid grid = threadPerItem(x.shape[0] * kWarpSize, stream);
    grid.startsEarly = compiledFor() >= 90;
    CHECKED(
        launch(rowLayerKernel<InKernel>, grid, layer, seenAs<InKernel>(x), seenAs<InKernel>(y)));
}

// ---- A bias and an activation, where four neighbouring floats can be moved at once ----

__global__ void biasAndActivateKernel(const float4* x, const float4* bias, float4* y,
                                      unsigned width, unsigned count, Activation activation) {
    for (auto item = unsigned(firstItem()); item < count; item += unsigned(itemStep())) {
        const float4 a = x[item], b = bias != nullptr ? bias[item % width] : float4{};
        const float4 sum{a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
        y[item] = activated(activation, activation.strict ? overflowMarked(sum) : sum);
    }
}

bool biasAndActivate(Matrix x, Vector bias, Matrix y, Activation activation, Stream stream) {
    const Index width = x.shape[1], count = x.shape[0] * width / 4;
    const auto quads = [](float* first) {
        return reinterpret_cast<std::uintptr_t>(first) % 16 == 0 ? reinterpret_cast<float4*>(first)
                                                                 : nullptr;
    };
    const std::array<Index, 2> contiguous{width, 1};
    const bool hasBias = bias.shape[0] > 0;
    if (width % 4 != 0 || count > INT_MAX || x.stride != contiguous || y.stride != contiguous ||
        !quads(x.data) || !quads(y.data) || (hasBias && (bias.stride[0] != 1 || !quads(bias.data))))
        return false;
    CHECKED(launch(biasAndActivateKernel, threadPerItem(count, stream), quads(x.data),
                   hasBias ? quads(bias.data) : nullptr, quads(y.data), unsigned(width / 4),
                   unsigned(count), activation));
    return true;
}

// ---- Exact correlations ----

template <class Action>
__device__ void eachSum(const View<Ci64, 3>& sums, const Action& action) {
    const Index inputs = sums.shape[1];
    for (Index item = firstItem(); item < sums.shape[0] * inputs * inputs; item += itemStep()) {
        const Index channel = item / inputs / inputs, i = item / inputs % inputs, j = item % inputs;
        if (i >= j) action(channel, i, j, sums(channel, i, j));
    }
}

__global__ void overflowKernel(View<Ci64, 3> sums, int* found) {
    eachSum(sums, [&](Index, Index, Index, Ci64 sum) {
        if (sum.re == kOverflowed || sum.im == kOverflowed) atomicOr(found, 1);
    });
}

__global__ void putKernel(View<Ci64, 3> sums, Results c) {
    eachSum(sums, [&](Index channel, Index i, Index j, Ci64 sum) { c.put(channel, i, j, sum); });
}

Grid threadPerSum(const View<Ci64, 3>& sums, Stream stream) {
    return threadPerItem(sums.shape[0] * sums.shape[1] * sums.shape[2], stream);
}

bool anyOverflowed(View<Ci64, 3> sums, Stream stream) {
    int found = 0;
    const Scratch flag(sizeof found, stream);
    gpuMemory().setBytes(flag.data(), 0, sizeof found, stream);
    CHECKED(
        launch(overflowKernel, threadPerSum(sums, stream), sums, static_cast<int*>(flag.data())));
    gpuMemory().copy(&found, flag.data(), sizeof found, stream);
    gpuMemory().wait(stream);
    return found != 0;
}

void putSums(View<Ci64, 3> sums, const Results& c, Stream stream) {
    CHECKED(launch(putKernel, threadPerSum(sums, stream), sums, c));
}

std::shared_ptr<CUstream_st> sharedStream() {
    const auto owner = std::make_shared<OwnedStream>(newStream());
    // After an exception, queued copies may still be using buffers that are about to be freed.
    return {owner->handle,
            [owner](Stream stream) { CHECKED_CLEANUP(cudaStreamSynchronize(stream)); }};
}

bool isT4() {
    cudaDeviceProp properties{};
    CHECKED(cudaGetDeviceProperties(&properties, gpuMemory().currentDevice()));
    return std::string_view(properties.name).ends_with(" T4");
}

}  // namespace

GpuFacts::GpuFacts()
    : gpu(10 * attributeOfGpu(cudaDevAttrComputeCapabilityMajor) +
          attributeOfGpu(cudaDevAttrComputeCapabilityMinor)),
      processors(attributeOfGpu(cudaDevAttrMultiProcessorCount)),
      sharedRoom(attributeOfGpu(cudaDevAttrMaxSharedMemoryPerBlockOptin)) {
    cudaFuncAttributes compiled{};
    CHECKED(cudaFuncGetAttributes(&compiled, biasAndActivateKernel));
    compiledFor = compiled.ptxVersion;
    fastTensorCores = gpu == 80 || (gpu >= 90 && gpu < 120) || (gpu == 75 && isT4());
    // Code for a T4 or a GeForce keeps to their room on a Hopper too, and so is tested as they run
    // it.
    if (gpu >= 90 && compiledFor < 90)
        sharedRoom = std::min(sharedRoom, (compiledFor < 80 ? 64 : 99) << 10);
}

void rowLayer(const LayerView& layer, Matrix x, Matrix y, Stream stream) {
    launchRows<float>(layer, x, y, stream);
}

void rowLayer(const LayerView& layer, View<F16, 2> x, View<F16, 2> y, Stream stream) {
    launchRows<__half>(layer, x, y, stream);
}

bool addTunedKernels() {
    moreEntries = {kEmulated, compiledFor,   sharedStream, captured,
                   products,  anyOverflowed, putSums,      fusedBy};
    tunedGpuCopy = copyStrided;
    table(true).plain.rowLayer = [](const LayerView& layer, Matrix x, Matrix y, Stream stream) {
        return rowLayer(layer, x, y, stream), true;
    };
    Entries& tuned = table(true).tuned;
    tuned.network = prepareFused, tuned.correlate = tunedCorrelate, tuned.beamform = tunedBeamform;
    tuned.biasAndActivate = biasAndActivate;
    if constexpr (!kEmulated)
        tuned.affine = [](const LayerView& layer, Matrix x, Matrix y,
                          const MatmulOptions& options) {
            // cuBLASLt's epilogue would hide an overflow, so a strict activation is a pass of its
            // own.
            const Activation last = layer.activation, fused = last.strict ? Activation() : last;
            const Products<float> all{x, transposed(layer.weight), y, layer.bias, fused};
            return fusedAffine(all, options) &&
                   (!last.strict || tryTable(true, &Entries::biasAndActivate, y, Vector{}, y, last,
                                             options.stream));
        };
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu
