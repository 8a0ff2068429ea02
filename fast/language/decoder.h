// One text on its way through a model, and the choice of its next token.
#pragma once

#include <random>

#include "fast/language/model.h"

namespace tensorf::inline linked {

/// It keeps the cache, so each token goes through the model once. The model must outlive it.
class Decoder {
public:
    /// In one call of forward; a longer prompt takes several.
    static constexpr Index kMostRows = 256;

    /// For a text of up to `capacity` tokens, which is at most the model's context.
    Decoder(const LanguageModel& model, Index capacity);
    Decoder(const Decoder&) = delete;

    /// Appends the ids to the text. Returns the logits of what follows each of the last `wanted`,
    /// at most kMostRows, on the CPU. The next call overwrites them.
    Tensorf<2> read(std::span<const Index> ids, Index wanted = 1);

    /// The same, but returns only the likeliest next id, so a GPU need not send its logits.
    Index readAndChoose(std::span<const Index> ids);

    Index length() const { return length_; }

    /// Forgets all but the text's first tokens.
    void rewind(Index length);

private:
    Tensorf<2> run(std::span<const Index> ids, Index wanted, bool chooses);
    void enqueue(const Tokens& t, bool chooses) const;
    void runOne(Index id, bool chooses);

    const LanguageModel& model_;
    Index capacity_, length_ = 0;
    Tokens one_, many_;
    Tensorf<2> logitsOnCpu_;
    Tensor<Index, 1> message_, mirror_;  // │ id │ position │ choice │, on the CPU and by the model
    std::array<std::function<void()>, 2> graphs_;  // for one token: without the choice, and with it
    std::shared_ptr<CUstream_st> stream_;          // the last, so that its work ends first
};

struct SamplingOptions {
    double temperature = 1;  // divides the logits; 0 always takes the likeliest
    Index topK = 0;          // only the so many likeliest; 0 for all
    double topP = 1;         // of those, only the fewest likeliest that have this share together
    std::uint64_t seed = 0;
};

/// Draws tokens. The same seed and logits give the same ones on any machine.
class Sampler {
public:
    explicit Sampler(const SamplingOptions& options);
    Index operator()(const Tensorf<1>& logits);

private:
    SamplingOptions options_;
    std::mt19937_64 random_;
    std::vector<std::pair<float, Index>> candidates_;
};

/// The natural logarithm of the probability that the logits give to an id.
double logProbability(const Tensorf<1>& logits, Index id);

}  // namespace tensorf::inline linked
