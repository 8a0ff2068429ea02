// The correlator for Ci8 and Ci4, on Hopper's own tensor-core instructions. Read
// fast/radio/correlate.cu first: here the rows are turned, and not the columns.
//
// wgmma reads its columns from shared memory, and for bytes it wants each input's times side by
// side. So half of a block's warps only fetch samples and transpose them, into a ring of stages of
// two sheets. The other half multiply, for one tile of a triangle: 128 rows by 128 columns.
//
//     x      time 0 │ a b c d ...          a sheet   a │ 0 1 2 3 ... 63 │
//            time 1 │ a b c d ...                    b │ 0 1 2 3 ... 63 │   128 lines
//
//     a stage below the diagonal   │ columns │ rows │        on it   │ 64 times │ the next 64 │
#include "fast/gpu_kernels.cuh"
#include "fast/hopper/ring.cuh"
#include "fast/hopper/warpgroup.cuh"
#include "fast/radio/lines.cuh"
#include "fast/radio/output.cuh"
#include "fast/swizzle.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

constexpr int kSide = 128, kTimesInSheet = sizeof(Line) / sizeof(Ci8);
constexpr int kInHalf = 8, kAllThreads = 2 * kInHalf * kWarpSize;  // warps that feed, or multiply
constexpr int kInRing = 3, kInFlight = 4;

/// A feeding warp has 64 positions of a sheet, for 32 times.
constexpr int kOwnPositions = kSide / 2, kOwnTimes = kTimesInSheet / 2;

struct CorrelatorMemory {
    Line stages[kInRing][2][kSide];
    Line raw[kInHalf][kInFlight][kOwnTimes];
    int reals[4][kSide];
    std::uint64_t barriers[kInRing][2];
};

/// Small channels lie end to end, and so many of them are one bundle of positions.
template <class T>
struct Bundles {
    Samples<T> x;
    int together;
    unsigned total = 0;  // of all their tiles

    constexpr Index count() const { return ceilDiv(x.shape[1], together); }
    constexpr Index tiles() const {
        const Index panels = ceilDiv(x.shape[2], kSide);
        return panels * (panels + 1) / 2;
    }
};

/// A block's work for one tile.
struct Triangle {
    Index channel;  // the bundle's first
    int positions, firstRow, firstColumn;
    bool onDiagonal;
    int inStage, stages;  // times, and how many of those

    template <class T>
    __device__ Triangle(const Bundles<T>& all, unsigned number) {
        int column = int(number % unsigned(all.tiles()));  // of tiles, row after row
        channel = Index{number / unsigned(all.tiles())} * all.together;
        positions = int(min(Index{all.together}, all.x.shape[1] - channel) * all.x.shape[2]);
        int row = 0;
#pragma unroll 1
        while (column > row) column -= ++row;
        firstRow = __shfl_sync(kAllLanes, row * kSide, 0);
        firstColumn = __shfl_sync(kAllLanes, column * kSide, 0);
        onDiagonal = firstRow == firstColumn;
        inStage = (onDiagonal ? 2 : 1) * kTimesInSheet;
        stages = (int(all.x.shape[0]) + inStage - 1) / inStage;
    }
};

/// Stores four matrices of 8 × 8 16-bit values, as loadMatrices loads them.
__device__ void storeMatrices(void* row, const unsigned (&from)[4]) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                     sharedAddress(row)),
                 "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
                 : "memory");
}

/// copyAsync for a piece, which has the cache fetch all 256 bytes around it from the memory at
/// once.
__device__ void copyAndLookAround(uint4* to, const void* from) {
    asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16;" ::"r"(sharedAddress(to)),
                 "l"(from)
                 : "memory");
}

/// Like __syncthreads, but the warps may come to it at different places in the code.
__device__ void meet() { asm volatile("barrier.sync 0;" ::: "memory"); }

// ---- The warps that feed ----

template <class T>
class Transposer {
public:
    __device__ Transposer(const Samples<T>& x, const Triangle& tile, int warp,
                          CorrelatorMemory& memory)
        : raw_(memory.raw[warp]), warp_(warp), inStage_(tile.inStage) {
        const int lane = laneOfThread(), sheet = warp / 4;
        const int position = (sheet == 0 ? tile.firstColumn : tile.firstRow) +
                             warp % 2 * kOwnPositions + lane % kPieces * kInPiece<T>;
        const int time = (tile.onDiagonal ? sheet * kTimesInSheet : 0) + warp / 2 % 2 * kOwnTimes +
                         lane / kPieces;
        exists_ =
            position < tile.positions;  // else its sums are never stored, and anything will do
        from_ = &x(time, tile.channel, 0) + position;
        step_ = unsigned(x.stride[0]), times_ = int(x.shape[0]) - time;
#pragma unroll 1
        for (int slot = 0; slot < kInFlight; ++slot) fetch(raw_[slot]);
    }

    __device__ void fill(Line (&stage)[2][kSide]) {
        awaitCopies<kInFlight - 1>();
        __syncwarp();
        Line *raw = raw_[slot_++ % kInFlight],
             *sheet = stage[warp_ / 4] + warp_ % 2 * kOwnPositions;
        unsigned words[kPieces][4];  // to ldmatrix a Ci8, or two Ci4, are one value
#pragma unroll
        for (int piece = 0; piece < kPieces; ++piece)
            loadMatricesTransposed(words[piece], at(raw, laneOfThread(), piece));
#pragma unroll
        for (int eight = 0; eight < 8; ++eight) {
            unsigned own[4];
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                own[i] = kNibbles ? widen(words[eight * kPieces / 8][i], eight % 2)
                                  : words[eight * kPieces / 8][i];
                reals_[eight] = __dp4a(int(own[i]), 0x00010001, reals_[eight]);
            }
            storeMatrices(pieceAt(sheet, lineOf(eight, laneOfThread() % 8),
                                  warp_ / 2 % 2 * 4 + laneOfThread() / 8),
                          own);
        }
        __syncwarp();
        fetch(raw);
    }

    /// Hands over the sums of the real parts that this warp has stored, if they are of columns.
    __device__ void tellReals(int (&to)[4][kSide], bool onDiagonal) const {
#pragma unroll
        for (int eight = 0; eight < 8; ++eight) {
            int sum = reals_[eight] + __shfl_xor_sync(kAllLanes, reals_[eight], 1);
            sum += __shfl_xor_sync(kAllLanes, sum, 2);
            if (laneOfThread() % 4 == 0)
                to[warp_ / 2][warp_ % 2 * kOwnPositions + lineOf(eight, laneOfThread() / 4)] =
                    onDiagonal || warp_ < 4 ? sum : 0;
        }
    }

private:
    static constexpr bool kNibbles = std::is_same_v<T, Ci4>;
    static constexpr int kPieces = kOwnPositions / kInPiece<T>;  // for one time

    __device__ static uint4* at(Line* raw, unsigned time, unsigned piece) {
        return kNibbles ? pieceAt(raw, time / 2, time % 2 * 4 + piece) : pieceAt(raw, time, piece);
    }

    /// A piece of nibbles becomes its 8 even inputs, and then its odd ones.
    __device__ static int lineOf(int eight, int row) {
        return kNibbles ? eight / 2 * 16 + 2 * row + eight % 2 : 8 * eight + row;
    }

    /// From two inputs at two times, one of them as bytes that are 16 times as large.
    __device__ static unsigned widen(unsigned word, int odd) {
        return __byte_perm(word & 0xf0f0f0f0, word << 4 & 0xf0f0f0f0, odd == 0 ? 0x6240 : 0x7351);
    }

    /// Times beyond the end are zeros.
    __device__ void fetch(Line* raw) {
        constexpr int kEvery = kWarpSize / kPieces;
        const auto each = [&](const auto& move) {
#pragma unroll
            for (unsigned time = 0; time < kOwnTimes; time += kEvery)
                move(int(time), at(raw, time + laneOfThread() / kPieces, laneOfThread() % kPieces),
                     from_ + std::size_t{step_} * time);
        };
        if (exists_ && times_ + laneOfThread() / kPieces >= kOwnTimes)
            each([](int /*time*/, uint4* to, const T* from) { copyAndLookAround(to, from); });
        else if (exists_)
            each([&](int time, uint4* to, const T* from) {
                time < times_ ? copyAsync<16>(to, from) : void(*to = {});
            });
        commitCopies();
        from_ += std::size_t{step_} * inStage_, times_ -= inStage_;
    }

    Line (*raw_)[kOwnTimes];
    const T* from_;
    bool exists_;
    unsigned step_, slot_ = 0;
    int warp_, inStage_, times_, reals_[8] = {};
};

// ---- The warps that multiply ----

/// A warp has 8 rows in each half of the tile.
__device__ int firstRowIn(int half) { return 64 * half + int(threadIdx.x / kWarpSize) * 8; }

/// In how many of the tile's halves the warpgroup has rows.
__device__ int halvesOf(const Triangle& tile) {
    const int first = tile.firstRow + firstRowIn(0) / 32 * 32;
    return __shfl_sync(kAllLanes, int{first < tile.positions} + int{first + 64 < tile.positions},
                       0);
}

/// Of mma's 16 rows, eight are inputs as they are, and eight are the same as (~im, re). That leaves
/// im short by the sum of the column's real parts.
class Visibilities {
public:
    __device__ explicit Visibilities(const Triangle& tile) : halves_(halvesOf(tile)) {
        // halves_ / 4 is zero. Zeros that the compiler knew of would get their registers before the
        // warp has enough.
#pragma unroll
        for (int i = 0; i < kSide; ++i) sums_[i % 2][i / 2] = halves_ / 4;
    }

    /// One half's product runs while the other's rows are loaded. So a stage is free only once the
    /// next one has been started.
    template <int kUpper, int kLower>
    __device__ void addStages(CorrelatorMemory& memory, Ring<1>& ring, int stages) {
        constexpr int kFirst = kUpper < kSide ? 0 : 1;  // the first sheet of rows
        Ring<1> reader = ring;
#pragma unroll 1
        for (int done = 0; done < stages; ++done) {
            auto& stage = memory.stages[reader.read()];
            showWritesToProducts();  // here, because in a feeder it would wait for the copies too
#pragma unroll
            for (int i = kFirst; i < 2; ++i) {
                if (kLower > 0 || halves_ > 0) start<0, kUpper>(stage[i], stage[i - kFirst]);
                awaitGroups<(kLower > 0 ? 1 : 0)>();
                if (done > 0 && i == kFirst) ring.release();
                if constexpr (kLower > 0)
                    start<1, kLower>(stage[i], stage[i - kFirst]), awaitGroups<1>();
            }
        }
        awaitGroups<0>();
        pin<kUpper>(sums_[0]), pin<kLower>(sums_[1]);
        ring.release();
    }

    __device__ void addReals(const int (&reals)[4][kSide]) {
        const int own = laneOfThread() % 4 * 2;
#pragma unroll
        for (int n = 0; n < kSide / 4; ++n) {
            const int column = own + columnOf(n), im = n / 2 * 4 + 2 + n % 2;
            const int lacking =
                reals[0][column] + reals[1][column] + reals[2][column] + reals[3][column];
            sums_[0][im] += lacking, sums_[1][im] += lacking;
            if (n % 8 == 7) __syncwarp();  // or all the loads would come first, and want registers
        }
    }

    template <class T>
    __device__ void store(const Triangle& tile, int inputs, const Output& c) const {
        const int own = laneOfThread() % 4 * 2;
#pragma unroll
        for (int half = 0; half < 2; ++half)
            if (const int row = tile.firstRow + firstRowIn(half) + laneOfThread() / 4;
                row < tile.positions)
                storeRow<std::is_same_v<T, Ci4> ? 8 : 0>(
                    sums_[half], c, tile.channel + row / inputs, row % inputs,
                    tile.firstColumn + own - row / inputs * inputs);
    }

private:
    static constexpr int columnOf(int n) { return n / 2 * 8 + n % 2; }  // from the lane's first

    template <int kHalf, int kColumns>
    __device__ void start(Line* rows, Line* columns) {
        const auto turned = [](unsigned word) { return __byte_perm(word, 0, 0x2301) ^ 0x00ff00ff; };
        unsigned two[2][2][2], a[4][4];
        loadTwoSteps(two[0], rows + firstRowIn(kHalf), 0),
            loadTwoSteps(two[1], rows + firstRowIn(kHalf), 1);
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            a[i / 2][i % 2 * 2] = two[i / 4][i / 2 % 2][i % 2];
            a[i / 2][i % 2 * 2 + 1] = turned(a[i / 2][i % 2 * 2]);
        }
        const std::uint64_t b = describeTile(sharedAddress(columns));
        pin<kColumns>(sums_[kHalf]);
        beforeProducts();
#pragma unroll
        for (int step = 0; step < 4; ++step)
            startS8<kColumns>(sums_[kHalf], a[step], b + 2 * step, true);
        commitProducts();
    }

    /// Of input i with those from j on. The ones in the channel's triangle count.
    template <int kShift>
    __device__ static void storeRow(const int (&sums)[kSide / 2], const Output& c, Index channel,
                                    int i, int j) {
        const auto wanted = [&](int n) { return unsigned(j + columnOf(n)) <= unsigned(i); };
        const auto at = [](const int* all, int n) {
            return Complex<int>{all[n / 2 * 4 + n % 2] >> kShift,
                                all[n / 2 * 4 + 2 + n % 2] >> kShift};
        };
        if (c.direct.data == nullptr) {
            int copy[kSide / 2];  // in local memory, so that the long code stands only once
#pragma unroll
            for (int n = 0; n < kSide / 2; ++n) copy[n] = sums[n];
#pragma unroll 1
            for (int n = 0; n < kSide / 4; ++n)
                if (wanted(n)) c.put(channel, i, j + columnOf(n), at(copy, n));
            return;
        }
        float2* out = &c.direct(channel, i, 0) + j;
        const auto value = [&](int n) {
            return float2{float(at(sums, n).re), float(at(sums, n).im)};
        };
        const bool aligned = reinterpret_cast<std::uintptr_t>(out) % sizeof(float4) == 0;
#pragma unroll
        for (int n = 0; n < kSide / 4; n += 2) {
            const float2 left = value(n), right = value(n + 1);
            if (aligned && wanted(n) && wanted(n + 1)) {
                *reinterpret_cast<float4*>(out + columnOf(n)) = {left.x, left.y, right.x, right.y};
            } else {
                if (wanted(n)) out[columnOf(n)] = left;
                if (wanted(n + 1)) out[columnOf(n + 1)] = right;
            }
        }
    }

    int sums_[2][kSide / 2];  // for each 8 columns: re, re, im, im of two neighbours
    int halves_;
};

/// The upper and the lower half of the rows need so many columns: on the diagonal, the upper needs
/// only half. A block's first tile decides, and no later one needs more. With a choice inside this
/// loop the compiler would wait for each product.
template <int kUpper, int kLower, class T>
__device__ void multiplyTiles(const Bundles<T>& all, CorrelatorMemory& memory, Ring<1> ring,
                              const Output& c) {
#pragma unroll 1
    for (unsigned number = blockIdx.x; number < all.total; number += gridDim.x) {
        const Triangle tile(all, number);
        Visibilities sums(tile);
        sums.addStages<kUpper, kLower>(memory, ring, tile.stages);
        meet();
        sums.addReals(memory.reals);
        meet();
        sums.store<T>(tile, int(all.x.shape[2]), c);
    }
}

// ---- The kernel ----

template <class T>
__device__ void runTriangles(const Bundles<T>& all, const Output& c) {
    extern __shared__ __align__(1024) std::byte memory[];
    auto& shared = *reinterpret_cast<CorrelatorMemory*>(memory);
    // With slots of one byte from 0 on, an address is a stage's number.
    Ring<1> ring(0, sharedAddress(shared.barriers), kInRing);
    if (threadIdx.x == 0) ring.setUp(kInHalf, kInHalf);
    __syncthreads();
    if (const int warp = warpOfThread() - kInHalf; warp >= 0) {
        shrinkRegistersTo<64>();
#pragma unroll 1
        for (unsigned number = blockIdx.x; number < all.total; number += gridDim.x) {
            const Triangle tile(all, number);
            Transposer<T> transposer(all.x, tile, warp, shared);
            // While this tile's samples come, the others read the previous tile's reals.
            if (number != blockIdx.x) meet(), meet();
#pragma unroll 1
            for (int left = tile.stages; left > 0; --left)
                ring.fillByHand([&](int stage) { transposer.fill(shared.stages[stage]); });
            transposer.tellReals(shared.reals, tile.onDiagonal);
        }
        meet(), meet();
    } else {
        growRegistersTo<192>();
        const Triangle first(all, blockIdx.x);
        const bool both = halvesOf(first) == 2;
        if (first.onDiagonal)
            both ? multiplyTiles<kSide / 2, kSide>(all, shared, ring, c)
                 : multiplyTiles<kSide / 2, 0>(all, shared, ring, c);
        else
            both ? multiplyTiles<kSide, kSide>(all, shared, ring, c)
                 : multiplyTiles<kSide, 0>(all, shared, ring, c);
    }
}

// Other GPUs get an empty kernel, which is never launched.
template <class T>
__global__ void __launch_bounds__(kAllThreads, 1)
    triangleKernel(const __grid_constant__ Bundles<T> all, const __grid_constant__ Output c) {
    if constexpr (kHasWarpgroups) runTriangles(all, c);
}

}  // namespace

template <class T>
bool correlateOnWarpgroups(const Samples<T>& x, const Results& c, Stream stream) {
    const auto [times, channels, inputs] = x.shape;
    const auto inPieces = [](Index count) { return count % kInPiece<T> == 0; };
    Bundles<T> all{x, x.stride[1] == inputs ? int(std::max<Index>(kSide / inputs, 1)) : 1};
    while (all.together > 1 && !inPieces(all.together * inputs)) --all.together;
    const bool aligned = hasLines(x) && leadOf(x.data) == 0 && x.stride[0] <= UINT_MAX &&
                         inPieces(all.together * inputs) && inPieces(all.together * x.stride[1]) &&
                         inPieces(channels * inputs);
    // Each time adds up to 2·128² to a 32-bit sum. And with few blocks it is better to cut the
    // time.
    const Index total = all.count() * all.tiles();
    if (!aligned || times == 0 || times >= 65536 || total > INT_MAX ||
        (2 * total < processorCount() && times > 1024) || !hasWarpgroups())
        return false;
    all.total = unsigned(total);
    // Where all tiles are alike, a block stays for several rounds, and the next samples come while
    // it stores.
    const Index rounds = all.tiles() == 1 ? ceilDiv(total, processorCount()) : 1;
    CHECKED(launchLarge(triangleKernel<T>, ceilDiv(total, rounds), kAllThreads,
                        sizeof(CorrelatorMemory), stream, all, Output(c)));
    return true;
}

template bool correlateOnWarpgroups(const Samples<Ci4>&, const Results&, Stream);
template bool correlateOnWarpgroups(const Samples<Ci8>&, const Results&, Stream);

}  // namespace tensorf::inline linked::detail::gpu
