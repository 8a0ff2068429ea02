// Scaling and splitting weights, and laying them out as each kernel reads them.
//
// mma's manual fixes which lane holds which position of a product. But a sum may take its terms in
// any order, and outputs may be numbered at will. The weights are shuffled here, once, so that a
// lane's inputs and outputs can be whole pieces of a row, which it moves with one instruction.
#include "fast/mlp/packing.h"

#include <bit>

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

/// The power of two at or below a size. 0 for one too small to have an inverse.
float powerBelow(float size) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(size) & 0x7f800000);
}

/// A layer's weights as F16: (parts, outputs, inputs), padded with zeros to whole chunks.
using Parts = Tensor<F16, 3>;

/// Divides each row by its scale, and then each column by its own.
void findScales(const LayerView& layer, float* outputScales, float* inputScales) {
    for (Index out = 0; out < layer.outputs(); ++out) {
        float largest = 0x1p-126f;
        for (Index in = 0; in < layer.inputs(); ++in)
            largest = std::max(largest, std::abs(layer.weight(out, in)));
        outputScales[out] = powerBelow(largest);
        for (Index in = 0; in < layer.inputs(); ++in)
            inputScales[in] = std::max(
                inputScales[in], powerBelow(std::abs(layer.weight(out, in)) / outputScales[out]));
    }
}

/// Also appends the layer's constants.
Parts splitLayer(const LayerView& layer, Step& step, Arithmetic arithmetic,
                 std::vector<float>& constants) {
    const bool scaled = arithmetic != Arithmetic::Half;
    const int inputs = chunksIn(step.inputs) * kChunk, outputs = chunksIn(step.outputs) * kChunk;
    step.inputScales = int(constants.size());
    step.bias = step.inputScales + (scaled ? inputs : 0);
    step.outputScales = step.bias + outputs;
    constants.resize(step.outputScales + (scaled ? outputs : 0));
    for (int out = 0; out < step.outputs; ++out) constants[step.bias + out] = layer.bias(out);
    if (scaled) findScales(layer, &constants[step.outputScales], &constants[step.inputScales]);

    const Parts parts(partsOf(arithmetic), outputs, inputs);
    const auto to = view(parts);
    for (int out = 0; out < step.outputs; ++out)
        for (int in = 0; in < step.inputs; ++in) {
            double weight = layer.weight(out, in);
            if (scaled) {
                const double scale =
                    double{constants[step.outputScales + out]} * constants[step.inputScales + in];
                weight = scale == 0 ? 0 : weight / scale * (1 << kTop);
            }
            const F16 high = to(0, out, in) = halfOrNan(weight);
            if (arithmetic == Arithmetic::Split) to(1, out, in) = weight - high;
        }
    return parts;
}

/// One group of 16 outputs for one chunk: two of mma's tiles, as two pieces each for every lane.
void appendGroup(std::vector<F16>& stream, View<F16, 3> parts, int group, int chunk, int inPiece) {
    for (int part = 0; part < parts.shape[0]; ++part)
        for (int piece = 0; piece < 4; ++piece)
            for (int lane = 0; lane < 32; ++lane) {
                const int n = lane / 4, out = group * kInGroup + n / 2 * 4 + piece / 2 * 2 + n % 2;
                for (int value = piece % 2 * 8; value < piece % 2 * 8 + 8; ++value)
                    stream.push_back(
                        parts(part, out, chunk * kChunk + columnOf(lane, value, inPiece)));
            }
}

/// 64 outputs for one chunk. wgmma wants piece p of row n in place p ^ n % 8, to spread the banks.
void appendTile(std::vector<F16>& tiles, View<F16, 3> parts, int tile, int chunk, int inPiece) {
    const auto column = [&](int position) {
        return columnOf(position % 8 / 2, position / 8 * 2 + position % 2, inPiece);
    };
    if (tile * kChunk >= parts.shape[1])
        return tiles.resize(tiles.size() + std::size_t{kChunk} * kChunk, 0);
    for (int part = 0; part < parts.shape[0]; ++part)
        for (int n = 0; n < kChunk; ++n)
            for (int place = 0; place < kChunk; ++place)
                tiles.push_back(parts(part, tile * kChunk + column(n),
                                      chunk * kChunk + column(place ^ n % 8 * 8)));
}

}  // namespace

bool canPack(std::span<const LayerView> layers) {
    constexpr Index kMostInputs = 1 << 20;  // so that every offset fits an int
    return layers.size() <= kMostSteps && layers.front().inputs() <= kMostInputs &&
           std::ranges::all_of(layers, [](const LayerView& layer) {
               return layer.outputs() <= (layer.isLinear() ? kMostWidth : 2 * kMostWidth);
           });
}

bool canShareScales(std::span<const LayerView> layers) {
    constexpr double kLeastWeight = 0x1p-28, kLeastScale = 0x1p-100;
    for (const LayerView& layer : layers) {
        if (!layer.isLinear()) continue;
        std::vector<float> rows(layer.outputs()), columns(layer.inputs());
        findScales(layer, rows.data(), columns.data());
        for (Index out = 0; out < layer.outputs(); ++out) {
            bool hasSome = false, lacksSome = false;
            for (Index in = 0; in < layer.inputs(); ++in) {
                const double size = std::abs(layer.weight(out, in));
                if (size > 0 && columns[in] < kLeastScale) return false;
                hasSome |= size > 0, lacksSome |= size < kLeastWeight * rows[out] * columns[in];
            }
            if (hasSome && lacksSome) return false;
        }
    }
    return true;
}

Packed pack(std::span<const LayerView> layers, Arithmetic arithmetic, bool forHopper) {
    const int inPiece = arithmetic == Arithmetic::Half ? 8 : 4;
    Packed packed;
    for (const LayerView& layer : layers)
        packed.steps.push_back({int(layer.inputs()), int(layer.outputs()), layer.activation});
    const int together = tilesTogether(arithmetic, isWide(packed.steps));
    std::vector<std::vector<F16>> streams(forHopper ? 3 * kWarps : kWarps);
    for (std::size_t number = 0; number < layers.size(); ++number) {
        const LayerView& layer = layers[number];
        Step& step = packed.steps[number];
        if (!layer.isLinear()) continue;
        const Parts parts = splitLayer(layer, step, arithmetic, packed.constants);
        const int chunks = chunksIn(step.inputs),
                  tiles = int(roundUp(chunksIn(step.outputs), together));
        for (int stream = 0; stream < std::ssize(streams); ++stream) {
            const int blocks = stream < kWarps ? 1 : 2, block = stream / kWarps / 2;
            for (int chunk = firstChunkOf(block, blocks, chunks);
                 chunk < endChunkOf(block, blocks, chunks); ++chunk)
                for (int group = stream % kWarps; group * kInGroup < step.outputs; group += kWarps)
                    appendGroup(streams[stream], view(parts), group, chunk, inPiece);
        }
        for (int first = 0; forHopper && first < tiles; first += kTilesInPass)
            for (int chunk = 0; chunk < chunks; ++chunk)
                for (int tile = first; tile < std::min(tiles, first + kTilesInPass); ++tile)
                    appendTile(packed.tiles, view(parts), tile, chunk, inPiece);
    }
    for (std::size_t i = 0; i < streams.size(); ++i) {
        packed.streamStarts[i] = int(packed.streams.size() / 8);
        packed.streams.insert(packed.streams.end(), streams[i].begin(), streams[i].end());
    }
    // A warp fetches two groups ahead, past its last one too.
    packed.streams.resize(packed.streams.size() + std::size_t{4} * kInGroup * kChunk, 0);
    return packed;
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
