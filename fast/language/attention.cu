// Attention in one pass over the cache, with no scores in memory.
//
// A block takes one head of a few rows. Its threads form teams, in which each has four of a head's
// values. The teams share out the tokens, and each keeps a softmax of its own: the largest score so
// far, and sums that are scaled down whenever that grows. At the end they are joined the same way.
#include <cfloat>

#include "fast/language/gpu.cuh"

namespace tensorf::inline linked::detail::gpu {

using namespace language;

namespace {

/// A new token waits for its loads, so it asks for many at once. A prompt's rows share theirs.
template <int kRowsInBlock, int kTeamSize>
struct Plan {
    static constexpr int kRows = kRowsInBlock, kTeam = kTeamSize;
    static constexpr int kThreads = kRows == 1 ? 256 : 128, kAtOnce = kRows == 1 ? 8 : 4;
    static constexpr int kTeams = kThreads / kTeam;
};

struct Running {
    float largest = -FLT_MAX, total = 0;  // finite, so that a team without a token has no ∞ - ∞
    float4 sum{0, 0, 0, 0};

    template <int kCount>
    __device__ void add(const float (&scores)[kCount], const float4 (&values)[kCount]) {
        const float before = largest;
#pragma unroll
        for (const float score : scores) largest = fmaxf(largest, score);
        const float kept = __expf(before - largest);
        total *= kept, sum = {sum.x * kept, sum.y * kept, sum.z * kept, sum.w * kept};
#pragma unroll
        for (int i = 0; i < kCount; ++i) {
            const float weight = __expf(scores[i] - largest);
            total += weight;
            sum.x += weight * values[i].x, sum.y += weight * values[i].y;
            sum.z += weight * values[i].z, sum.w += weight * values[i].w;
        }
    }
};

template <int kTeam>
__device__ float dotOfTeam(float4 a, float4 b) {
    float sum = a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
#pragma unroll
    for (int away = kTeam / 2; away > 0; away /= 2) sum += __shfl_xor_sync(kAllLanes, sum, away);
    return sum;
}

/// One team's share of the tokens, for the rows from `first` on.
template <class Plan>
__device__ void walk(const Attend& step, int first, int keyHead, int past,
                     Running (&running)[Plan::kRows]) {
    const int size = int(step.size()), rows = int(step.q.shape[0]);
    const int team = int(threadIdx.x) / Plan::kTeam, own = 4 * (int(threadIdx.x) % Plan::kTeam);
    const int column = min(own, size - 4), last = past + min(first + Plan::kRows, rows) - 1;
    const float scale = own < size ? step.scale() : 0;  // a head may not fill its team
    float4 queries[Plan::kRows];
#pragma unroll
    for (int r = 0; r < Plan::kRows; ++r) {
        const float4 q = quadAt(&step.q(min(first + r, rows - 1), int(blockIdx.y) * size + column));
        queries[r] = {q.x * scale, q.y * scale, q.z * scale, q.w * scale};
    }
    for (int start = 0; start <= last; start += Plan::kAtOnce * Plan::kTeams) {
        const auto timeOf = [&](int i) { return start + i * Plan::kTeams + team; };
        float4 keys[Plan::kAtOnce], values[Plan::kAtOnce];
#pragma unroll
        for (int i = 0; i < Plan::kAtOnce; ++i) {
            keys[i] = quadAt(step.keyAt(min(timeOf(i), last), keyHead, past) + column);
            values[i] = quadAt(step.valueAt(min(timeOf(i), last), keyHead, past) + column);
        }
#pragma unroll
        for (int r = 0; r < Plan::kRows; ++r) {
            float scores[Plan::kAtOnce];
#pragma unroll
            for (int i = 0; i < Plan::kAtOnce; ++i) {
                const float score = dotOfTeam<Plan::kTeam>(queries[r], keys[i]);
                scores[i] = timeOf(i) <= past + first + r ? score : -INFINITY;
            }
            running[r].add(scores, values);
        }
    }
}

/// The weights have pushed the cache out of the GPU's own. Its start is sent for early.
__device__ void sendForCache(const Attend& step, int keyHead) {
    constexpr int kTokens = 256, kLine = 128 / sizeof(float);
    const int time = int(threadIdx.x);
    for (int i = 0; time < min(kTokens, int(step.keys.shape[1])) && i < step.size(); i += kLine)
        prefetchToCache(&step.keys(keyHead, time, i)),
            prefetchToCache(&step.values(keyHead, time, i));
}

template <class Plan>
__global__ void __launch_bounds__(Plan::kThreads)
    attentionKernel(const __grid_constant__ Attend step, int sharing) {
    __shared__ float largests[Plan::kRows][Plan::kTeams], totals[Plan::kRows][Plan::kTeams];
    __shared__ float4 sums[Plan::kRows][Plan::kTeams][Plan::kTeam];
    const int head = int(blockIdx.y), keyHead = head / sharing, size = int(step.size());
    const int first = int(gridDim.x - 1 - blockIdx.x) * Plan::kRows;  // the longest start first
    if (Plan::kRows == 1) sendForCache(step, keyHead);
    awaitEarlierKernel();
    const Index past = step.positions(0);
    Running running[Plan::kRows];
    if (step.fits(past)) walk<Plan>(step, first, keyHead, int(past), running);

    const int team = int(threadIdx.x) / Plan::kTeam, member = int(threadIdx.x) % Plan::kTeam;
#pragma unroll
    for (int r = 0; r < Plan::kRows; ++r) {
        sums[r][team][member] = running[r].sum;
        if (member == 0) largests[r][team] = running[r].largest, totals[r][team] = running[r].total;
    }
    __syncthreads();
    const int rows = min(Plan::kRows, int(step.q.shape[0]) - first);
    for (int item = int(threadIdx.x); item < rows * size; item += Plan::kThreads) {
        const int r = Plan::kRows == 1 ? 0 : item / size, i = item - r * size;
        if (head == keyHead * sharing && step.fits(past))
            step.remember(first + r, keyHead, past, i);
        float largest = -FLT_MAX, total = 0, sum = 0;
#pragma unroll
        for (const float one : largests[r]) largest = fmaxf(largest, one);
#pragma unroll
        for (int t = 0; t < Plan::kTeams; ++t) {
            const float kept = __expf(largests[r][t] - largest);
            total += kept * totals[r][t],
                sum += kept * reinterpret_cast<const float*>(sums[r][t])[i];
        }
        step.y(first + r, head * size + i) = sum / total;  // 0 / 0 for a position that does not fit
    }
}

template <class Plan>
void launchAs(const Attend& step, Stream stream) {
    const dim3 blocks(unsigned(ceilDiv(step.q.shape[0], Plan::kRows)), unsigned(step.heads()));
    CHECKED(launch(attentionKernel<Plan>, earlyGrid(blocks, Plan::kThreads, stream), step,
                   int(step.sharing())));
}

}  // namespace

bool tunedAttention(const Attend& step, Stream stream) {
    constexpr Index kMostSide = 1 << 30, kMostHeads = 1 << 15;
    const Index size = step.size();
    const auto rowsFit = [&](const Matrix& x) { return isInQuads(x.data, {x.stride[0], size}); };
    const auto cacheFits = [](const View<float, 3>& x) {
        return isInQuads(x.data, {x.stride[0], x.stride[1]});
    };
    if (size > 4 * kWarpSize || step.heads() > kMostHeads ||
        std::max(step.keys.shape[1], step.q.shape[0]) > kMostSide || !rowsFit(step.q) ||
        !rowsFit(step.k) || !rowsFit(step.v) || !cacheFits(step.keys) || !cacheFits(step.values))
        return false;
    if (step.q.shape[0] == 1)
        size <= 64 ? launchAs<Plan<1, 16>>(step, stream) : launchAs<Plan<1, 32>>(step, stream);
    else
        size <= 64 ? launchAs<Plan<4, 16>>(step, stream) : launchAs<Plan<4, 32>>(step, stream);
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu
