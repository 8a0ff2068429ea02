// A network as the tensor-core kernels see it: its steps, and its weights in their order.
//
// Tensor cores multiply F16 fastest, but F16 has only 11 bits and a narrow range. So for floats:
//
//     range   powers of two, which round nothing, are taken out of each row and each column of the
//             weights, and out of each chunk of a row of inputs. What is left is near F16's top.
//     bits    a value is then a high F16 plus a low one for the rest, and a product is
//             low·high + high·low + high·high. low·low is below a float's last place.
#pragma once

#include <vector>

#include "fast/half.h"
#include "fast/row_layers.h"

namespace tensorf::inline linked::detail::gpu::mlp {

enum class Arithmetic {
    Half,     // tensors of F16, multiplied as they are
    Rounded,  // floats, scaled, with the high parts only: TF32's bits and range
    Split,    // floats, scaled, with both parts
};

constexpr int partsOf(Arithmetic arithmetic) { return arithmetic == Arithmetic::Split ? 2 : 1; }

constexpr int kMostWidth = 1 << 20;  // so that every place fits an int
constexpr int kChunk = 64;           // inputs that are multiplied in one go: four of mma's steps
constexpr int kTop = 14;             // scaled values lie below 2^(kTop + 1)

constexpr int chunksIn(int width) { return (width + kChunk - 1) / kChunk; }

/// Four neighbouring lanes share a row of a chunk, in pieces of 16 bytes that they take in turns.
/// This is the column of a lane's value number `value`, of 16.
constexpr int columnOf(int lane, int value, int inPiece) {
    return (value / inPiece * 4 + lane % 4) * inPiece + value % inPiece;
}

/// Outputs are padded with zeros to whole pairs of chunks, which are wgmma's columns.
constexpr int paddedOutputs(int outputs) { return (outputs + 127) / 128 * 128; }

/// The inputs of a chunk share one scale, so each is known only to 2⁻³⁹ of the largest. The same
/// holds for the scaled weights.
enum class Weighting {
    Dense,   // that is lost in the rounding of every output, since each also sums the largest
    Pruned,  // an output may ignore the largest, so far smaller inputs get a product of their own
    Unfit,   // some weights are not zero, but too small beside the others
};

Weighting weightingOf(const LayerView& layer);

/// How many weights that are not zero an output has, averaged over the linear layers.
double termsInSums(std::span<const LayerView> layers);

/// An input of zero is no term, so on a one-hot row the first layer's sums have only one. These are
/// the terms of the longest sums after it, less an allowance that was measured on an H100.
double termsOnOneHot(std::span<const LayerView> layers);

/// The share of a sum that the tensor cores round away, on average, in units of 2⁻²⁴. Each mma that
/// adds anything rounds towards zero. Several cost a float's last place, and fewer so little that
/// only the larger mantissas get a place back.
float shortfallOf(const LayerView& layer, int termsInMma);

/// A linear layer for floats.cu, as groups of four outputs. A term is one input times a group's
/// four weights for it. A sparse layer is listed: it leaves out the terms whose weights are all
/// zero.
///
///     a group   │ 4 biases │ 4 weights for each term │ if listed: its count, and each one's input
///     │
struct Groups {
    const float* data;
    int terms, pitch;  // that a group has room for; pieces of 16 bytes from one to the next
    bool listed;
};

std::pair<Groups, std::vector<float>> packGroups(const LayerView& layer);

/// A linear layer, as a kernel gets it. Half has no scales. Its bias is what mma's sums start as,
/// for two rows, and so takes their room too: (tiles of 8 outputs, lane % 4, 4).
struct Step {
    const F16* weights;  // (chunks, parts, padded outputs, 64): the lines of fast/swizzle.cuh
    const F16* compact;  // what appendCompact made of it
    int inputs, outputs;
    Activation activation;
    float shortfall;
    bool careful;  // with Split it is pruned; with Half it could hide an infinite input
    int inputScales, bias, outputScales, end;  // places among the constants
};

/// The most inputs and outputs of a narrow layer, whose values fit a warp's registers.
constexpr int kWidest = 2 * kChunk;

/// Registers cannot be indexed, so there is a copy of a narrow layer's code for each of these.
constexpr int widthFor(int outputs) { return outputs > 64 ? 128 : outputs > 32 ? 64 : 32; }

/// Narrow layers also lie one after the other, with less padding, so that one copy fetches several.
///
///     │ bias │ output scales │ input scales, if any │ weights (chunks, parts, its widthFor, 64) │
constexpr int compactConstants(Arithmetic arithmetic) {
    return (arithmetic == Arithmetic::Half ? 2 : 4) * kWidest;  // floats; wgmma wants 1,024 bytes
}

/// A weight that F16 cannot hold becomes a NaN: a ReLU could hide minus infinity.
inline F16 halfOrNan(double weight) {
    const F16 half = weight;
    return std::isinf(float(half)) ? F16(NAN) : half;
}

/// Appends the layer's constants, and returns its step and its weights, which are still on the CPU.
std::pair<Step, std::vector<F16>> pack(const LayerView& layer, Arithmetic arithmetic,
                                       std::vector<float>& constants);

/// Of a narrow layer, from what `pack` gave.
void appendCompact(std::vector<F16>& all, const Step& step, Arithmetic arithmetic,
                   std::span<const F16> weights, std::span<const float> constants);

}  // namespace tensorf::inline linked::detail::gpu::mlp
