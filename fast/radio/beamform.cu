// The beamformer on the tensor cores of any GPU from sm_80 on, as accurate as floats.
//
// For each channel it is a product of samples (times, inputs) and weights (inputs, beams). A block
// takes some times and some beams, and walks through the inputs, while later stages of both are on
// their way to shared memory. Samples become F16 in registers.
#include <cuda_fp16.h>

#include "fast/gpu_kernels.cuh"
#include "fast/radio/lines.cuh"
#include "fast/radio/output.cuh"
#include "fast/radio/repack.cuh"

namespace tensorf::inline linked::detail::gpu {

// ---- The weights ----
//
// A beamformer's weights, made ready for the tensor cores.
//
// Their F16 holds a sample of 8 bits exactly, but only 11 bits of a weight. So a weight becomes
// two: a high part, and a low one for what that leaves. F16's range is narrow too, so first the
// weights of each beam and channel are scaled by a power of two, to bring the largest near its top.

constexpr int kChunk = 32;       // positions along a line: four pieces, and two of mma's steps
constexpr int kBeamsInTile = 8;  // mma's n

/// Eight beams for one chunk, as a warp reads them: lane l has beam l / 4 at the positions of
/// piece l % 4. A sum may take its terms in any order, so k need not be in the order of the manual.
struct WeightTile {
    enum Part { HighRe, HighIm, LowRe, LowIm, Parts };
    uint4 parts[Parts][kWarpSize];
};

struct SplitWeights {
    View<WeightTile, 3> tiles;  // (channels, chunks, tiles of beams), with zeros as padding
    View<float, 2> scales;      // (channels, beams): what undoes the scaling, or kTooWide
};

/// The beam has weights that two F16s cannot hold to a float's precision, so they are left out.
constexpr float kTooWide = 0;

__device__ inline float sizeOf(Complex<float> w) {
    return isnan(w.re + w.im) ? INFINITY : fmaxf(fabsf(w.re), fabsf(w.im));
}

/// The power of two that the weights are divided by. The warp's lanes share the looking.
__device__ inline float scaleOf(const Weights& w, Index beam, Index channel, Index inputs) {
    float largest = 0, smallest = INFINITY;
    for (Index input = laneOfThread(); input < inputs; input += kWarpSize) {
        const float size = sizeOf(w(beam, channel, input));
        largest = fmaxf(largest, size), smallest = size == 0 ? smallest : fminf(smallest, size);
    }
    largest = acrossWarp(largest, [](float a, float b) { return fmaxf(a, b); });
    smallest = acrossWarp(smallest, [](float a, float b) { return fminf(a, b); });
    if (largest == 0) return 1;
    // From 2¹⁴ down to 2⁻³, a low part's last place, 2⁻²⁴, is still fine enough.
    if (largest < 0x1p-100f || largest > 0x1p100f || smallest < largest * 0x1p-17f) return kTooWide;
    return __uint_as_float(__float_as_uint(largest) & 0x7f800000) * 0x1p-14f;
}

/// A warp for each channel and beam, those of the padding too.
static __global__ void splitKernel(Weights w, Samples<Ci8> x, SplitWeights split) {
    const Index beams = split.tiles.shape[2] * kBeamsInTile, item = firstItem() / kWarpSize;
    const Index channel = item / beams, beam = item % beams, inputs = x.shape[2];
    const float scale = beam < w.beams ? scaleOf(w, beam, channel, inputs) : kTooWide;
    if (beam < w.beams && laneOfThread() == 0) split.scales(channel, beam) = scale;

    // A lane takes two positions, and so one word of each part.
    const int lead = leadOf(&x(0, channel, 0));
    const float factor = scale == kTooWide ? 0 : 1 / scale;
    const auto at = [&](Index input) {
        if (factor == 0 || input < 0 || input >= inputs) return float2{0, 0};
        const Complex<float> weight = w(beam, channel, input);
        return float2{weight.re * factor, weight.im * factor};
    };
#pragma unroll 4
    for (Index pair = laneOfThread(); pair < split.tiles.shape[1] * kChunk / 2; pair += kWarpSize) {
        const float2 first = at(2 * pair - lead), second = at(2 * pair + 1 - lead);
        WeightTile& tile = split.tiles(channel, 2 * pair / kChunk, beam / kBeamsInTile);
        const auto put = [&](int high, int low, float a, float b) {
            const int word = int(beam % kBeamsInTile * kChunk / 2 + pair % (kChunk / 2));
            const __half2 rounded = __floats2half2_rn(a, b);
            reinterpret_cast<__half2*>(tile.parts[high])[word] = rounded;
            reinterpret_cast<__half2*>(tile.parts[low])[word] =
                __floats2half2_rn(a - __low2float(rounded), b - __high2float(rounded));
        };
        put(WeightTile::HighRe, WeightTile::LowRe, first.x, second.x);
        put(WeightTile::HighIm, WeightTile::LowIm, first.y, second.y);
    }
}

// ---- In floats ----
//
// The beamformer in plain float arithmetic, a tile at a time: for samples of more than 8 bits, and
// for the beams whose weights are too wide for the tensor cores.

/// A thread takes one time of a block's 128, and all of its 16 beams.
constexpr int kFloatTimes = 128, kFloatBeams = 16, kFloatInputs = 32;

template <class T>
__device__ float2 asFloats(T z) {
    return float2{float(z.re), float(z.im)};
}
__device__ inline float2 asFloats(Ci4 z) { return float2{float(z.re()), float(z.im())}; }

__device__ inline void addProduct(Complex<float>& sum, float2 w, float2 z) {
    sum.re = fmaf(w.x, z.x, fmaf(-w.y, z.y, sum.re));
    sum.im = fmaf(w.x, z.y, fmaf(w.y, z.x, sum.im));
}

/// Of some inputs. A float4 is two of them, so that one read of shared memory feeds more sums.
struct FloatTile {
    float4 samples[kFloatTimes][kFloatInputs / 2 + 1], weights[kFloatBeams][kFloatInputs / 2];

    template <class T>
    __device__ void fill(const Weights& w, const Samples<T>& x, Index channel, Index firstBeam,
                         Index firstTime, Index firstInput) {
        constexpr int kWarps = kFloatTimes / kWarpSize;
        const int lane = laneOfThread(), warp = int(threadIdx.x) / kWarpSize;
        const Index input = firstInput + lane;
        const int times =
            input < x.shape[2] ? int(min(x.shape[0] - firstTime, Index{kFloatTimes})) : 0;
        const T* from = &x(firstTime + warp, channel, input);
#pragma unroll 16
        for (int row = warp; row < kFloatTimes; row += kWarps, from += kWarps * x.stride[0])
            reinterpret_cast<float2*>(samples[row])[lane] = asFloats(row < times ? *from : T{});
        for (int row = warp; row < kFloatBeams; row += kWarps) {
            const bool inside = input < x.shape[2] && firstBeam + row < w.beams;
            reinterpret_cast<float2*>(weights[row])[lane] =
                asFloats(inside ? w(firstBeam + row, channel, input) : Complex<float>{});
        }
    }

    __device__ void addTo(Complex<float> (&sums)[kFloatBeams], unsigned wanted) const {
        float4 z[kFloatInputs / 2];
#pragma unroll
        for (int i = 0; i < kFloatInputs / 2; ++i) z[i] = samples[threadIdx.x][i];
#pragma unroll
        for (int beam = 0; beam < kFloatBeams; ++beam) {
            if ((wanted >> beam & 1) == 0) continue;
            Complex<float> even{}, odd{};  // short sums lose less
#pragma unroll
            for (int i = 0; i < kFloatInputs / 2; ++i) {
                const float4 w = weights[beam][i];
                addProduct(even, {w.x, w.y}, {z[i].x, z[i].y}),
                    addProduct(odd, {w.z, w.w}, {z[i].z, z[i].w});
            }
            sums[beam].re += even.re + odd.re, sums[beam].im += even.im + odd.im;
        }
    }
};

/// With `scales`, only the beams that are kTooWide. `slices` blocks share the times of a tile.
template <class T>
__global__ void __launch_bounds__(kFloatTimes, 4)
    floatBeamsKernel(Weights w, Samples<T> x, Results y, View<float, 2> scales, Index slices) {
    const Index tiles = ceilDiv(w.beams, kFloatBeams), channel = blockIdx.x / tiles / slices;
    const Index firstBeam = blockIdx.x % tiles * kFloatBeams, mine = firstBeam + laneOfThread();
    const bool exists = laneOfThread() < kFloatBeams && mine < w.beams;
    const unsigned wanted = __ballot_sync(
        kAllLanes, exists && (scales.data == nullptr || scales(channel, mine) == kTooWide));
    if (wanted == 0) return;
    __shared__ FloatTile tile;
    for (Index first = blockIdx.x / tiles % slices * kFloatTimes; first < x.shape[0];
         first += slices * kFloatTimes) {
        Complex<float> sums[kFloatBeams] = {};
        for (Index input = 0; input < x.shape[2]; input += kFloatInputs) {
            tile.fill(w, x, channel, firstBeam, first, input);
            __syncthreads();
            tile.addTo(sums, wanted);
            __syncthreads();
        }
#pragma unroll
        for (int beam = 0; beam < kFloatBeams; ++beam)
            if ((wanted >> beam & 1) != 0 && first + threadIdx.x < x.shape[0])
                y.put(channel, firstBeam + beam, first + threadIdx.x, sums[beam]);
    }
}

template <class T>
void floatBeams(const Weights& w, const Samples<T>& x, const Results& y, View<float, 2> scales,
                Stream stream) {
    // With scales, most blocks only look and leave, so there are few.
    const Index tiles = x.shape[1] * ceilDiv(w.beams, kFloatBeams),
                blocks = scales.data ? 512 : 1 << 16;
    const Index slices = std::min(ceilDiv(blocks, tiles), ceilDiv(x.shape[0], kFloatTimes));
    CHECKED(launchLarge(floatBeamsKernel<T>, tiles * slices, kFloatTimes, 0, stream, w, x, y,
                        scales, slices));
}

// ---- The kernel ----

namespace {

// A warp takes two of mma's tiles of 16 times, and all the block's beams.
constexpr int kWarps = 4, kThreads = kWarps * kWarpSize;
constexpr int kTimeTiles = 2, kTimesInWarp = 16 * kTimeTiles, kTimes = kWarps * kTimesInWarp;

struct Shape {
    int beamTiles, chunks, stages;  // for a block, in a stage, and in shared memory
};

// A few beams are bound by reading the samples, and many by the tensor cores. Small blocks, three
// to a multiprocessor, were the fastest for all: one's barrier or stores hide behind the others.
struct Few {
    static constexpr Shape kShape{.beamTiles = 1, .chunks = 2, .stages = 3};
};
struct Some {
    static constexpr Shape kShape{.beamTiles = 2, .chunks = 2, .stages = 3};
};
struct Many {
    static constexpr Shape kShape{.beamTiles = 4, .chunks = 1, .stages = 4};
};

template <class Cut>
struct BeamStage {
    static constexpr int kChunks = Cut::kShape.chunks, kTiles = Cut::kShape.beamTiles;
    uint4 samples[kChunks][kTimes][4];
    WeightTile weights[kChunks][kTiles];

    /// Odd chunks swap their times in pairs, or they would share banks with the even ones.
    __device__ uint4* at(unsigned chunk, unsigned time, unsigned piece) {
        return &samples[chunk][time ^ chunk % 2][piece];
    }
};

/// 16 times of a chunk, as the left operand of two mma steps.
struct Planes {
    unsigned re[2][4], im[2][4];

    Planes() = default;

    /// From 1,024 on, F16 counts in ones. So with 0x64 above it, a byte b is the F16 1,024 + b.
    __device__ Planes(uint4 upper, uint4 lower) {
        const unsigned words[2][4] = {{upper.x, lower.x, upper.y, lower.y},
                                      {upper.z, lower.z, upper.w, lower.w}};
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            const unsigned plus128 = words[i / 4][i % 4] ^ 0x80808080, zero = 0x64806480;
            const unsigned real = __byte_perm(plus128, zero, 0x5250),
                           imaginary = __byte_perm(plus128, zero, 0x5351);
            re[i / 4][i % 4] = subtractHalves(real, zero);
            im[i / 4][i % 4] = subtractHalves(imaginary, zero);
        }
    }
};

/// 16 times of 8 beams.
struct Sums {
    float re[4] = {}, im[4] = {};

    __device__ void add(const Planes& x, uint4 wRe, uint4 wIm) {
        const unsigned real[2][2] = {{wRe.x, wRe.y}, {wRe.z, wRe.w}},
                       imaginary[2][2] = {{wIm.x, wIm.y}, {wIm.z, wIm.w}};
#pragma unroll
        for (int step = 0; step < 2; ++step) {
            const unsigned negated[2] = {imaginary[step][0] ^ 0x80008000,
                                         imaginary[step][1] ^ 0x80008000};
            mmaF16(re, x.re[step], real[step]), mmaF16(im, x.re[step], imaginary[step]);
            mmaF16(re, x.im[step], negated), mmaF16(im, x.im[step], real[step]);
        }
    }

    /// Tensor cores round towards zero, which adds up. So they sum one chunk, small parts first.
    __device__ void addChunk(const Planes& x, const uint4 (&w)[WeightTile::Parts]) {
        Sums chunk;
        chunk.add(x, w[WeightTile::LowRe], w[WeightTile::LowIm]);
        chunk.add(x, w[WeightTile::HighRe], w[WeightTile::HighIm]);
#pragma unroll
        for (int i = 0; i < 4; ++i) re[i] += chunk.re[i], im[i] += chunk.im[i];
    }
};

/// Where a block, or a warp, starts.
struct Corner {
    Index channel, time, tile;
};

/// Brings a block's samples and weights, a stage at a time.
template <class Cut>
class Feeder {
public:
    __device__ Feeder(const Samples<Ci8>& x, const SplitWeights& w, Corner block)
        : pieces_(x, block.channel, piece() * kInPiece<Ci8>, block.time + row()),
          times_(int(min(x.shape[0] - block.time, Index{INT_MAX}) - row())),
          weights_(&w.tiles(block.channel, 0, block.tile)),
          step_(w.tiles.stride[1]),
          stages_(int(w.tiles.shape[1] / kChunks)) {}

    __device__ void fetchNext(BeamStage<Cut>& stage) {
        if (stages_-- > 0) {
            pieces_.template fetch<kTimes / kEvery>(times_, [&](int i) {
                return stage.at(piece() / 4, row(), piece() % 4) + i * kEvery * 4;
            });
            pieces_.advanceInLine(kChunks * kChunk);
#pragma unroll
            for (int chunk = 0; chunk < kChunks; ++chunk, weights_ += step_)
                fetchWeights(stage.weights[chunk]);
        }
        commitCopies();
    }

private:
    static constexpr int kChunks = BeamStage<Cut>::kChunks;
    static constexpr unsigned kPieces = kChunks * kChunk / kInPiece<Ci8>,
                              kEvery = kThreads / kPieces;
    __device__ static unsigned piece() { return threadIdx.x % kPieces; }
    __device__ static unsigned row() { return threadIdx.x / kPieces; }

    __device__ void fetchWeights(WeightTile* to) const {
        constexpr int kCount = BeamStage<Cut>::kTiles * sizeof(WeightTile) / kPieceBytes;
        static_assert(kCount % kThreads == 0);
#pragma unroll
        for (int first = 0; first < kCount; first += kThreads)
            copyAsync<kPieceBytes>(reinterpret_cast<uint4*>(to) + threadIdx.x + first,
                                   reinterpret_cast<const uint4*>(weights_) + threadIdx.x + first);
    }

    Pieces<Ci8, kEvery> pieces_;
    int times_;
    const WeightTile* weights_;
    Index step_;
    int stages_;  // still to be fetched
};

template <class Cut, int kBeamTiles>
__device__ void multiply(Sums (&sums)[kTimeTiles][kBeamTiles], BeamStage<Cut>& stage,
                         int firstTime) {
    const unsigned lane = laneOfThread();
#pragma unroll
    for (int chunk = 0; chunk < BeamStage<Cut>::kChunks; ++chunk) {
        const uint4* mine = stage.at(chunk, lane / 4, lane % 4) + 4 * firstTime;
        Planes x[kTimeTiles];
#pragma unroll
        for (int m = 0; m < kTimeTiles; ++m)
            x[m] = Planes(mine[2 * m * kWarpSize], mine[(2 * m + 1) * kWarpSize]);
#pragma unroll
        for (int n = 0; n < kBeamTiles; ++n) {
            const auto& parts = stage.weights[chunk][n].parts;
            const uint4 weights[] = {parts[0][lane], parts[1][lane], parts[2][lane],
                                     parts[3][lane]};
#pragma unroll
            for (int m = 0; m < kTimeTiles; ++m) sums[m][n].addChunk(x[m], weights);
        }
    }
}

/// Calls put(beam, time, sum) for a lane's sums. `time` counts from the lane's first.
template <int kBeamTiles, class Put>
__device__ void eachSum(const Sums (&sums)[kTimeTiles][kBeamTiles], const View<float, 2>& scales,
                        Corner warp, int times, const Put& put) {
    const Index firstBeam = warp.tile * kBeamsInTile + laneOfThread() % 4 * 2;
    float scale[2 * kBeamTiles];
#pragma unroll
    for (int column = 0; column < 2 * kBeamTiles; ++column) {
        const Index beam = firstBeam + column / 2 * kBeamsInTile + column % 2;
        scale[column] = beam < scales.shape[1] ? (&scales(warp.channel, 0))[beam] : kTooWide;
    }
#pragma unroll
    for (int column = 0; column < 2 * kBeamTiles; ++column)
#pragma unroll
        for (int row = 0; row < 2 * kTimeTiles; ++row) {
            const Sums& tile = sums[row / 2][column / 2];
            const int i = row % 2 * 2 + column % 2;
            if (scale[column] != kTooWide && 8 * row < times)
                put(firstBeam + column / 2 * kBeamsInTile + column % 2, 8 * row,
                    float2{tile.re[i] * scale[column], tile.im[i] * scale[column]});
        }
}

template <class Cut>
__global__ void __launch_bounds__(kThreads, 3)
    beamformKernel(SplitWeights w, Samples<Ci8> x, Output y) {
    constexpr Shape kShape = Cut::kShape;
    extern __shared__ uint4 memory[];
    auto* stages = reinterpret_cast<BeamStage<Cut>*>(memory);
    // Blocks with the same samples run together, so that only one of them waits for the memory.
    const auto across = unsigned(w.tiles.shape[2] / kShape.beamTiles),
               down = unsigned(ceilDiv(x.shape[0], kTimes));
    const Corner block{blockIdx.x / across / down, Index{blockIdx.x / across % down} * kTimes,
                       Index{blockIdx.x % across} * kShape.beamTiles};
    const int firstTime = int(threadIdx.x) / kWarpSize * kTimesInWarp;

    Feeder<Cut> feeder(x, w, block);
    Sums sums[kTimeTiles][kShape.beamTiles];
#pragma unroll 1
    for (int number = 0; number < kShape.stages - 1; ++number) feeder.fetchNext(stages[number]);
    for (unsigned number = 0; number < unsigned(w.tiles.shape[1]) / kShape.chunks; ++number) {
        awaitCopies<kShape.stages - 2>();
        __syncthreads();  // this stage has arrived, and everyone is done with the last one
        feeder.fetchNext(stages[(number + kShape.stages - 1) % kShape.stages]);
        multiply(sums, stages[number % kShape.stages], firstTime);
    }

    const Corner mine{block.channel, block.time + firstTime + laneOfThread() / 4, block.tile};
    const int times = int(min(x.shape[0] - mine.time, Index{INT_MAX}));
    if (y.direct.data == nullptr)
        return eachSum(sums, w.scales, mine, times, [&](Index beam, int time, float2 sum) {
            y.putIn(y.floats(mine.channel, beam, mine.time + time), Complex<float>{sum.x, sum.y});
        });
    float2* out = &y.direct(mine.channel, 0, 0) + mine.time;
    eachSum(sums, w.scales, mine, times, [&](Index beam, int time, float2 sum) {
        (out + beam * y.direct.stride[1])[time] = sum;
    });
}

template <class Cut>
void beamformAs(const Weights& w, const Samples<Ci8>& x, const Results& y, Stream stream) {
    constexpr Shape kShape = Cut::kShape;
    const auto [times, channels, inputs] = x.shape;
    const Index chunks = roundUp(ceilDiv(mostLead(x) + inputs, kChunk), kShape.chunks);
    const Index tiles = roundUp(ceilDiv(w.beams, kBeamsInTile), kShape.beamTiles);
    const Index count = channels * chunks * tiles;
    const Scratch memory(count * sizeof(WeightTile) + channels * w.beams * sizeof(float), stream);
    auto* first = static_cast<WeightTile*>(memory.data());
    const SplitWeights split{
        {first, {channels, chunks, tiles}, {chunks * tiles, tiles, 1}},
        {reinterpret_cast<float*>(first + count), {channels, w.beams}, {w.beams, 1}}};

    CHECKED(launchLarge(splitKernel, channels * tiles, kBeamsInTile * kWarpSize, 0, stream, w, x,
                        split));
    const Index blocks = channels * ceilDiv(times, kTimes) * (tiles / kShape.beamTiles);
    CHECKED(launchLarge(beamformKernel<Cut>, blocks, kThreads,
                        kShape.stages * sizeof(BeamStage<Cut>), stream, split, x, Output(y)));
    floatBeams(w, x, y, split.scales, stream);
}

void beamformLines(const Weights& w, const Samples<Ci8>& x, const Results& y, Stream stream) {
    // Beams are padded to whole blocks of 8, 16 or 32.
    const bool some = w.beams <= 16 || (w.beams > 32 && w.beams <= 48);
    const auto run = w.beams <= 8 ? beamformAs<Few> : some ? beamformAs<Some> : beamformAs<Many>;
    // So many channels at a time that their split weights, padding and all, fit kScratchBytes.
    const auto [times, channels, inputs] = x.shape;
    const Index tiles = (inputs / kChunk + 3) * (w.beams / kBeamsInTile + 4);
    const Index most = std::max<Index>(1, kScratchBytes / (tiles * Index{sizeof(WeightTile)}));
    for (Index first = 0; first < channels; first += most) {
        const Samples<Ci8> part{
            &x(0, first, 0), {times, std::min(most, channels - first), inputs}, x.stride};
        run(from(first, w), part, from(first, y), stream);
    }
}

template <class T>
void beamformAny(const Weights& w, const Samples<T>& x, const Results& y, Stream stream) {
    if constexpr (sizeof(T) > sizeof(Ci8)) {
        floatBeams(w, x, y, {}, stream);
    } else {
        if constexpr (std::is_same_v<T, Ci8>)
            if (hasLines(x)) return beamformLines(w, x, y, stream);
        eachCopy(x, true, stream, [&](const Samples<Ci8>& copy, Index first) {
            beamformLines(from(first, w), copy, from(first, y), stream);
        });
    }
}

}  // namespace

bool tunedBeamform(const Weights& w, const AnySamples& samples, const Results& y, Stream stream) {
    const Index inputs = std::visit([](const auto& x) { return x.shape[2]; }, samples);
    if (inputs == 0 || !hasTensorCores()) return false;
    std::visit([&](const auto& x) { beamformAny(w, x, y, stream); }, samples);
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu
