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

void listTerms(const LayerView& layer, Step& step, std::vector<float>& constants) {
    const auto append = [&](const auto& record) {
        const auto words = std::bit_cast<std::array<float, sizeof record / sizeof(float)>>(record);
        constants.insert(constants.end(), words.begin(), words.end());
    };
    step.inputScales = step.bias = int(constants.size());
    for (int first = 0; first < step.outputs; first += 4) append(Group{});
    for (int first = 0; first < step.outputs; first += 4) {
        const int outputs = std::min(4, step.outputs - first);
        Group group{{}, int(constants.size()), 0, {}};
        for (int in = 0; in < step.inputs;) {
            Terms terms{};
            int count = 0;
            for (; in < step.inputs && count < 4; ++in) {
                for (int i = 0; i < outputs; ++i)
                    terms.weights[count][i] = layer.weight(first + i, in);
                if (std::ranges::count(terms.weights[count], 0.f) < 4) terms.inputs[count++] = in;
            }
            if (count > 0) append(terms), ++group.count;
        }
        for (int i = 0; i < outputs; ++i) group.bias[i] = layer.bias(first + i);
        std::memcpy(&constants[step.bias + first / 4 * sizeof group / sizeof(float)], &group,
                    sizeof group);
    }
    step.end = int(constants.size());
}

}  // namespace

bool hasFewTerms(std::span<const LayerView> layers) {
    constexpr double kFewTerms = 20;  // measured: 2.3 times the error with 17, and 1.7 with 20
    double excess = 0;
    for (const LayerView& layer : layers) {
        if (!layer.isLinear()) continue;
        Index terms = 0;
        for (Index out = 0; out < layer.outputs(); ++out)
            for (Index in = 0; in < layer.inputs(); ++in)
                terms += layer.weight(out, in) != 0 ? 1 : 0;
        excess += double(terms) / double(layer.outputs()) - kFewTerms;
    }
    return excess < 0;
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
    Step step{nullptr, int(layer.inputs()), int(layer.outputs()), layer.activation, false, 0, 0, 0,
              0};
    if (arithmetic == Arithmetic::Sparse) {
        listTerms(layer, step, constants);
        return {step, {}};
    }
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

}  // namespace tensorf::inline linked::detail::gpu::mlp
