// Layers whose outputs sum few terms, in plain floats and without the weights that are zero. The
// tensor cores' operands would lose more than such a sum's own rounding does.
//
// A block takes some rows through all the layers, in shared memory. A thread computes a group of
// four outputs for a stack of rows: of four, so that a weight is loaded once for them, or of one if
// the batch is too small to keep the GPU busy that way.
#include "fast/mlp/activations.cuh"
#include "fast/mlp/kernels.h"
#include "fast/swizzle.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

constexpr int kMostThreads = 256, kThreadsOnProcessor = 1024;

/// One column of some neighbouring rows.
template <int kHeight>
struct alignas(kHeight * sizeof(float)) Stack {
    float rows[kHeight];
};

/// Shared memory is │ constants, if kept │ a mark for each row │ two (width, pitch) of stacks │
struct Cut {
    int height, stacks;  // in a block: a power of two
    int width;           // of the widest layer, in whole groups
    int kept;            // constants

    /// Odd, so that neighbouring columns lie in different banks.
    constexpr int pitch() const { return stacks | 1; }
    constexpr int rows() const { return height * stacks; }
    constexpr Index bytes() const {
        return (kept + rows() + Index{2} * width * pitch() * height) * Index{sizeof(float)};
    }
};

template <int kHeight>
struct Rows {
    using Own = Stack<kHeight>;

    const Cut& cut;
    Own* marks;
    Own *in = marks + cut.stacks, *out = in + cut.width * cut.pitch();
    const int stack = int(threadIdx.x) & (cut.stacks - 1);
    const int first = int(threadIdx.x) / cut.stacks, apart = int(blockDim.x) / cut.stacks;

    /// Calls visit(stack, column), with neighbouring columns for neighbouring threads.
    template <class Visit>
    __device__ void eachStack(unsigned columns, const Visit& visit) const {
#pragma unroll 2
        for (unsigned i = threadIdx.x; i < columns * cut.stacks; i += blockDim.x)
            visit(int(i / columns), int(i % columns));
    }

    /// Past the end, the last row stands in.
    __device__ void load(const View<float, 2>& x, Index firstRow) const {
        if (int(threadIdx.x) < cut.rows()) reinterpret_cast<float*>(marks)[threadIdx.x] = -0.f;
        eachStack(unsigned(x.shape[1]), [&](int number, int column) {
            Own values;
#pragma unroll
            for (int i = 0; i < kHeight; ++i)
                values.rows[i] = x(min(firstRow + number * kHeight + i, x.shape[0] - 1), column);
            in[column * cut.pitch() + number] = values;
        });
    }

    __device__ void store(const View<float, 2>& y, Index firstRow) const {
        eachStack(unsigned(y.shape[1]), [&](int number, int column) {
            const Own values = in[column * cut.pitch() + number], added = marks[number];
#pragma unroll
            for (int i = 0; i < kHeight; ++i)
                if (const Index row = firstRow + number * kHeight + i; row < y.shape[0])
                    y(row, column) = values.rows[i] + added.rows[i];
        });
    }

    /// A weight of zero still makes a NaN of an infinity. So an input that is not finite leaves a
    /// NaN among the marks, which is added to all of its row's outputs.
    __device__ void mark(int inputs) const {
        Own zeros{};
        for (int column = first; column < inputs; column += apart) {
            const Own values = in[column * cut.pitch() + stack];
#pragma unroll
            for (int i = 0; i < kHeight; ++i) zeros.rows[i] += 0 * values.rows[i];
        }
#pragma unroll
        for (int i = 0; i < kHeight; ++i)
            if (isnan(zeros.rows[i])) atomicExch(&marks[stack].rows[i], NAN);
    }

    __device__ void addTerms(float4 (&sums)[kHeight], Terms terms) const {
#pragma unroll
        for (int term = 0; term < 4; ++term) {
            const Own x = in[terms.inputs[term] * cut.pitch() + stack];
            const float* w = terms.weights[term];
#pragma unroll
            for (int i = 0; i < kHeight; ++i)
                sums[i] = {fmaf(x.rows[i], w[0], sums[i].x), fmaf(x.rows[i], w[1], sums[i].y),
                           fmaf(x.rows[i], w[2], sums[i].z), fmaf(x.rows[i], w[3], sums[i].w)};
        }
    }

    __device__ void through(const Step& step, const float* constants) {
        for (int number = first; 4 * number < step.outputs; number += apart) {
            const Group group = reinterpret_cast<const Group*>(constants + step.bias)[number];
            float4 sums[kHeight] = {};
#pragma unroll(kHeight == 1 ? 4 : 2)
            for (int i = 0; i < group.count; ++i)
                addTerms(sums, reinterpret_cast<const Terms*>(constants + group.first)[i]);
            Own y[4];
#pragma unroll
            for (int i = 0; i < kHeight; ++i) {
                const float4 sum = sums[i],
                             done = activated(
                                 step.activation,
                                 overflowMarked({sum.x + group.bias[0], sum.y + group.bias[1],
                                                 sum.z + group.bias[2], sum.w + group.bias[3]}));
                y[0].rows[i] = done.x, y[1].rows[i] = done.y, y[2].rows[i] = done.z,
                y[3].rows[i] = done.w;
            }
#pragma unroll
            for (int i = 0; i < 4; ++i) out[(4 * number + i) * cut.pitch() + stack] = y[i];
        }
        mark(step.inputs);
        Own* const done = out;
        out = in, in = done;
    }
};

template <int kHeight, bool kKeeps>
__global__ void __launch_bounds__(kMostThreads, kThreadsOnProcessor / kMostThreads)
    sparseKernel(const __grid_constant__ View<float, 2> x, const __grid_constant__ View<float, 2> y,
                 const __grid_constant__ Segment segment, const __grid_constant__ Cut cut) {
    extern __shared__ float4 sparseMemory[];
    Rows<kHeight> rows{cut, reinterpret_cast<Stack<kHeight>*>(sparseMemory + cut.kept / 4)};
    const int start = segment.steps[0].bias;
    const float* constants =
        kKeeps ? reinterpret_cast<float*>(sparseMemory) - start : segment.constants;
    copyTogether(sparseMemory, segment.constants + start, cut.kept / 4);
    commitCopies();
    awaitEarlierKernel();
    for (Index row = Index{blockIdx.x} * cut.rows(); row < x.shape[0];
         row += Index{gridDim.x} * cut.rows()) {
        rows.load(x, row);
        awaitCopies<0>();
        __syncthreads();
#pragma unroll 1
        for (int i = 0; i < segment.depth; ++i) {
            rows.through(segment.steps[i], constants);
            __syncthreads();
        }
        rows.store(y, row);
        __syncthreads();
    }
}

/// Rows are halved until each multiprocessor has a block. For a large batch it needs room for two.
Cut cutFor(const Segment& segment, Index batch) {
    const Index share = ceilDiv(batch, processorCount());
    Cut cut{4, 1, segment.steps[0].inputs, 0};
    for (const Step& step : segment.all()) cut.width = std::max(cut.width, step.outputs);
    cut.width = int(roundUp(cut.width, 4));
    if (share * cut.width / 4 <= Index{2} * kMostThreads || cut.bytes() > sharedRoom())
        cut.height = 1;
    const Index room = sharedRoom() / (cut.height == 1 ? 1 : 2);
    if (cut.bytes() + segment.constantCount() * Index{sizeof(float)} <= room / 2)
        cut.kept = segment.constantCount();
    cut.stacks = kWarpSize;
    while (cut.stacks > 1 && (cut.bytes() > room || cut.rows() >= 2 * share)) cut.stacks /= 2;
    return cut;
}

}  // namespace

bool fitsSparse(Index width) {
    return Cut{1, 1, int(roundUp(width, 4)), 0}.bytes() <= sharedRoom();
}

void runSparse(const Segment& segment, const Pass& pass) {
    const Cut cut = cutFor(segment, batchOf(pass));
    const int threads =
        cut.stacks * cut.width / 4 > kMostThreads / 2 ? kMostThreads : kMostThreads / 2;
    const Index together =
        std::min<Index>(sharedRoom() / cut.bytes(), kThreadsOnProcessor / threads);
    const Grid grid{.blocks = unsigned(
                        std::min(ceilDiv(batchOf(pass), cut.rows()), together * processorCount())),
                    .threads = unsigned(threads),
                    .stream = pass.stream,
                    .sharedBytes = std::size_t(cut.bytes()),
                    .startsEarly = compiledFor() >= 90};
    const auto kernel = cut.height == 1
                            ? (cut.kept > 0 ? sparseKernel<1, true> : sparseKernel<1, false>)
                            : (cut.kept > 0 ? sparseKernel<4, true> : sparseKernel<4, false>);
    const auto& [x, y] = std::get<InAndOut<float>>(pass.rows);
    launchWithAllShared(kernel, grid, x, y, segment, cut);
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
