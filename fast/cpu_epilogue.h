// What the CPU's fused network does to rows between its products, in place and on whole vectors.
// Every row must have room for its width rounded up to a vector; that padding is overwritten.
#pragma once

#include "fast/simd.h"
#include "ops.h"

namespace tensorf::inline linked::detail::inline TENSORF_VECTORS {

void activateRows(Activation activation, Matrix rows);

void softmaxInPlace(float* row, Index width);

/// The layer's weight and bias are contiguous, and padded like the rows.
void rowLayerInPlace(const LayerView& layer, Matrix rows);

}  // namespace tensorf::inline linked::detail::inline TENSORF_VECTORS
