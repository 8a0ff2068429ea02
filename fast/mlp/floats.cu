// Layers in plain floats, on any GPU, for where tensor cores do not pay.
//
// A few rows are little arithmetic: their time goes into launches and into waiting for memory. So
// a block asks for all its weights as it starts, and takes as many layers as it has room for. On
// Hopper eight blocks pool their room, for a whole network. Other layers are shared out among many.
//
// In a sum of few terms, the tensor cores' operands would lose more than its own rounding does.
// Such networks run here at any batch.
#include "fast/mlp/floats.cuh"
#include "fast/mlp/network.cuh"
#include "fast/scratch.cuh"

// A cluster's stores came with CUDA 12.1, and from sm_120 on its copies are slow system calls.
#if CUDART_VERSION >= 12010 && __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1200
#define HAS_CLUSTERS
#include "fast/hopper/cluster.cuh"
#endif

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

using Layers = std::span<const Network::Layer>;

constexpr int kWarps = kFloatThreads / kWarpSize;
constexpr int kMostHeight = 8;  // of a few rows: a lane holds four sums for each
constexpr int kResident = 3;    // blocks of many rows that a multiprocessor has registers for

/// A few rows pay for each branch, and for each jump over code that they do not need. So each of
/// these is a copy of the kernel.
enum class Copy { Any, UsualInFloats, UsualInHalves, InCluster, ManyRows };

template <Copy kCopy, int kHeight>
__global__ void __launch_bounds__(kFloatThreads, kCopy == Copy::ManyRows ? kResident : 2)
    floatsKernel(const __grid_constant__ Outer x, const __grid_constant__ Outer y,
                 const __grid_constant__ Plan plan) {
    extern __shared__ float4 floatMemory[];
    if constexpr (kCopy == Copy::Any || kCopy == Copy::ManyRows) {
        FloatBlock<kHeight, kCopy == Copy::ManyRows, OneBlock<false>>{plan, x, y, floatMemory}
            .run();
    } else if constexpr (kCopy != Copy::InCluster) {
        Outer ownX = x, ownY = y;
        ownX.halves = ownY.halves = kCopy == Copy::UsualInHalves;
        FloatBlock<kHeight, false, OneBlock<true>>{plan, ownX, ownY, floatMemory}.run();
    } else {
#ifdef HAS_CLUSTERS
        FloatBlock<kHeight, false, Cluster>{plan, x, y, floatMemory, {floatMemory}}.run();
#endif
    }
}

template <Copy kCopy, int kHeight = kMostHeight>
auto forFewRows(Index height) {
    if constexpr (kHeight > 1)
        if (height < kHeight) return forFewRows<kCopy, kHeight - 1>(height);
    return &floatsKernel<kCopy, kHeight>;
}

/// How many can run at once on the current GPU.
struct Clusters {
    int count = 0;

#if CUDART_VERSION >= 12010 && !defined(TENSORF_EMULATED)
    Clusters() {
        if (compiledFor() < 90 || thisGpu() >= 120) return;
        const auto kernel = forFewRows<Copy::InCluster>(kMostHeight);
        CHECKED(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     sharedRoom()));
        const LaunchConfig config({kBlocksInCluster, kFloatThreads, nullptr,
                                   std::size_t(sharedRoom()), kBlocksInCluster});
        CHECKED(cudaOccupancyMaxActiveClusters(&count, kernel, &config));
    }
#endif
};

// ---- Shared memory ----

struct Cut {
    Index height, shares = 1;  // blocks that share out the outputs
    bool inCluster = false;
    int stacks = 0;     // for many rows, a power of two
    bool keeps = true;  // the weights, in shared memory

    Index rows() const { return height * std::max(stacks, 1); }
};

struct Launch {
    Cut cut;
    int layers;
    Plan plan;
    Index bytes;
};

Index groupsIn(Index width) { return ceilDiv(width, 4); }

/// Nothing if it takes more than `room`. Many rows go to and fro between two places. A few get a
/// new place in each stage, so that no block of a cluster has to wait before it overwrites one.
std::optional<Launch> layOut(Layers layers, const Cut& cut, Index room = sharedRoom()) {
    Launch launch{cut, int(layers.size()), {0, cut.stacks, nullptr, {}}, 0};
    Index used = kMailboxPieces + groupsIn(cut.rows()), widest = layers[0].floats.inputs();
    const auto take = [&](Index pieces) { return int(std::exchange(used, used + pieces)); };
    const auto takeRows = [&](Index width) {
        return take(groupsIn(width) * cut.height * (cut.stacks | 1));
    };
    const bool many = cut.stacks > 0;
    for (const Network::Layer& layer : layers)
        if (many) widest = std::max(widest, layer.floats.outputs());
    int in = takeRows(widest), spare = takeRows(many ? widest : 0);
    for (int from = 0, end = 1; end <= launch.layers; ++end) {
        const LayerView& layer = layers[end - 1].floats;
        const bool last = end == launch.layers, linear = layer.isLinear();
        if (!linear && !last) continue;
        const Groups& groups = layers[end - 1].groups;
        const Index shares = last || cut.inCluster ? cut.shares : 1,
                    share = ceilDiv(groupsIn(layer.outputs()), shares);
        const int out = !linear ? in
                        : many  ? std::exchange(spare, in)
                                : takeRows(last ? 0 : layer.outputs());
        launch.plan.stages[launch.plan.depth++] = {groups,
                                                   int(layer.inputs()),
                                                   int(layer.outputs()),
                                                   layer.activation,
                                                   std::exchange(from, end),
                                                   linear ? end - 1 : end,
                                                   int(share),
                                                   int(shares > 1 ? share : 0),
                                                   std::exchange(in, out),
                                                   out,
                                                   cut.keeps ? take(share * groups.pitch) : -1};
        launch.bytes = used * Index{sizeof(float4)};
        if (launch.bytes > room) return std::nullopt;
    }
    return launch;
}

// ---- The cut ----

/// For so many rows on each multiprocessor. It should have room for two blocks, so that one loads
/// while the other multiplies. Weights that do not fit as well are read through the cache.
std::optional<Launch> forManyRows(Layers layers, Index rows) {
    constexpr int kBusyStacks = 16;  // that give a layer of 64 outputs a job for every thread
    const int most = int(std::bit_floor(std::size_t(std::min<Index>(rows, kFloatThreads) / 4)));
    const auto cut = [](int stacks, bool keeps) { return Cut{4, 1, false, stacks, keeps}; };
    for (int stacks = most; stacks >= std::min(most, kBusyStacks); stacks /= 2)
        if (auto launch = layOut(layers, cut(stacks, true), sharedRoom() / 2)) return launch;
    // A short launch would find that cache cold. Rather, one block takes all the room, and fewer
    // layers.
    if (most < kBusyStacks)
        if (auto launch = layOut(layers, cut(2 * most, true)); launch || layers.size() > 1)
            return launch;
    for (int stacks = most; stacks > 1; stacks /= 2)
        if (auto launch = layOut(layers, cut(stacks, false), sharedRoom() / 2)) return launch;
    return layOut(layers, cut(1, false));
}

/// Whether one block takes the layer in less time than a launch: two jobs for each warp, and 32 KiB
/// of weights.
bool isSmall(const Network::Layer& layer) {
    const Index groups = layer.floats.isLinear() ? groupsIn(layer.floats.outputs()) : 0;
    return groups <= Index{2} * kWarps && groups * layer.groups.pitch <= 2048;
}

/// All these layers in one launch, if they fit and no block has long to work while others idle.
std::optional<Launch> together(Layers layers, Index batch, bool wholeNetwork) {
    const Index rows = ceilDiv(batch, processorCount()),
                clusters = perThreadAndDevice<Clusters>().count;
    if (rows > kMostHeight) return forManyRows(layers, rows);
    const auto isLinear = [](const Network::Layer& layer) { return layer.floats.isLinear(); };
    const bool severalStages = std::ranges::any_of(layers.first(layers.size() - 1), isLinear);
    if (wholeNetwork && severalStages && batch <= clusters * kMostHeight)
        return layOut(layers, {ceilDiv(batch, clusters), kBlocksInCluster, true});
    if (batch < processorCount() && !std::ranges::all_of(layers, isSmall)) return std::nullopt;
    return layOut(layers, {rows});
}

/// The last layer, shared out. Each block repeats the small ones before it, which saves a launch.
/// Once each multiprocessor has four jobs, they get more rows. Shares and then rows are halved
/// while they do not fit.
std::optional<Launch> sharedOut(Layers layers, Index batch) {
    constexpr Index kMostInY = 65535;
    const Layers before = layers.first(layers.size() - 1);
    if (!layers.back().floats.isLinear() || !std::ranges::all_of(before, isSmall) ||
        (batch > kMostHeight && !before.empty()))
        return std::nullopt;
    const Index groups = groupsIn(layers.back().floats.outputs()), processors = processorCount();
    const Index tallest = std::min<Index>(ceilDiv(batch * groups, 4 * processors), kMostHeight);
    for (Index down = ceilDiv(batch, tallest); down <= kMostInY && down < 2 * batch; down *= 2) {
        const Index height = ceilDiv(batch, down),
                    most = std::min<Index>(kWarps, ceilDiv(down * groups, processors));
        for (Index share = most; share > 0; share /= 2)
            if (auto launch = layOut(layers, {height, ceilDiv(groups, share)})) return launch;
        if (auto launch =
                layOut(layers, {.height = height, .shares = ceilDiv(groups, most), .keeps = false}))
            return launch;
    }
    return std::nullopt;
}

std::optional<Launch> launchFor(const Network& network, std::size_t first, Index batch) {
    const auto isUnfit = [](const Network::Layer& layer) {
        return layer.floats.isLinear() ? layer.groups.terms == 0
                                       : layer.floats.outputs() > kMostWidth;
    };
    const Layers rest = Layers(network.layers).subspan(first);
    const Index most =
        std::min<Index>(kMostSteps, std::ranges::find_if(rest, isUnfit) - rest.begin());
    for (Index depth = most; depth > 0; --depth) {
        if (auto launch = together(rest.first(depth), batch, depth == std::ssize(network.layers)))
            return launch;
        if (auto launch = sharedOut(rest.first(depth), batch)) return launch;
    }
    return std::nullopt;
}

auto kernelFor(const Launch& launch, const Pass& pass) {
    const Cut& cut = launch.cut;
    if (cut.stacks > 0) return &floatsKernel<Copy::ManyRows, 4>;
    if (cut.inCluster) return forFewRows<Copy::InCluster>(cut.height);
    if (launch.plan.depth > 1 || !launch.plan.stages[0].isUsual())
        return forFewRows<Copy::Any>(cut.height);
    return arithmeticOf(pass) == Arithmetic::Half ? forFewRows<Copy::UsualInHalves>(cut.height)
                                                  : forFewRows<Copy::UsualInFloats>(cut.height);
}

}  // namespace

int depthInFloats(const Network& network, std::size_t first, Index batch) {
    const std::optional<Launch> launch = launchFor(network, first, batch);
    return launch ? launch->layers : 0;
}

Index rowsAtOnceInFloats(const Network& network) {
    const Index clusters = perThreadAndDevice<Clusters>().count;
    for (Index rows = clusters * kMostHeight; rows > 0; rows -= clusters)
        if (const auto launch = launchFor(network, 0, rows);
            launch && launch->layers == std::ssize(network.layers) &&
            (launch->cut.inCluster || launch->cut.shares == 1))
            return rows;
    return 0;
}

void runInFloats(const Network& network, std::size_t first, const Pass& pass) {
    Launch launch = launchFor(network, first, batchOf(pass)).value();
    launch.plan.layers = network.viewsOnDevice + first;
    const Cut& cut = launch.cut;
    const Index down = ceilDiv(batchOf(pass), cut.rows()),
                resident =
                    std::min<Index>(sharedRoom() / launch.bytes, kResident) * processorCount();
    const Grid grid{.blocks = dim3(unsigned(cut.shares),
                                   unsigned(cut.stacks > 0 ? std::min(down, resident) : down)),
                    .threads = kFloatThreads,
                    .stream = pass.stream,
                    .sharedBytes = std::size_t(launch.bytes),
                    .blocksInCluster = unsigned(cut.inCluster ? kBlocksInCluster : 1),
                    .startsEarly = compiledFor() >= 90};
    const auto kernel = kernelFor(launch, pass);
    const auto run = [&](const auto& rows) {
        launchWithAllShared(kernel, grid, Outer(rows.x), Outer(rows.y), launch.plan);
    };
    std::visit(run, pass.rows);
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
