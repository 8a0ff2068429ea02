// Step 3: tiles.
// In step 2 a thread loaded two samples for each product, though a sample belongs to as many pairs
// as there are inputs. A correlation is a matrix product over time, and the same cure works: a
// block loads its inputs' samples once, and a thread keeps a few sums in registers.
// Read 4_dp4a.cu next.
#include "fast/registry.h"
#include "lessons/correlator/tiles.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr int kSide = PairTile::kSide, kOwn = PairTile::kOwn;
constexpr int kTimes = 32;  // in shared memory at once. So few products cannot overflow an int

struct alignas(8) Sample {
    int re, im;
};

__device__ Sample widen(Ci8 sample) { return {sample.re, sample.im}; }

/// x (times, channels, inputs)   c (channels, inputs, inputs)
__global__ void tilesKernel(Samples<Ci8> x, Results c) {
    __shared__ Sample rows[kTimes][PairTile::kInputs], columns[kTimes][PairTile::kInputs];
    const PairTile tile(x);
    const int across = int(threadIdx.x), down = int(threadIdx.y);

    Ci64 totals[kOwn][kOwn] = {};
    for (Index start = 0; start < x.shape[0]; start += kTimes) {
        for (int t = down; t < kTimes; t += kSide)
            for (int i = across; i < PairTile::kInputs; i += kSide) {
                rows[t][i] = widen(tile.sample(x, start + t, tile.top + i));
                columns[t][i] = widen(tile.sample(x, start + t, tile.left + i));
            }
        __syncthreads();

        Sample sums[kOwn][kOwn] = {};  // 32 bits are several times quicker than 64
        for (int t = 0; t < kTimes; ++t) {
            Sample a[kOwn], b[kOwn];
            for (int p = 0; p < kOwn; ++p) a[p] = rows[t][p * kSide + down];
            for (int q = 0; q < kOwn; ++q) b[q] = columns[t][q * kSide + across];
            for (int p = 0; p < kOwn; ++p)
                for (int q = 0; q < kOwn; ++q) {
                    sums[p][q].re += a[p].re * b[q].re + a[p].im * b[q].im;  // conj(a)·b
                    sums[p][q].im += a[p].re * b[q].im - a[p].im * b[q].re;
                }
        }
        for (int p = 0; p < kOwn; ++p)
            for (int q = 0; q < kOwn; ++q)
                totals[p][q].re += sums[p][q].re, totals[p][q].im += sums[p][q].im;
        // lab: race
        __syncthreads();
        // lab: end
    }
    tile.put(totals, x.shape[2], c);
}

void tiles(Samples<Ci8> x, const Results& c) {
    const unsigned blocks = x.shape[1] * triangle(ceilDiv(x.shape[2], PairTile::kInputs));
    tilesKernel<<<blocks, dim3(kSide, kSide)>>>(x, c);
    CHECKED(cudaGetLastError());
}

const Registered kEntry("correlate-gpu-tiles", Side::Gpu, tiles);

}  // namespace
