// A pass on the GPU is cut into segments, each of them one launch. The first line that fits
// decides:
//
//     a few rows, or floats with few terms in each sum       floats.cu
//     a layer that our kernels cannot take, or not exactly   layer.cu
//     a large batch on Hopper, and wide layers that fit      hopper/mlp_tiles.cu
//     a large product at which cuBLASLt is fast              layer.cu
//     any other layer, and the narrow ones that follow it    strips.cu
//
// The thresholds were measured on Hopper. `tensorf bench mlp --sweep` shows the result.
#include "fast/mlp/activations.cuh"
#include "fast/mlp/network.cuh"
#include "fast/scratch.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

using mlp::Arithmetic;

enum class Way { Layer, Floats, Strips, Tiles };

bool mayFuse(const Pass& pass) {
    return pass.options.kernel != Kernel::Layers && !pass.options.checkFinite;
}

/// The layers from `first` on that our kernels can multiply.
mlp::Segment longestFrom(const Network& network, std::size_t first, Arithmetic arithmetic) {
    mlp::Segment segment{network.constants[int(arithmetic)], 0, {}};
    for (const Network::Layer& layer : std::span(network.layers).subspan(first)) {
        if (segment.depth == mlp::kMostSteps || layer.steps[int(arithmetic)].inputs == 0) break;
        segment.steps[segment.depth++] = layer.steps[int(arithmetic)];
    }
    return segment;
}

/// Whether tiles are the fastest way for the segment's first `depth` layers.
[[maybe_unused]] bool tilesPay(const mlp::Segment& segment, int depth, Index batch,
                               bool againstLibrary) {
    Index weights = 0, outputs = 0;  // the most of any layer
    for (const mlp::Step& step : segment.all().first(depth)) {
        weights = std::max(weights, Index{step.inputs} * step.outputs);
        outputs = std::max<Index>(outputs, step.outputs);
    }
    const Index rows = batch / processorCount();
    if (outputs <= mlp::widthFor(1)) return false;  // half of a tile would be padding
    const bool large = weights >= 1 << 18;
    if (!againstLibrary) return (depth > 1 || large) && rows >= (large ? 44 : 20);
    // Against its tensor cores they gain only by keeping wide values on the chip to the end.
    return depth > 1 && depth == segment.depth && outputs > mlp::kWidest && !large &&
           rows >= (weights > 1 << 17 ? 24 : 12);
}

/// In floats cuBLASLt uses no tensor cores. In TF32 its way takes a second kernel, for the
/// activation, which only long sums make up for.
bool libraryIsFast(const mlp::Step& step, Arithmetic arithmetic) {
    return arithmetic == Arithmetic::Half ||
           (arithmetic == Arithmetic::Rounded && step.inputs > 512);
}

/// `strips` is how many layers strips.cu could take.
bool isForLibrary(const mlp::Step& step, int strips, const Pass& pass) {
    // A GeForce's tensor cores are too slow for three products.
    const bool slow = mlp::arithmeticOf(pass) == Arithmetic::Split && !facts().fastTensorCores;
    if (!slow && !libraryIsFast(step, mlp::arithmeticOf(pass))) return false;
    // A small layer gains more by keeping its outputs on the chip, or if they are no whole pieces.
    const int small = (compiledFor() < 80 ? 1 : 2) * mlp::kWidest * mlp::kWidest;
    if (step.outputs <= mlp::kWidest && step.inputs * mlp::widthFor(step.outputs) <= small &&
        (strips > 1 || step.outputs % 8 != 0))
        return false;
    // Multiply-adds for each multiprocessor. Without cp.async, many weights come too slowly.
    const double most = compiledFor() >= 90 || slow                 ? 1.1e6
                        : compiledFor() >= 80 || step.inputs <= 256 ? 8e5
                                                                    : 0;
    const int launches = mlp::arithmeticOf(pass) == Arithmetic::Rounded ? 2 : 1;  // the library's
    return double(batchOf(pass)) * std::max(step.inputs, mlp::kChunk) *
               std::max(step.outputs, mlp::kWidest) >
           launches * most * processorCount();
}

/// With fewer terms in a sum the tensor cores could have over twice cuBLAS's error, which is
/// smallest at small batches, where it splits its sums.
double leastTerms(const Pass& pass) {
    return batchOf(pass) < 32 * Index{processorCount()} ? 24 : 15;
}

/// Whether rows that are nearly all zeros would leave too few, in every layer.
bool needsExactFactors(const Network& network, const Pass& pass) {
    return mlp::arithmeticOf(pass) == Arithmetic::Split && network.termsOnOneHot < leastTerms(pass);
}

/// `narrow` is how many narrow layers strips.cu could take, which in F16 is quicker.
bool isForFloats(const Network& network, std::size_t layer, const Pass& pass, int narrow) {
    const LayerView& next = network.layers[layer].floats;
    const Index batch = batchOf(pass),
                weights = next.isLinear() ? next.inputs() * next.outputs() : 0;
    constexpr Index kMostInHalves = 1 << 18;  // of weights, which floats.cu reads as floats
    if (mlp::arithmeticOf(pass) == Arithmetic::Half)
        return batch <= network.rowsAtOnce ? narrow < std::ssize(network.layers)
                                           : batch <= 2 && narrow < 2 && weights <= kMostInHalves;
    if (network.terms < leastTerms(pass) || batch <= std::max<Index>(8, network.rowsAtOnce))
        return true;
    // cuBLASLt is faster on a large layer. And from eight rows a multiprocessor on, one thread
    // makes a whole sum, which must then be short to be as accurate.
    if (needsExactFactors(network, pass))
        return weights <= 1 << 14 &&
               (next.inputs() <= mlp::kChunk || batch <= 8 * Index{processorCount()});
    // Without cp.async, or on slow tensor cores, it also wins while a multiprocessor has little
    // work.
    constexpr Index kLittle = 1 << 17;  // multiply-adds
    return (compiledFor() < 80 || !facts().fastTensorCores) &&
           batch * std::max(weights, kLittle / 2) <= kLittle * processorCount();
}

/// The segment that starts at a layer. With `only`, that kernel takes all that it can.
std::pair<Way, mlp::Segment> choose(const Network& network, std::size_t layer, const Pass& pass,
                                    std::optional<FusedKernel> only) {
    const Arithmetic arithmetic = mlp::arithmeticOf(pass);
    mlp::Segment segment = longestFrom(network, layer, arithmetic);
    const auto take = [&](int depth, Way way) {
        return segment.depth = depth, std::pair{way, segment};
    };
    if (!mayFuse(pass)) return take(1, Way::Layer);
    const int strips = segment.depth > 0 ? mlp::depthInStrips(segment, pass) : 0;
    const mlp::Step& first = segment.steps[0];
    const int narrow = first.inputs <= mlp::kWidest ? strips : 0;
    if (only ? only == FusedKernel::Floats : isForFloats(network, layer, pass, narrow)) {
        const int depth = mlp::depthInFloats(network, layer, batchOf(pass));
        return depth > 0 ? take(depth, Way::Floats) : take(1, Way::Layer);
    }
    if (segment.depth == 0 || (!only && needsExactFactors(network, pass)))
        return take(1, Way::Layer);
    const bool ours = only || pass.options.kernel == Kernel::Fused,
               againstLibrary = !ours && libraryIsFast(first, arithmetic);

    if constexpr (!kEmulated)
        if (only ? only == FusedKernel::Tiles : network.onHopper && narrow < segment.depth) {
            const int depth = mlp::depthOnTiles(segment, pass);
            if (depth > 0 && (only || tilesPay(segment, depth, batchOf(pass), againstLibrary)))
                return take(depth, Way::Tiles);
        }
    return !ours && isForLibrary(first, strips, pass) ? take(1, Way::Layer)
                                                      : take(strips, Way::Strips);
}

/// The values between two segments: two matrices that take turns, with rows of whole pieces.
template <class T>
class Hidden {
public:
    Hidden(const Network& network, const Pass& pass) : batch_(batchOf(pass)) {
        for (const Network::Layer& layer :
             std::span(network.layers).first(network.layers.size() - 1))
            room_ = std::max(room_, batch_ * roundUp(layer.floats.outputs(), 8));
        std::span<float> floats = pass.workspace;
        if (floats.empty()) {
            Tensorf<1>& own = perThreadAndDevice<Workspace>().memory;
            const Index size = 2 * room_ * Index{sizeof(T)} / Index{sizeof(float)} + kForCublas;
            if (own.size() < size) own = Tensorf<1>({size}, Place::Device);
            floats = {own.data(), std::size_t(own.size())};
        }
        // A workspace may have no room to spare for alignment. That costs only time.
        const std::size_t bytes = 2 * room_ * sizeof(T);
        std::span memory = std::as_writable_bytes(floats);
        if (alignedPart(memory).size() >= bytes) memory = alignedPart(memory);
        data_ = reinterpret_cast<T*>(memory.data());
        options = {.precision = pass.options.precision,
                   .stream = pass.stream,
                   .workspace = memory.subspan(bytes)};
    }

    View<T, 2> next(Index width) {
        return {data_ + turn_++ % 2 * room_, {batch_, width}, {roundUp(width, 8), 1}};
    }

    MatmulOptions options;  // with what is left of the workspace

private:
    Index batch_, room_ = 0, turn_ = 0;
    T* data_;
};

template <class T>
void requireFiniteRows(View<T, 2> rows, const std::string& name, Stream stream) {
    requireFinite(Tensor<T, 2>::wrap(rows.data, rows.shape, rows.stride, Place::Device), name,
                  stream);
}

template <class T>
void runSegments(const Network& network, Pass pass, InAndOut<T> all,
                 std::optional<FusedKernel> only) {
    std::optional<Hidden<T>> made;  // one launch needs none
    const auto hidden = [&]() -> Hidden<T>& { return made ? *made : made.emplace(network, pass); };
    if (pass.options.checkFinite) requireFiniteRows(all.x, "the input", pass.stream);
    View<T, 2> in = all.x;
    for (std::size_t first = 0, end = 0; first < network.layers.size(); first = end) {
        const auto [way, segment] = choose(network, first, pass, only);
        end = first + segment.depth;
        const LayerView &next = network.layers[first].floats,
                        &last = network.layers[end - 1].floats;
        // Rows that end in a part of a piece are slow. The weights in F16 have zeros to fill it up.
        const bool pads =
            way == Way::Layer ? sizeof(T) == 2 && next.isLinear() : way != Way::Floats;
        if (!pads) in.shape[1] = next.inputs();
        const Index width = roundUp(last.outputs(), pads && !isCostly(last.activation) ? 8 : 1);
        const View<T, 2> out = end == network.layers.size() ? all.y : hidden().next(width);
        pass.rows = InAndOut<T>{std::exchange(in, out), out};

        if (way == Way::Layer) runLayer(network.layers[first], pass, hidden().options);
        if (way == Way::Floats) mlp::runInFloats(network, first, pass);
        if (way == Way::Strips) mlp::runInStrips(segment, pass);
        if constexpr (!kEmulated)
            if (way == Way::Tiles) mlp::runOnTiles(segment, pass);
        if (pass.options.checkFinite)
            requireFiniteRows(out, "the output of layer " + std::to_string(first), pass.stream);
    }
}

/// A last round of tiles that is nearly empty would take as long as a full one.
Index rowsLeftOver(const Network& network, const Pass& pass) {
    const Index batch = batchOf(pass), round = Index{128} * processorCount();
    if (batch < round || batch > 4 * round || batch % round > round / 4) return 0;
    for (std::size_t first = 0; first < network.layers.size(); ++first)
        if (choose(network, first, pass, {}).first == Way::Tiles) return batch % round;
    return 0;
}

}  // namespace

void runNetwork(const Network& network, const Pass& pass, std::optional<FusedKernel> only) {
    const auto run = [&](Index first, Index count) {
        const auto part = [&](auto both) {
            for (auto* rows : {&both.x, &both.y})
                rows->data = &(*rows)(first, 0), rows->shape[0] = count;
            runSegments(network, {both, pass.options, pass.stream, pass.workspace}, both, only);
        };
        if (count > 0) std::visit(part, pass.rows);
    };
    const Index rest = only ? 0 : rowsLeftOver(network, pass);
    run(0, batchOf(pass) - rest), run(batchOf(pass) - rest, rest);
}

}  // namespace tensorf::inline linked::detail::gpu
