// Choosing the layers, the slices and the warps of a launch of strips.cu.
#include "fast/mlp/cut.cuh"
#include "fast/swizzle.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

int weightLines(const Step& step, int width, Arithmetic arithmetic) {
    return chunksIn(step.inputs) * partsOf(arithmetic) * width;
}

/// Fills in the places in shared memory, and returns whether there is room.
bool layOut(StripsLaunch& launch, const Segment& segment) {
    const auto [arithmetic, width, sliced] = launch.form;
    const int room = sharedRoom() / int{sizeof(Line)};
    Cut& cut = launch.cut;
    int narrow = 0;
    for (const Step& step : segment.all().subspan(sliced ? 1 : 0))
        narrow += compactConstants(arithmetic) / 32 +
                  weightLines(step, widthFor(step.outputs), arithmetic);
    if (sliced) {
        const int sums = cut.ways > 1 ? int(launch.warps) * linesOfSums(arithmetic, width) : 0,
                  all = weightLines(segment.steps[0], width, arithmetic),
                  ring = stagesFor(compiledFor()) * cut.ways * partsOf(arithmetic) * width;
        // On Hopper a short launch leaves half the room to the next, which starts early.
        const int wanted = cut.rounds == 1 && compiledFor() >= 90 ? room / 2 : room;
        cut.streams = ring < all && kConstantLines + all + sums + narrow > wanted;
        cut.sumsAt = kConstantLines + (cut.streams ? ring : all);
        cut.narrowAt = cut.sumsAt + sums;
    }
    cut.end = cut.narrowAt + narrow;
    return cut.end <= room;
}

std::optional<StripsLaunch> inForm(const Form& form, const Segment& segment, Index batch) {
    constexpr Index kMostInY = 65535, kMostWays = 8;
    constexpr Index kMostSharing = 12;  // warps in a block whose strips have several ways
    const Step& first = segment.steps[0];
    const int gpu = compiledFor();
    const Index slices = ceilDiv(first.outputs, form.width), processors = processorCount(),
                shares = ceilDiv(batch, Index{form.strips(gpu)} * kRows),
                most = form.mostWarps(gpu);

    // A block for each multiprocessor, unless that leaves many without.
    Index down = processors / slices;
    if (processors % slices > processors / 8)
        down = std::clamp(ceilDiv(shares, most), std::max<Index>(down, 1), kMostInY);
    const Index own = ceilDiv(shares, down), rounds = ceilDiv(own, most),
                atOnce = roundUp(ceilDiv(own, rounds), form.inFours(gpu) ? 4 : 1);
    // Without cp.async, warps that have no rows still help to fetch the weights.
    const Index least = gpu < 80 ? 2 * kSchedulers : kSchedulers;
    Index ways = 1;
    while (form.sliced && ways < std::min<Index>(chunksIn(first.inputs), kMostWays) &&
           2 * ways * atOnce <= std::min<Index>(most, kMostSharing))
        ways *= 2;
    for (; ways > 0; ways /= 2) {
        StripsLaunch launch{form,
                            {int(ways), int(rounds)},
                            slices,
                            std::min(down, ceilDiv(shares, std::max(atOnce, 2 / ways))),
                            std::max(atOnce * ways, least)};
        if (layOut(launch, segment)) return launch;
    }
    return std::nullopt;
}

/// In units of a strip times a chunk of inputs, for one output. On Hopper, the slices that this
/// picks take 1 % longer than the best, on average.
Index timeOf(const StripsLaunch& launch, const Step& step) {
    constexpr Index kTaking = 48;  // making a chunk ready, as so many more outputs
    constexpr Index kWaiting = 2;  // a turn's latencies, as so many more warps on a scheduler
    const Index chunks = chunksIn(step.inputs), width = launch.form.width,
                turn = (ceilDiv(launch.warps, kSchedulers) + kWaiting) * (kTaking + width),
                round = ceilDiv(chunks, launch.cut.ways) * turn + chunks * width;
    return launch.cut.rounds * round * ceilDiv(launch.slices * launch.down, processorCount());
}

}  // namespace

std::optional<StripsLaunch> cutUp(const Segment& segment, const Pass& pass) {
    const Arithmetic arithmetic = arithmeticOf(pass);
    const Step& first = segment.steps[0];
    if (segment.depth > 1) {
        int width = 0;
        for (const Step& step : segment.all()) width = std::max(width, widthFor(step.outputs));
        // Floats have no registers to spare for rows that are wide only at the start.
        const bool sliced = first.inputs > (arithmetic == Arithmetic::Half ? kWidest : width);
        if (!sliced) width = std::max(width, widthFor(first.inputs));
        return inForm({arithmetic, width, sliced}, segment, batchOf(pass));
    }
    std::optional<StripsLaunch> best;
    for (int width = arithmetic == Arithmetic::Half ? 32 : 16;
         width <= kWidest && (!best || width < 2 * first.outputs); width *= 2)
        if (const auto launch = inForm({arithmetic, width, true}, segment, batchOf(pass)))
            if (!best || timeOf(*launch, first) < timeOf(*best, first)) best = launch;
    return best;
}

int depthInStrips(const Segment& most, const Pass& pass) {
    // While most of the GPU idles, a layer of over 32 KiB is done sooner in thin slices.
    const bool idle = batchOf(pass) < 30 * Index{processorCount()};
    const auto standsAlone = [&](const Step& step) {
        return step.outputs > kWidest ||
               (idle && weightLines(step, widthFor(step.outputs), arithmeticOf(pass)) > 256);
    };
    Segment some = most;
    some.depth = int(std::ranges::find_if(most.all(), standsAlone) - most.all().begin());
    // Slices that must stream their weights are better off with all the room, and any width.
    const auto fits = [&] {
        const std::optional<StripsLaunch> launch = cutUp(some, pass);
        return launch && !launch->cut.streams;
    };
    while (some.depth > 1 && !fits()) --some.depth;
    return std::max(some.depth, 1);
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
