// Step 4: four products in one instruction.
// A sample's parts have 8 bits, and step 3 spent a 32-bit multiplier on each. __dp4a(a, b, sum)
// multiplies the four bytes of a by those of b, and adds all four products to the sum. So a word
// takes the real parts of four times, and another their imaginary parts. Tensor cores do the same
// with 32 times and a whole tile: fast/radio/correlate.cu.
#include "fast/registry.h"
#include "lessons/correlator/tiles.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

constexpr int kSide = PairTile::kSide, kOwn = PairTile::kOwn;
constexpr int kWords = 32;  // of each input in shared memory at once: 128 times

// lab: correlator
struct alignas(8) FourTimes {
    int re, im;
};

__device__ FourTimes pack(const PairTile& tile, Samples<Ci8> x, Index time, Index input) {
    unsigned re = 0, im = 0;
    for (int byte = 0; byte < 4; ++byte) {
        const Ci8 sample = tile.sample(x, time + byte, input);
        re |= unsigned{std::uint8_t(sample.re)} << 8 * byte;
        im |= unsigned{std::uint8_t(sample.im)} << 8 * byte;
    }
    return {int(re), int(im)};
}

/// conj(a)·b has a minus in it, but __dp4a only adds, and -128 has no negative in 8 bits. So the
/// term that is subtracted gets a sum of its own.
struct Sums {
    int re, imAdded, imSubtracted;

    __device__ void add(FourTimes a, FourTimes b) {
        re = __dp4a(a.re, b.re, __dp4a(a.im, b.im, re));
        imAdded = __dp4a(a.re, b.im, imAdded);
        imSubtracted = __dp4a(a.im, b.re, imSubtracted);
    }
    __device__ void addTo(Ci64& total) const { total.re += re, total.im += imAdded - imSubtracted; }
};

/// x (times, channels, inputs)   c (channels, inputs, inputs)
__global__ void dp4aKernel(Samples<Ci8> x, Results c) {
    __shared__ FourTimes rows[kWords][PairTile::kInputs], columns[kWords][PairTile::kInputs];
    const PairTile tile(x);
    const int across = int(threadIdx.x), down = int(threadIdx.y);

    Ci64 totals[kOwn][kOwn] = {};
    for (Index start = 0; start < x.shape[0]; start += Index{4} * kWords) {
        for (Index word = down; word < kWords; word += kSide)
            for (int i = across; i < PairTile::kInputs; i += kSide) {
                rows[word][i] = pack(tile, x, start + 4 * word, tile.top + i);
                columns[word][i] = pack(tile, x, start + 4 * word, tile.left + i);
            }
        __syncthreads();

        Sums sums[kOwn][kOwn] = {};
        for (int word = 0; word < kWords; ++word) {
            FourTimes a[kOwn], b[kOwn];
            for (int p = 0; p < kOwn; ++p) a[p] = rows[word][p * kSide + down];
            for (int q = 0; q < kOwn; ++q) b[q] = columns[word][q * kSide + across];
            for (int p = 0; p < kOwn; ++p)
                for (int q = 0; q < kOwn; ++q) sums[p][q].add(a[p], b[q]);
        }
        for (int p = 0; p < kOwn; ++p)
            for (int q = 0; q < kOwn; ++q) sums[p][q].addTo(totals[p][q]);
        __syncthreads();
    }
    tile.put(totals, x.shape[2], c);
}
// lab: end

void fourAtOnce(Samples<Ci8> x, const Results& c) {
    const unsigned blocks = x.shape[1] * triangle(ceilDiv(x.shape[2], PairTile::kInputs));
    dp4aKernel<<<blocks, dim3(kSide, kSide)>>>(x, c);
    CHECKED(cudaGetLastError());
}

const Registered kEntry("correlate-gpu-dp4a", Side::Gpu, fourAtOnce);

}  // namespace
