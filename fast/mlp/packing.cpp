// Scaling and splitting weights, and laying them out as the kernels read them.
//
// mma's manual fixes which lane holds which position of a product. But a sum may take its terms in
// any order, and outputs may be numbered at will. The weights are shuffled here, once, so that a
// lane's inputs and outputs can be whole pieces of a row, which it moves with one instruction.
//
//     mma's position         0  1  2  3  4  5  6  7  8  9 10 11 ...   lane 0 has 0, 1, 8 and 9,
//     its column in floats   0  1  4  5  8  9 12 13  2  3  6  7 ...   which are columns 0 to 3
#include "fast/mlp/packing.h"

#include <bit>
#include <numeric>

namespace tensorf::inline linked::detail::gpu::mlp {

namespace {

/// The power of two at or below a size. 0 for one too small to have an inverse.
float powerBelow(float size) {
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(size) & 0x7f800000);
}

/// A layer's weights as F16: (parts, outputs, inputs), padded with zeros.
using Parts = Tensor<F16, 3>;

/// Divides each row by its scale, and then each column by its own. The largest of the rows' scales
/// is moved to the columns, so that a sum underflows no sooner than it would in plain floats.
/// But an input times its scale must not overflow before its products do. So the most by which a
/// column's scale exceeds both 1 and its largest weight goes back to the rows, and is returned.
float findScales(const LayerView& layer, float* outputScales, float* inputScales) {
    for (Index out = 0; out < layer.outputs(); ++out) {
        float largest = 0x1p-126f;
        for (Index in = 0; in < layer.inputs(); ++in)
            largest = std::max(largest, std::abs(layer.weight(out, in)));
        outputScales[out] = powerBelow(largest);
        for (Index in = 0; in < layer.inputs(); ++in)
            inputScales[in] = std::max(
                inputScales[in], powerBelow(std::abs(layer.weight(out, in)) / outputScales[out]));
    }
    const std::span rows(outputScales, layer.outputs()), columns(inputScales, layer.inputs());
    const float largest = std::ranges::max(rows);
    float excess = 1;
    for (Index in = 0; in < layer.inputs(); ++in) {
        float most = 1;
        for (Index out = 0; largest > 1 && out < layer.outputs(); ++out)
            most = std::max(most, std::abs(layer.weight(out, in)));
        excess = std::max(excess, columns[in] * largest / powerBelow(most));
    }
    for (float& scale : rows) scale /= largest / excess;
    for (float& scale : columns) scale *= largest / excess;
    return excess;
}

Parts splitLayer(const LayerView& layer, Step& step, Arithmetic arithmetic,
                 std::vector<float>& constants) {
    const bool scaled = arithmetic != Arithmetic::Half;
    const int inputs = chunksIn(step.inputs) * kChunk, outputs = paddedOutputs(step.outputs);
    step.inputScales = int(constants.size());
    step.bias = step.inputScales + (scaled ? inputs : 0);
    step.outputScales = step.bias + outputs;
    step.end = step.outputScales + outputs;
    constants.resize(step.end);
    for (int i = 0; i < (scaled ? 1 : 2) * outputs; ++i) {
        const int out =
            scaled ? i : i / 128 * kChunk + columnOf(i / 4, i % 128 / 16 * 2 + i % 2, 8);
        if (out < step.outputs) constants[step.bias + i] = layer.bias(out);
    }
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

double termsOf(const LayerView& layer) {
    Index terms = 0;
    for (Index out = 0; out < layer.outputs(); ++out)
        for (Index in = 0; in < layer.inputs(); ++in) terms += layer.weight(out, in) != 0 ? 1 : 0;
    return double(terms) / double(layer.outputs());
}

/// Those for which a group has a weight.
std::vector<int> inputsOfGroup(const LayerView& layer, Index group) {
    std::vector<int> inputs;
    for (int in = 0; in < layer.inputs(); ++in) {
        bool any = false;
        for (Index out = 4 * group; out < std::min(4 * group + 4, layer.outputs()); ++out)
            any |= layer.weight(out, in) != 0;
        if (any) inputs.push_back(in);
    }
    return inputs;
}

}  // namespace

std::pair<Groups, std::vector<float>> packGroups(const LayerView& layer) {
    const Index count = ceilDiv(layer.outputs(), 4);
    int most = 1;
    Index all = 0;
    for (Index group = 0; group < count; ++group) {
        const int own = int(inputsOfGroup(layer, group).size());
        most = std::max(most, own), all += own;
    }
    // A listed term takes half as long again, and the inputs need a look of their own.
    const bool listed = 5 * all <= 3 * count * layer.inputs();
    const int terms = listed ? most : int(layer.inputs());
    const int pitch = (1 + terms + (listed ? terms / 4 + 1 : 0)) | 1;  // odd, for the banks

    std::vector<float> data(4 * count * pitch);
    std::vector<int> inputs(terms);
    std::iota(inputs.begin(), inputs.end(), 0);
    for (Index out = 0; out < layer.outputs(); ++out) {
        float* group = &data[out / 4 * 4 * pitch];
        if (listed && out % 4 == 0) {
            inputs = inputsOfGroup(layer, out / 4);
            float* list = group + 4 + Index{4} * terms;
            list[0] = std::bit_cast<float>(int(inputs.size()));
            for (const int in : inputs) *++list = std::bit_cast<float>(in);
        }
        group[out % 4] = layer.bias(out);
        for (Index term = 0; term < std::ssize(inputs); ++term)
            group[4 + 4 * term + out % 4] = layer.weight(out, inputs[term]);
    }
    return {Groups{nullptr, terms, pitch, listed}, std::move(data)};
}

double termsInSums(std::span<const LayerView> layers) {
    double terms = 0;
    for (const LayerView& layer : layers) terms += layer.isLinear() ? termsOf(layer) : 0;
    return terms / std::max<double>(1, std::ranges::count_if(layers, &LayerView::isLinear));
}

double termsOnOneHot(std::span<const LayerView> layers) {
    const auto first = std::ranges::find_if(layers, &LayerView::isLinear);
    if (first == layers.end()) return 0;
    double terms = 0;
    for (const LayerView& later : std::span(first + 1, layers.end()))
        if (later.isLinear()) terms = std::max(terms, termsOf(later));
    // The share of the first layer's outputs that have a product, whose error outweighs three later
    // terms. Without a bias the others are zero, and that addition's rounding hides no error.
    const double share = termsOf(*first) / double(first->inputs());
    for (Index out = 0; out < first->outputs(); ++out)
        if (first->bias(out) != 0) return terms - 3 * share;
    return terms * share / 2;
}

float shortfallOf(const LayerView& layer, int termsInMma) {
    if (layer.inputs() <= 8) return 0;  // it would do as much harm as good
    const bool often =
        layer.inputs() > Index{2} * termsInMma && 5 * termsOf(layer) > double(layer.inputs());
    return often ? 1.375f : 0.8f;
}

Weighting weightingOf(const LayerView& layer) {
    constexpr double kLeastWeight = 0x1p-28, kMostExcess = 0x1p10;
    if (!layer.isLinear()) return Weighting::Unfit;
    std::vector<float> rows(layer.outputs()), columns(layer.inputs());
    // Small sums would underflow that much sooner.
    if (findScales(layer, rows.data(), columns.data()) > kMostExcess) return Weighting::Unfit;
    bool pruned = false;
    for (Index out = 0; out < layer.outputs(); ++out) {
        bool hasSome = false, lacksSome = false;
        for (Index in = 0; in < layer.inputs(); ++in) {
            const double size = std::abs(layer.weight(out, in)),
                         scale = double{rows[out]} * columns[in];
            if (size > 0 && (scale == 0 || size < kLeastWeight * scale)) return Weighting::Unfit;
            hasSome |= size > 0, lacksSome |= size == 0 && columns[in] > 0;
        }
        pruned |= hasSome && lacksSome;
    }
    return pruned ? Weighting::Pruned : Weighting::Dense;
}

std::pair<Step, std::vector<F16>> pack(const LayerView& layer, Arithmetic arithmetic,
                                       std::vector<float>& constants) {
    Step step{};
    step.inputs = int(layer.inputs()), step.outputs = int(layer.outputs());
    step.activation = layer.activation;
    const Parts split = splitLayer(layer, step, arithmetic, constants);
    const auto parts = view(split);
    std::array<int, kChunk> column{};  // of each position in mma's order
    for (int i = 0; i < kChunk; ++i)
        column[i] = columnOf(i % 8 / 2, i / 8 * 2 + i % 2, arithmetic == Arithmetic::Half ? 8 : 4);

    std::vector<F16> weights;
    weights.reserve(split.size());
    for (int first = 0; first < parts.shape[2]; first += kChunk)
        for (int part = 0; part < parts.shape[0]; ++part)
            for (int line = 0; line < parts.shape[1]; ++line)
                for (int place = 0; place < kChunk; ++place)
                    weights.push_back(parts(part, line / kChunk * kChunk + column[line % kChunk],
                                            first + column[place ^ line % 8 * 8]));
    return {step, std::move(weights)};
}

void appendCompact(std::vector<F16>& all, const Step& step, Arithmetic arithmetic,
                   std::span<const F16> weights, std::span<const float> constants) {
    std::vector<float> own(constants.begin() + step.bias, constants.begin() + step.end);
    own.insert(own.end(), constants.begin() + step.inputScales, constants.begin() + step.bias);
    own.resize(compactConstants(arithmetic));
    for (const float value : own)
        for (const F16 half : std::bit_cast<std::array<F16, 2>>(value)) all.push_back(half);
    for (auto part = weights.begin(); part != weights.end(); part += Index{kWidest} * kChunk)
        all.insert(all.end(), part, part + Index{widthFor(step.outputs)} * kChunk);
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
