// Layers on the tensor cores of any GPU from sm_75 on. Read packing.h, rows.cuh, operand.cuh,
// product.cuh, values.cuh, cut.cuh and slice.cuh first, in that order.
//
// A warp takes a strip of 16 rows through a slice of a layer's outputs. If that slice is all of
// them, the strip goes on in registers through the narrow layers that follow, whose weights lie in
// shared memory. A block stays for strip after strip.
#include "fast/mlp/slice.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

/// In place of a Slice, if the first layer is narrow too. Calls use(inputs, first row) for each of
/// this warp's strips.
template <Arithmetic kArithmetic, int kWidth, class T, class Use>
__device__ void eachStripOf(const Outside<T>& x, const Use& use) {
    constexpr Form kForm{kArithmetic, kWidth, false};
    constexpr int kStrips = kForm.strips(kCompilingFor);
    constexpr bool kInFours = kForm.inFours(kCompilingFor);
    // If registers cannot hold the next rows, the cache does.
    constexpr bool kLoadsAhead = kForm.rowBytes() <= (kInFours && sizeof(T) == 2 ? 256 : 128);
    using Rows = Values<kArithmetic, kWidth, kStrips, kInFours>;

    const int warp = warpOfThread();
    const Index apart = rowsInRound(kStrips);
    Index row = firstRowOf(warp, kStrips);
    // Four warps in step all go on while the first of them has rows.
    const Index end = x.rows + row - firstRowOf(kInFours ? warp / 4 * 4 : warp, kStrips);
    const auto prefetch = [&](Index first) {
#pragma unroll
        for (int i = 0; i < Rows::kChunks * kStrips; ++i)
            x.prefetch(first + Index{i % kStrips} * kRows, i / kStrips);
    };
    prefetch(row);
    const Place<T> place = x.placeAt(row);
    commitCopies();
    awaitEarlierKernel();
    Rows values;
    values.load(x, place);  // the weights are still on their way
    awaitCopies<0>();
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if (kInFours) showWritesToProducts();
#endif
    __syncthreads();
    if (row >= end) return;
#pragma unroll 1
    for (;;) {
        const bool goesOn = row + apart < end;
        Rows next{};
        if (goesOn) kLoadsAhead ? next.load(x, x.placeAt(row + apart)) : prefetch(row + apart);
        use(values, row);
        if (!goesOn) return;
        row += apart;
        if (!kLoadsAhead) next.load(x, x.placeAt(row));
        values = next;
    }
}

// In a short launch, branches take longer than the products. So the usual ones have a copy of the
// kernel in which the compiler knows the answers. Their x is made of whole pieces, and they are
//
//     one thin slice, without a costly activation, that takes one round and no ring; or
//     narrow layers in F16: some of one width with a ReLU, then up to 32 outputs without.

constexpr bool hasUsualCopy(const Form& form) {
    return form.sliced ? form.rowBytes() <= 128 : form.arithmetic == Arithmetic::Half;
}

constexpr Step usualStep(int width, bool last) {
    Step step{};
    step.inputs = width, step.outputs = last ? widthFor(1) : width;
    step.activation = last ? Activation::None : Activation::Relu;
    return step;
}

bool isUsual(const Segment& segment, const StripsLaunch& launch) {
    const int width = launch.form.width;
    if (launch.form.sliced)
        return segment.depth == 1 && !isCostly(segment.steps[0].activation) &&
               launch.cut.rounds == 1 && !launch.cut.streams;
    return std::ranges::all_of(segment.all(), [&](const Step& step) {
        const Step usual = usualStep(width, &step == &segment.all().back());
        return !step.careful && step.activation == usual.activation &&
               chunksIn(step.inputs) == chunksIn(width) && widthFor(step.outputs) == usual.outputs;
    });
}

/// Through the segment's narrow layers, which start at `layer`, and the costly activations of all.
template <int kWidth, bool kSliced, bool kUsual, class Rows>
__device__ void goOn(Rows& values, const Segment& segment, Line* layer, int firstOutput) {
    if constexpr (!kUsual) {
#pragma unroll 1
        for (int i = 0; i < segment.depth; ++i) {
            const Step& step = segment.steps[i];
            if constexpr (kWidth >= widthFor(1))
                if (!kSliced || i > 0) layer = values.through(step, layer);
            if (__builtin_expect(isCostly(step.activation), 0))
                values.activate(step.activation, step.outputs - firstOutput);
        }
    } else if constexpr (!kSliced) {
        int hidden = segment.depth - 1;
#pragma unroll 1
        do layer = values.through(usualStep(kWidth, false), layer);
        while (--hidden > 0);
        values.through(usualStep(kWidth, true), layer);
    }
}

template <Arithmetic kArithmetic, int kWidth, bool kSliced>
constexpr int kMostThreads =
    Form{kArithmetic, kWidth, kSliced}.mostWarps(kCompilingFor) * kWarpSize;

/// Blocks with the same rows run together, so that only one of them waits for the memory.
template <Arithmetic kArithmetic, int kWidth, bool kSliced, bool kUsual,
          class T = Stored<kArithmetic>>
__global__ void __launch_bounds__((kMostThreads<kArithmetic, kWidth, kSliced>), 1)
    stripsKernel(const __grid_constant__ Outside<T> x, const __grid_constant__ Outside<T> y,
                 const __grid_constant__ Cut cut, const __grid_constant__ Segment segment) {
    extern __shared__ __align__(1024) Line lines[];
    Line* const narrow = lines + (kSliced ? cut.narrowAt : 0);
    if (!kSliced || (!kUsual && segment.depth > 1))
        copyTogether(narrow, segment.steps[kSliced ? 1 : 0].compact, 8 * (cut.end - cut.narrowAt));

    Outside<T> ownX = x;
    Cut ownCut = cut;
    if (kUsual) ownX.ragged = INT_MAX, ownCut.rounds = 1, ownCut.streams = false;
    const int first = kSliced ? int(blockIdx.x) * kWidth : 0;  // output
    const auto finish = [&](auto& values, Index row) {
        goOn<kWidth, kSliced, kUsual>(values, segment, narrow, first);
        values.store(y, y.placeAt(row), first);
    };
    if constexpr (kSliced)
        Slice<kArithmetic, kWidth>(ownX, segment, ownCut, lines).eachStrip(finish);
    else
        eachStripOf<kArithmetic, kWidth>(ownX, finish);
}

template <Arithmetic kArithmetic, int kWidth, bool kSliced>
auto copyFor(bool usual) {
    if constexpr (hasUsualCopy({kArithmetic, kWidth, kSliced}))
        if (usual) return &stripsKernel<kArithmetic, kWidth, kSliced, true>;
    return &stripsKernel<kArithmetic, kWidth, kSliced, false>;
}

template <Arithmetic kArithmetic, int kWidth = kWidest>
auto kernelFor(const Form& form, bool usual) {
    if constexpr (kWidth > kLeastWidth<kArithmetic>)
        if (form.width < kWidth) return kernelFor<kArithmetic, kWidth / 2>(form, usual);
    if constexpr (kWidth >= widthFor(1))
        if (!form.sliced) return copyFor<kArithmetic, kWidth, false>(usual);
    return copyFor<kArithmetic, kWidth, true>(usual);
}

}  // namespace

void runInStrips(const Segment& segment, const Pass& pass) {
    const StripsLaunch launch = cutUp(segment, pass).value();
    const Grid grid{.blocks = dim3(unsigned(launch.slices), unsigned(launch.down)),
                    .threads = unsigned(launch.warps) * kWarpSize,
                    .stream = pass.stream,
                    .sharedBytes = launch.cut.end * sizeof(Line),
                    .startsEarly = compiledFor() >= 90};
    withArithmetic(pass, [&]<Arithmetic kArithmetic>(const auto& rows) {
        const Outside<Stored<kArithmetic>> x(rows.x), y(rows.y);
        const bool usual = x.ragged == INT_MAX && isUsual(segment, launch);
        launchWithAllShared(kernelFor<kArithmetic>(launch.form, usual), grid, x, y, launch.cut,
                            segment);
    });
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
