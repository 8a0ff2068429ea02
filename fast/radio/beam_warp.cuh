// What a warp of the beamformer does before and after its products: it brings samples of its own,
// turns them into left operands, and stores the beams. Rows are times.
#pragma once

#include "fast/radio/beam_weights.cuh"
#include "fast/radio/lines.cuh"
#include "fast/radio/output.cuh"

namespace tensorf::inline linked::detail::gpu {

/// All that a beamformer's kernel is told.
template <class T>
struct BeamPlan {
    Samples<T> x;
    const T* end;  // of x's memory
    SplitWeights w;
    Output y;
};

/// A block's work, by its number. Blocks with the same samples run together, so that only one of
/// them waits for the memory.
struct BeamTile {
    Index channel, time;
    int beam;
    Line* weights;

    template <class T>
    __device__ BeamTile(const BeamPlan<T>& plan, unsigned number, int times) {
        const auto panels = unsigned(plan.w.scales.shape[1]) / plan.w.panel(),
                   down = unsigned(ceilDiv(plan.x.shape[0], times));
        channel = number / panels / down, time = Index{number / panels % down} * times;
        beam = int(number % panels) * plan.w.panel();
        weights = &plan.w.lines(channel * panels + number % panels, 0, 0);
    }
};

template <class T>
Index tilesOf(const BeamPlan<T>& plan, int times) {
    const Index tiles = plan.w.lines.shape[0] * ceilDiv(plan.x.shape[0], times);
    if (tiles > INT_MAX) fail("beamform: ", tiles, " tiles are more than a grid has");
    return tiles;
}

/// A chunk of kRows times in shared memory. cp.async copies aligned pieces, but a row may start
/// anywhere in one. So it is copied from that piece's start, and has room for one more:
///
///     │ . . . x x x x x │ x x x x x x x x │ ... │ x x x . . . . . │      a lead of 3
template <class T, int kRows>
struct SampleChunk {
    static constexpr int kPieces = kBeamChunk<T> * sizeof(T) / sizeof(uint4);
    uint4 rows[kRows][kPieces + 1];

    /// Whether all the chunks of these times are whole, and have no lead.
    __device__ static bool isPlain(const Samples<T>& x, Index channel, Index time) {
        return x.stride[2] == 1 && x.shape[2] % kBeamChunk<T> == 0 && time + kRows <= x.shape[0] &&
               x.stride[0] % kInPiece<T> == 0 && leadOf(&x(time, channel, 0)) == 0;
    }

    /// Starts to copy such a chunk.
    __device__ void fetchPlain(const T* first, Index step) {
        const int lane = laneOfThread();
        const T* from = first + lane / kPieces * step + lane % kPieces * kInPiece<T>;
#pragma unroll
        for (int row = 0; row < kRows;
             row += kWarpSize / kPieces, from += kWarpSize / kPieces * step)
            copyAsync<16>(&rows[row + lane / kPieces][lane % kPieces], from);
    }

    /// The same for any chunk, with zeros beyond the last input. Beyond the last time, that one
    /// stands in.
    __device__ void fetch(const BeamPlan<T>& plan, Index channel, Index time, Index input) {
        const Samples<T>& x = plan.x;
        const Index step = x.stride[0], last = x.shape[0] - 1, left = x.shape[2] - input;
        const int lane = laneOfThread();
        const auto rowAt = [&](int row) { return &x(min(time + row, last), channel, input); };
        const T* from = &x(time, channel, input);
        // Plain copies may run on past the last input: an integer times a weight of zero is
        // nothing.
        if (x.stride[2] == 1 && step > 0 && plan.end - from > kRows * step + 2 * kBeamChunk<T> &&
            time + kRows <= x.shape[0] &&
            (left >= kBeamChunk<T> || !std::is_same_v<T, Complex<float>>)) {
            const auto copy = [&](const T* row, uint4* to, int piece) {
                copyAsync<16>(to + piece,
                              reinterpret_cast<const uint4*>(row - leadOf(row)) + piece);
            };
            if (lane < kRows && leadOf(from + lane * step) != 0)
                copy(from + lane * step, rows[lane], kPieces);
            from += lane / kPieces * step;
#pragma unroll
            for (int row = 0; row < kRows;
                 row += kWarpSize / kPieces, from += kWarpSize / kPieces * step)
                copy(from, rows[row + lane / kPieces], lane % kPieces);
        } else if (x.stride[2] == 1) {
            const int bytes = int(min(left, Index{kBeamChunk<T>}) * sizeof(T));
#pragma unroll 1
            for (int i = lane; i < kRows * (kPieces + 1); i += kWarpSize)
                fetchPiece(&rows[0][0] + i, rowAt(i / (kPieces + 1)), i % (kPieces + 1), bytes,
                           plan.end);
        } else {
#pragma unroll 1
            for (int i = lane; i < kRows * kBeamChunk<T>; i += kWarpSize) {
                const int row = i / kBeamChunk<T>, column = i % kBeamChunk<T>;
                reinterpret_cast<T*>(rows[row])[column] =
                    column < left ? rowAt(row)[column * x.stride[2]] : T{};
            }
        }
    }

    /// Where the samples start in the lane's own row, of the 8 from `first` on.
    __device__ const T* rowOfLane(int first, unsigned lead) const {
        return reinterpret_cast<const T*>(rows[first + laneOfThread() / 4]) + lead;
    }

private:
    __device__ static void fetchPiece(uint4* to, const T* row, int piece, int bytes, const T* end) {
        const int offset = 16 * piece - leadOf(row) * int(sizeof(T)),
                  count = min(bytes - offset, 16);
        const auto* from = reinterpret_cast<const std::byte*>(row) + offset;
        // compute-sanitizer takes a copy of part of a piece for one of all of it.
        if (count > 0 && from + 16 <= reinterpret_cast<const std::byte*>(end))
            return copyAsync<16>(to, from, count);
        *to = uint4{};
#pragma unroll 1
        for (int i = 0; i < count; ++i) reinterpret_cast<std::byte*>(to)[i] = from[i];
    }
};

/// The leads of a lane's upper and lower row. They hold for every chunk, and 16 rows further on.
template <class T>
__device__ uint2 leadsOf(const Samples<T>& x, Index channel, Index time) {
    const auto lead = [&](int row) {
        return unsigned(leadOf(&x(time + row + laneOfThread() / 4, channel, 0)));
    };
    return x.stride[2] == 1 ? uint2{lead(0), lead(8)} : uint2{0, 0};
}

template <class T>
__device__ Complex<float> asFloats(const T& sample) {
    struct alignas(sizeof(T)) Whole {  // so that it is loaded in one go
        T z;
    };
    const Whole whole = reinterpret_cast<const Whole&>(sample);
    if constexpr (std::is_same_v<T, Ci4>)
        return {float(whole.z.re()), float(whole.z.im())};
    else
        return {float(whole.z.re), float(whole.z.im)};
}

template <class T>
struct BeamOperand {
    unsigned parts[kInHalves<T> ? 1 : kParts][4][4];  // (high and low, mma's steps, registers)
};

/// Calls multiply(part of the samples, part of the weights) for each product of a chunk. Tensor
/// cores round towards zero, which adds up. So they sum only one chunk, the small parts first.
template <class T, class Multiply>
__device__ void eachPart(const Multiply& multiply) {
    multiply(0, 1);
    if constexpr (!kInHalves<T>) multiply(1, 0);
    multiply(0, 0);
}

/// A lane's share of 16 rows of a chunk, in the order of mma's registers.
template <class T>
class Planes {
public:
    template <int kRows>
    __device__ Planes(const SampleChunk<T, kRows>& chunk, int firstRow, uint2 leads) {
        constexpr int kInWord = kInHalves<T> ? 2 : 1;
        const int lane = laneOfThread();
        const auto at = [&](int i) {
            return chunk.rowOfLane(firstRow + i % 2 * 8, i % 2 == 0 ? leads.x : leads.y) +
                   (i / 2 * 4 + lane % 4) * kInWord;
        };
        if constexpr (kInHalves<T>) {
            using Bits = std::conditional_t<sizeof(T) == 1, std::uint8_t, std::uint16_t>;
            unsigned pairs[4][4];
            if (sizeof(T) == 2 && __all_sync(kAllLanes, leads.x == 0)) {
#pragma unroll
                for (int step = 0; step < 4; ++step)
                    loadMatrices(pairs[step],
                                 &chunk.rows[firstRow + lane % 16][2 * step + lane / 16]);
            } else {
#pragma unroll
                for (int i = 0; i < 16; ++i) {
                    const auto* bits = reinterpret_cast<const Bits*>(at(i));
                    pairs[i / 4][i % 4] = __byte_perm(bits[0], bits[1], 0x5410);
                }
            }
#pragma unroll
            for (int i = 0; i < 16; ++i) convert(pairs[i / 4][i % 4], re_[i], im_[i]);
        } else {
#pragma unroll
            for (int i = 0; i < 16; ++i) {
                const Complex<float> z = asFloats(*at(i));
                re_[i] = z.re, im_[i] = z.im;
            }
        }
    }

    __device__ BeamOperand<T> operand(int product) const {
        BeamOperand<T> a;
#pragma unroll
        for (int i = 0; i < 16; ++i) {
            const Value value = product == 0 ? re_[i] : product == 1 ? im_[i] : re_[i] + im_[i];
            if constexpr (kInHalves<T>)
                a.parts[0][i / 4][i % 4] = sameBits<unsigned>(value);
            else
                splitInTf32(value, a.parts[0][i / 4][i % 4], a.parts[1][i / 4][i % 4]);
        }
        return a;
    }

private:
    using Value = std::conditional_t<kInHalves<T>, __half2, float>;

    /// Two samples, one in each half of the word. From 1,024 on, F16 counts in ones, so with 0x64
    /// above it a byte b is the F16 1,024 + b. Flipping a sign bit adds half of the range.
    __device__ static void convert(unsigned both, __half2& re, __half2& im) {
        constexpr unsigned kZero = sizeof(T) == 1 ? 0x64086408 : 0x64806480;
        const unsigned bytes =
            sizeof(T) == 1 ? ((both >> 4 & 0x000f000f) | (both << 8 & 0x0f000f00)) ^ 0x08080808
                           : both ^ 0x80808080;
        re = sameBits<__half2>(subtractHalves(__byte_perm(bytes, kZero, 0x5250), kZero));
        im = sameBits<__half2>(subtractHalves(__byte_perm(bytes, kZero, 0x5351), kZero));
    }

    Value re_[16], im_[16];
};

/// A bit for each of 16 times that has a sample other than zero. The beams of a silent time, such
/// as that of a lost packet, lie below any floor and are right all the same.
template <class T>
__device__ unsigned timesHeard(const Samples<T>& x, Index channel, Index first) {
    const int times = int(min(x.shape[0] - first, Index{16})), lane = laneOfThread();
    const auto sounds = [&](int time, Index input) {
        return sizeOf(asFloats(x(first + time, channel, input))) != 0;
    };
    // The first sample settles nearly every time, so the lanes look at all of those at once.
    unsigned heard = __ballot_sync(kAllLanes, lane < times && sounds(lane, 0));
#pragma unroll 1
    for (int time = 0; time < times; ++time) {
        if ((heard >> time & 1) != 0) continue;
        bool any = false;
#pragma unroll 8
        for (Index input = lane; input < x.shape[2]; input += kWarpSize) any |= sounds(time, input);
        if (__any_sync(kAllLanes, any) != 0) heard |= 1U << time;
    }
    return heard;
}

/// 16 times of kBeams beams, in the order of mma's registers.
template <int kBeams>
struct BeamSums {
    float re[kBeams / 2] = {}, im[kBeams / 2] = {};

    __device__ void add(int product, int i, float value) {
        if (product != 0) re[i] += value;
        if (product != 1) im[i] += value;
    }

    template <class T>
    __device__ void store(const BeamPlan<T>& plan, Index channel, Index time, int firstBeam) {
        const Index firstTime = time;
        time += laneOfThread() / 4, firstBeam += laneOfThread() % 4 * 2;
        const int times = int(min(plan.x.shape[0] - time, Index{16})),
                  beams = plan.w.beams - firstBeam;
        const auto exists = [&](int i) { return beamOf(i) < beams && rowOf(i) < times; };
        const auto* scales = reinterpret_cast<const float4*>(&plan.w.scales(channel, firstBeam));
        unsigned low[2] = {};  // for the lane's two rows, a bit for each of its beams
#pragma unroll
        for (int i = 0; i < kBeams / 2; ++i) {
            const float4 two = __ldg(scales + i / 4 * 4);
            const BeamScale own = i % 2 == 0 ? BeamScale{two.x, two.y} : BeamScale{two.z, two.w};
            if (sizeOf({re[i], im[i]}) < own.floor) low[rowOf(i) / 8] |= 1U << (i / 4 * 2 + i % 2);
            re[i] *= own.scale, im[i] *= own.scale;
        }
        if (__any_sync(kAllLanes, (low[0] | low[1]) != 0)) {
            const unsigned heard = timesHeard(plan.x, channel, firstTime) >> laneOfThread() / 4;
            for (unsigned bits = (heard & 1) * low[0] | (heard >> 8 & 1) * low[1]; bits != 0;
                 bits &= bits - 1) {
                const int bit = __ffs(int(bits)) - 1;
                atomicOr(&plan.w.again(channel, firstBeam + bit / 2 * 8 + bit % 2), 1);
            }
        }
        if (plan.y.direct.data == nullptr)
            return storeSlowly(plan, channel, time, firstBeam, exists);
        float2* out = &plan.y.direct(channel, firstBeam, 0) + time;
        const Index step = plan.y.direct.stride[1];
#pragma unroll
        for (int i = 0; i < kBeams / 2; ++i) {
            if (exists(i)) (i % 2 == 0 ? out : out + step)[rowOf(i)] = {re[i], im[i]};
            if (i % 4 == 3) out += 8 * step;
        }
    }

private:
    // From the lane's first.
    static constexpr int beamOf(int i) { return i / 4 * 8 + i % 2; }
    static constexpr int rowOf(int i) { return i / 2 % 2 * 8; }

    template <class T, class Exists>
    __device__ void storeSlowly(const BeamPlan<T>& plan, Index channel, Index time, int firstBeam,
                                const Exists& exists) const {
        const BeamSums copy = *this;  // in local memory, so that the long code stands only once
#pragma unroll 1
        for (int i = 0; i < kBeams / 2; ++i)
            if (const int beam = firstBeam + beamOf(i);
                exists(i) && (plan.y.beta == 0 || plan.w.again(channel, beam) == 0))
                plan.y.putIn(plan.y.floats(channel, beam, time + rowOf(i)),
                             Complex<float>{copy.re[i], copy.im[i]});
    }
};

/// Hopper's kernel, for more than 32 beams (fast/hopper/beamform.cu), and the panel that it wants.
template <class T>
void beamformOnWarpgroups(const BeamPlan<T>& plan, Stream stream);

template <class T>
constexpr int panelOnWarpgroups(Index beams) {
    return kInHalves<T> && roundUp(beams, 64) % 128 == 0 ? 128 : 64;
}

}  // namespace tensorf::inline linked::detail::gpu
