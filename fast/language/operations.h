// A transformer's operations, as users call them. Each checks its operands as those of ops.h do,
// and runs where they are. steps.h defines them. Read models/gpt2.h next.
#pragma once

#include "fast/language/steps.h"

namespace tensorf::inline linked {

/// y[row] = table[ids[row]].
///   table (vocabulary, width)   ids (rows)   y (rows, width)
void gather(const WeightMatrix& table, const Tensor<Index, 1>& ids, Tensorf<2> y,
            Stream stream = nullptr);

/// Value by value, for three matrices of one shape. y may be a or b.
void add(const Tensorf<2>& a, const Tensorf<2>& b, Tensorf<2> y, Stream stream = nullptr);
void multiply(const Tensorf<2>& a, const Tensorf<2>& b, Tensorf<2> y, Stream stream = nullptr);

/// y = (x - mean) / √(variance + epsilon) · gain + bias, for each row. y may be x.
void layerNorm(const Tensorf<2>& x, const Tensorf<1>& gain, const Tensorf<1>& bias, float epsilon,
               Tensorf<2> y, Stream stream = nullptr);

/// y = x / √(mean of x² + epsilon) · gain, for each row. y may be x.
void rmsNorm(const Tensorf<2>& x, const Tensorf<1>& gain, float epsilon, Tensorf<2> y,
             Stream stream = nullptr);

struct LinearOptions {
    Activation activation = Activation::None;
    bool adds = false;  // y's old values are part of the sum
    Stream stream = nullptr;
};

/// affine, for weights of any type: y = activation(x·wᵀ + bias). The bias may be empty.
///   x (rows, inputs)   w (outputs, inputs)   bias (outputs)   y (rows, outputs)
void linear(const Tensorf<2>& x, const WeightMatrix& w, const Tensorf<1>& bias, Tensorf<2> y,
            const LinearOptions& options = {});

/// Turns every head of each row by that row's position, in place.
///   x (rows, heads · headSize)   positions (rows)
void rotate(Tensorf<2> x, const Tensor<Index, 1>& positions, Index headSize, float base,
            Stream stream = nullptr);

/// The keys and values of one layer, each (key heads, capacity, head size).
struct KeyValueCache {
    Tensorf<3> keys, values;
};

/// Each row attends to itself, to the rows before it, and to the cache's positions before the first
/// row's. Its key and value go into the cache. The positions count up by one.
///   q, y (rows, heads · head size)   k, v (rows, key heads · head size)   positions (rows)
void attend(const Tensorf<2>& q, const Tensorf<2>& k, const Tensorf<2>& v,
            const Tensor<Index, 1>& positions, const KeyValueCache& cache, Tensorf<2> y,
            Stream stream = nullptr);

}  // namespace tensorf::inline linked
