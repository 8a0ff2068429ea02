// The fused network on the CPU. How it works is told in cpu_mlp.cpp.
#pragma once

#include <vector>

#include "fast/layer_view.h"

namespace tensorf::inline linked::detail {

struct PackedLayer {
    LayerView view;      // of the two below; a linear layer's weight has only its shape
    Tensorf<1> weights;  // blocks (cpu_block.h), in the order in which they are used
    Tensorf<1> bias;     // padded with zeros to whole vectors, as the blocks are
};

class PackedMlp {
public:
    void append(const LayerView& layer);

    /// One row through more than 4 MB of weights is bound by memory, which BLAS reads faster, and
    /// on every core.
    bool isFaster(Index batch) const { return batch > 1 || weightCount_ <= 1 << 20; }

    /// Floats for one row of any layer's inputs or outputs.
    Index rowSize() const { return rowSize_; }

    /// Floats of scratch memory that forward can use: never more than two rows for each input.
    Index scratchSize(Index batch) const;

    void forward(Matrix x, Matrix y, Vector scratch) const;

private:
    struct Split {
        int threads;
        Index groupRows;
    };
    Split split(Index batch) const;
    void forwardGroup(Matrix x, Matrix y, float* scratch) const;

    std::vector<PackedLayer> layers_;
    Index rowSize_ = 0, weightCount_ = 0;
};

}  // namespace tensorf::inline linked::detail
