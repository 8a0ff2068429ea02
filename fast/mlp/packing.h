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

constexpr int kMostSteps = 32;
constexpr int kMostWidth = 512;  // of a layer's outputs: they stay in shared memory
constexpr int kChunk = 64;       // inputs that are multiplied in one go: four of mma's steps
constexpr int kTop = 14;         // scaled values lie below 2^(kTop + 1)

constexpr int chunksIn(int width) { return (width + kChunk - 1) / kChunk; }

/// Four neighbouring lanes share a row of a chunk, in pieces of 16 bytes that they take in turns.
/// This is the column of a lane's value number `value`, of 16.
constexpr int columnOf(int lane, int value, int inPiece) {
    return (value / inPiece * 4 + lane % 4) * inPiece + value % inPiece;
}

constexpr int kNotLinear = -1;

struct Step {
    int inputs, outputs;
    Activation activation;
    // Where its constants start, each padded with zeros to whole chunks. Half has only the bias.
    int inputScales = kNotLinear, bias = 0, outputScales = 0;

    constexpr bool isLinear() const { return inputScales != kNotLinear; }
};

// The portable kernel: a warp takes 16 outputs at a time, and has a stream of weights to itself.
constexpr int kWarps = 16, kInGroup = 16;
constexpr int kMostJobs = kMostWidth / kInGroup / kWarps;

/// On Hopper two blocks may share their rows, and each take half of a long layer's inputs.
constexpr bool isHalved(int chunks, int blocks) { return blocks == 2 && chunks >= 6; }
constexpr int firstChunkOf(int block, int blocks, int chunks) {
    return isHalved(chunks, blocks) ? block * (chunks / 2) : 0;
}
constexpr int endChunkOf(int block, int blocks, int chunks) {
    return isHalved(chunks, blocks) && block == 0 ? chunks / 2 : chunks;
}

/// In pieces: for a block alone, then for the first and the second of a pair.
using StreamStarts = std::array<int, 3 * kWarps>;

/// What packing gives, on the CPU.
struct Packed {
    std::vector<Step> steps;
    std::vector<float> constants;
    std::vector<F16> streams;  // for each warp: (layer, chunk, job, part, piece of 4, lane, 8)
    StreamStarts streamStarts{};
    std::vector<F16> tiles;  // for Hopper: (layer, pass, chunk, tile, part, 64 outputs, 64)
};

/// Tiles of 64 outputs whose sums Hopper's kernel keeps in registers at once.
constexpr int kTilesInPass = 4;

/// Whether a layer has more than one tile.
inline bool isWide(std::span<const Step> steps) {
    return std::ranges::any_of(steps, [](const Step& step) { return step.outputs > kChunk; });
}

/// The tiles that it multiplies with one instruction.
constexpr int tilesTogether(Arithmetic arithmetic, bool wide) {
    return arithmetic != Arithmetic::Split && wide ? 2 : 1;
}

/// A weight that F16 cannot hold becomes a NaN: a ReLU could hide minus infinity.
inline F16 halfOrNan(double weight) {
    const F16 half = weight;
    return std::isinf(float(half)) ? F16(NAN) : half;
}

bool canPack(std::span<const LayerView> layers);

/// A chunk's inputs share one scale, so each is known only to 2⁻³⁹ of the largest. That is lost in
/// the rounding of an output that also sums the largest. So no weight may be zero, or as good as
/// zero, unless its whole row or column is: pruned, diagonal and block layers do not qualify.
bool canShareScales(std::span<const LayerView> layers);

Packed pack(std::span<const LayerView> layers, Arithmetic arithmetic, bool forHopper);

}  // namespace tensorf::inline linked::detail::gpu::mlp
