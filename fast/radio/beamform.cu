// The beamformer on the tensor cores of any GPU from sm_75 on, or for wide samples from sm_80 on.
// Read beam_weights.cuh and beam_warp.cuh first.
//
// For each channel it is a product of samples (times, inputs) and weights (inputs, beams). A block
// takes some times and a panel of beams, and walks through the inputs, while the next chunk of both
// is on its way to shared memory.
#include "fast/gpu_kernels.cuh"
#include "fast/radio/beam_warp.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

// ---- In floats: for the beams that must be done again, and where tensor cores gain nothing ----

constexpr int kDotThreads = 256, kDotTimes = 4, kDotInputs = 2;

/// One beam at a few times. The warp's lanes share out the inputs.
template <class T>
__device__ void dotProducts(const Weights& w, const Samples<T>& x, const Results& y, Index channel,
                            Index beam, Index time) {
    Complex<float> sums[kDotTimes] = {};
#pragma unroll 1
    for (Index first = laneOfThread(); first < x.shape[2]; first += Index{kDotInputs} * kWarpSize) {
        // All are on their way before the first is needed.
        Complex<float> z[kDotInputs][kDotTimes] = {};
#pragma unroll
        for (int j = 0; j < kDotInputs; ++j)
#pragma unroll
            for (int i = 0; i < kDotTimes; ++i)
                if (const Index input = first + Index{j} * kWarpSize; input < x.shape[2])
                    z[j][i] = asFloats(x(min(time + i, x.shape[0] - 1), channel, input));
#pragma unroll
        for (int j = 0; j < kDotInputs; ++j) {
            const Index input = first + Index{j} * kWarpSize;
            const auto [re, im] = input < x.shape[2] ? w(beam, channel, input) : Complex<float>{};
#pragma unroll
            for (int i = 0; i < kDotTimes; ++i) {
                sums[i].re = fmaf(re, z[j][i].re, fmaf(-im, z[j][i].im, sums[i].re));
                sums[i].im = fmaf(re, z[j][i].im, fmaf(im, z[j][i].re, sums[i].im));
            }
        }
    }
    Complex<float> own{};
#pragma unroll
    for (int i = 0; i < kDotTimes; ++i) {
        const Complex<float> total{WholeWarp::total(sums[i].re), WholeWarp::total(sums[i].im)};
        if (laneOfThread() == i) own = total;
    }
    if (laneOfThread() < kDotTimes && time + laneOfThread() < x.shape[0])
        y.put(channel, beam, time + laneOfThread(), own);
}

/// All beams, or those that `only` marks. Each channel has the same number of blocks.
template <class T>
__global__ void __launch_bounds__(kDotThreads)
    dotKernel(Weights w, Samples<T> x, Results y, View<int, 2> only) {
    constexpr int kInBlock = kDotThreads / kWarpSize * kDotTimes;
    const auto channels = unsigned(x.shape[1]), channel = blockIdx.x % channels;
    for (Index first = 0; first < w.beams; first += kWarpSize) {
        const Index mine = first + laneOfThread();
        const unsigned wanted = __ballot_sync(
            kAllLanes, mine < w.beams && (only.data == nullptr || only(channel, mine) != 0));
        for (Index time =
                 Index{blockIdx.x / channels} * kInBlock + threadIdx.x / kWarpSize * kDotTimes;
             wanted != 0 && time < x.shape[0]; time += Index{gridDim.x / channels} * kInBlock)
            for (unsigned left = wanted; left != 0; left &= left - 1)
                dotProducts(w, x, y, channel, first + __ffs(int(left)) - 1, time);
    }
}

template <class T>
void inFloats(const Weights& w, const Samples<T>& x, const Results& y, View<int, 2> only,
              Stream stream) {
    // With `only`, most blocks look and leave, so there are few.
    const Index slices = std::min(ceilDiv(only.data != nullptr ? 512 : 1 << 16, x.shape[1]),
                                  ceilDiv(x.shape[0], kDotThreads / kWarpSize * kDotTimes));
    CHECKED(launchLarge(dotKernel<T>, x.shape[1] * slices, kDotThreads, 0, stream, w, x, y, only));
}

// ---- On the tensor cores ----

// Small blocks, three to a multiprocessor on Hopper: one's barrier or stores hide behind the
// others.
constexpr int kWarps = 4, kThreads = kWarps * kWarpSize, kMostInPanel = 16;

/// Of mma's tiles of 16 times, for a warp. Split samples leave registers for one.
template <class T>
constexpr int kTimeTiles = kInHalves<T> ? 2 : 1;

/// Adds one product of a chunk. An mma waits for the one before it, so the sums take turns.
template <class T, int kPanel>
__device__ void multiply(BeamSums<kPanel> (&sums)[kTimeTiles<T>],
                         const BeamOperand<T> (&a)[kTimeTiles<T>], int product, Line* weights) {
    constexpr int kEights = kPanel / 8, kCount = kTimeTiles<T> * kEights;
    unsigned b[kParts][kEights][2][2][2];
#pragma unroll
    for (int i = 0; i < 2 * kParts * kEights; ++i)
        loadTwoSteps(b[i / 2 / kEights][i / 2 % kEights][i % 2],
                     weights + product * kParts * kPanel + i / 2 * 8, i % 2);
    float ofChunk[kCount][4] = {};
    eachPart<T>([&](int samplePart, int weightPart) {
#pragma unroll
        for (int i = 0; i < 4 * kCount; ++i) {
            const int step = i / kCount, sum = i % kCount;
            (kInHalves<T> ? mmaF16 : mmaTf32)(ofChunk[sum],
                                              a[sum / kEights].parts[samplePart][step],
                                              b[weightPart][sum % kEights][step / 2][step % 2]);
        }
    });
#pragma unroll
    for (int i = 0; i < 4 * kCount; ++i)
        sums[i / 4 / kEights].add(product, i % (4 * kEights), ofChunk[i / 4][i % 4]);
}

/// Shared memory is two stages of │ a chunk of weights │ each warp's samples │
template <class T, int kPanel>
struct BeamStage {
    Line weights[kProducts * kParts * kPanel];
    SampleChunk<T, 16 * kTimeTiles<T>> samples[kWarps];
};

template <class T, int kPanel>
__global__ void __launch_bounds__(kThreads, 3)
    beamformKernel(const __grid_constant__ BeamPlan<T> plan) {
    extern __shared__ __align__(128) uint4 memory[];
    auto* stages = reinterpret_cast<BeamStage<T, kPanel>*>(memory);
    constexpr int kTiles = kTimeTiles<T>, kLines = kProducts * kParts * kPanel;
    const int warp = warpOfThread();
    const BeamTile block(plan, blockIdx.x, kWarps * 16 * kTiles);
    const Index time = block.time + Index{warp} * 16 * kTiles;
    const uint2 leads = leadsOf(plan.x, block.channel, time);
    const bool plain = SampleChunk<T, 16 * kTiles>::isPlain(plan.x, block.channel, time);
    const T* first = &plan.x(time, block.channel, 0);

    BeamSums<kPanel> sums[kTiles];
#pragma unroll 1
    for (int chunk = -1; chunk < plan.w.chunks(); ++chunk) {
        awaitCopies<0>();
        __syncthreads();  // this chunk has arrived, and everyone is done with the last one
        if (const Index next = chunk + 1; next < plan.w.chunks()) {
            auto& samples = stages[next % 2].samples[warp];
            plain ? samples.fetchPlain(first + next * kBeamChunk<T>, plan.x.stride[0])
                  : samples.fetch(plan, block.channel, time, next * kBeamChunk<T>);
            copyTogether(stages[next % 2].weights, block.weights + next * kLines, kLines * 8);
            commitCopies();
        }
        if (chunk < 0) continue;
        BeamStage<T, kPanel>& stage = stages[chunk % 2];
        const Planes<T> upper(stage.samples[warp], 0, leads),
            lower(stage.samples[warp], 16 * (kTiles - 1), leads);
#pragma unroll
        for (int product = 0; product < kProducts; ++product) {
            BeamOperand<T> a[kTiles];
#pragma unroll
            for (int tile = 0; tile < kTiles; ++tile)
                a[tile] = (tile == 0 ? upper : lower).operand(product);
            multiply<T>(sums, a, product, stage.weights);
        }
    }
#pragma unroll
    for (int tile = 0; tile < kTiles; ++tile)
        sums[tile].store(plan, block.channel, time + Index{16} * tile, block.beam);
}

template <class T, int kPanel>
void beamformAs(const BeamPlan<T>& plan, Stream stream) {
    CHECKED(launchLarge(beamformKernel<T, kPanel>, tilesOf(plan, kWarps * 16 * kTimeTiles<T>),
                        kThreads, 2 * sizeof(BeamStage<T, kPanel>), stream, plan));
}

/// An output that is added to cannot be made twice. So a channel is left to the floats from the
/// start if a sample is so near a float's bottom that its low part loses bits.
__global__ void findTinyKernel(Samples<Complex<float>> x, View<int, 2> again) {
    const auto [times, channels, inputs] = x.shape;
    const auto isTiny = [](float part) { return part != 0 && fabsf(part) < 0x1p-113f; };
    for (Index line = firstItem() / kWarpSize; line < times * channels;
         line += itemStep() / kWarpSize) {
        const Index time = line / channels, channel = line % channels;
        bool tiny = false;
#pragma unroll 4
        for (Index input = laneOfThread(); input < inputs; input += kWarpSize)
            tiny |= isTiny(x(time, channel, input).re) || isTiny(x(time, channel, input).im);
        if (__any_sync(kAllLanes, tiny) != 0)
            for (Index beam = laneOfThread(); beam < again.shape[1]; beam += kWarpSize)
                atomicOr(&again(channel, beam), 1);
    }
}

template <class T>
const T* endOf(const Samples<T>& x) {
    const T* end = x.data + 1;
    for (int axis = 0; axis < 3; ++axis)
        end += std::max<Index>((x.shape[axis] - 1) * x.stride[axis], 0);
    return end;
}

template <class T>
void onTensorCores(const Weights& w, const Samples<T>& x, const Results& y, int panel,
                   Stream stream) {
    const auto [times, channels, inputs] = x.shape;
    const Index beams = roundUp(w.beams, panel), chunks = ceilDiv(inputs, kBeamChunk<T>);
    const Index inChunk = Index{kProducts} * kParts * panel, panels = channels * beams / panel;
    const Index lines = panels * chunks * inChunk, count = channels * beams;
    const Scratch memory(lines * sizeof(Line) + count * (sizeof(BeamScale) + sizeof(int)), stream);
    auto* first = static_cast<Line*>(memory.data());
    auto* scales = reinterpret_cast<BeamScale*>(first + lines);
    const SplitWeights split{
        {first, {panels, chunks, inChunk}, {chunks * inChunk, inChunk, 1}},
        {scales, {channels, beams}, {beams, 1}},
        {reinterpret_cast<int*>(scales + count), {channels, beams}, {beams, 1}},
        int(w.beams)};
    CHECKED(launchLarge(splitKernel<kBeamChunk<T> / kWarpSize>, count / 8, 8 * kWarpSize, 0, stream,
                        w, inputs, split, y.beta != 0));
    if constexpr (std::is_same_v<T, Complex<float>>)
        if (y.beta != 0)
            CHECKED(launch(findTinyKernel, threadPerItem(times * channels * kWarpSize, stream), x,
                           split.again));

    const BeamPlan<T> plan{x, endOf(x), split, Output(y)};
    if (panel == 8) beamformAs<T, 8>(plan, stream);
    if (panel == kMostInPanel) beamformAs<T, kMostInPanel>(plan, stream);
    if constexpr (!kEmulated)
        if (panel > kMostInPanel) beamformOnWarpgroups(plan, stream);
    inFloats(w, x, y, split.again, stream);
}

template <class T>
bool beamformAny(const Weights& w, const Samples<T>& x, const Results& y, Stream stream) {
    const auto [times, channels, inputs] = x.shape;
    if (inputs == 0 || w.beams > INT_MAX / 2 || alignmentOf(x.data) < sizeof(T)) return false;
    if (compiledFor() < (kInHalves<T> ? 75 : 80) || (!kInHalves<T> && w.beams == 1)) {
        if (inputs < kWarpSize / 2) return false;  // most lanes would idle
        return inFloats(w, x, y, {}, stream), true;
    }

    if (const Index rest = w.beams % 64; w.beams > 64 && rest > 0 && rest <= kMostInPanel) {
        // These would cost Hopper's kernel a whole panel more.
        Weights first = w, last = w;
        Results after = y;
        first.beams -= rest, last.beams = rest;
        skip(last.floats, 0, first.beams), skip(last.integers, 0, first.beams),
            skip(after.floats, 1, first.beams);
        return beamformAny(first, x, y, stream) && beamformAny(last, x, after, stream);
    }
    int panel = w.beams <= 8 ? 8 : kMostInPanel;
    if constexpr (!kEmulated)
        if (w.beams > 2 * kMostInPanel && hasWarpgroups()) panel = panelOnWarpgroups<T>(w.beams);
    // So many channels at a time that their split weights fit 256 MiB.
    const Index lines =
        roundUp(w.beams, panel) * ceilDiv(inputs, kBeamChunk<T>) * kProducts * kParts;
    const Index most = std::max<Index>(1, (256 << 20) / (lines * Index{sizeof(Line)}));
    for (Index first = 0; first < channels; first += most) {
        const Samples<T> part{
            &x(0, first, 0), {times, std::min(most, channels - first), inputs}, x.stride};
        onTensorCores(from(first, w), part, from(first, y), panel, stream);
    }
    return true;
}

}  // namespace

bool tunedBeamform(const Weights& w, const AnySamples& samples, const Results& y, Stream stream) {
    return std::visit([&](const auto& x) { return beamformAny(w, x, y, stream); }, samples);
}

}  // namespace tensorf::inline linked::detail::gpu
