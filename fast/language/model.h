// What all language models have in common, and the memory that a text needs beside their weights.
// Read models/gpt2.h first, and decoder.h next.
#pragma once

#include "fast/language/checkpoint.h"
#include "fast/language/operations.h"

namespace tensorf::inline linked {

struct Dimensions {
    Index vocabulary = 0;
    Index context = 0;  // the longest text, in tokens
    Index layers = 0;
    Index width = 0;   // of a token's values between the layers
    Index hidden = 0;  // and within a layer's MLP
    Index heads = 0, keyHeads = 0, headSize = 0;
};

/// One call of forward: some tokens that follow each other, and room for the work on them.
struct Tokens {
    Tensor<Index, 1> ids, positions;   // (rows)
    Tensorf<2> x, normed;              // (rows, width); each layer adds to x
    Tensorf<2> qkv;                    // (rows, (heads + 2 · keyHeads) · headSize)
    Tensorf<2> mixed;                  // (rows, heads · headSize)
    Tensorf<2> hidden, gate;           // (rows, hidden)
    Tensorf<2> logits;                 // (wanted, vocabulary): what follows each of the last rows
    std::vector<KeyValueCache> cache;  // for each layer

    Tensorf<2> q() const { return qkv.range(1, 0, mixed.shape(1)); }
    Tensorf<2> k() const { return qkv.range(1, mixed.shape(1), valuesStart()); }
    Tensorf<2> v() const { return qkv.range(1, valuesStart(), qkv.shape(1)); }

    /// Of x or normed: the rows that logits are wanted for.
    Tensorf<2> last(const Tensorf<2>& all) const {
        return all.range(0, all.shape(0) - logits.shape(0), all.shape(0));
    }

    /// Copies in the ids, which stand from `position` on, and returns a view with just their rows.
    Tokens holding(std::span<const Index> given, Index position, Index wanted) const;

private:
    Index valuesStart() const { return (mixed.shape(1) + qkv.shape(1)) / 2; }
};

/// The weights never change and forward is const, so threads can share one model.
class LanguageModel {
public:
    virtual ~LanguageModel() = default;

    /// From t.ids and t.positions to t.logits. It only queues work, so a graph can record it.
    virtual void forward(const Tokens& t, Stream stream) const = 0;

    Dimensions size;
    std::vector<Index> startIds, endIds;  // what stands before a text, and what ends one
    Place place = Place::Cpu;
    WeightType weights = WeightType::Float32;
    Index weightsPerToken = 0, bytesPerToken = 0;  // that it reads

    /// For a text of up to `capacity` tokens.
    std::vector<KeyValueCache> newCache(Index capacity) const;

    /// Room for up to so many rows, and logits for `wanted` of them.
    Tokens newTokens(Index rows, Index wanted, std::vector<KeyValueCache> cache) const;

protected:
    /// For a constructor's end.
    void noteLoaded(const Checkpoint& file, WeightType type) {
        place = file.options.place, weights = type;
        weightsPerToken = file.weights, bytesPerToken = file.bytes;
    }

    bool hasGate_ = false;
};

}  // namespace tensorf::inline linked
