// The functions of decoder.h.
#include "fast/language/decoder.h"

#include "fast/gpu.h"

namespace tensorf::inline linked {

using namespace detail;

namespace {

[[noreturn]] void overflowed() {
    fail("the model's logits are not finite: its values have overflowed");
}

/// The largest of them.
float checkedTop(const Tensorf<1>& logits) {
    if (logits.onDevice() || logits.size() == 0)
        fail("the logits must be on the CPU, and not empty");
    const Matrix row = view(logits.reshape(1, -1));
    const float top = row(0, plain::argmaxOf(row, 0));
    if (!isFinite(top)) overflowed();
    return top;
}

}  // namespace

// ---- The decoder ----

Decoder::Decoder(const LanguageModel& model, Index capacity)
    : model_(model), capacity_(capacity), one_(model.newTokens(1, 1, model.newCache(capacity))) {
    const bool onGpu = model.place == Place::Device;
    message_ = Tensor<Index, 1>({3}, onGpu ? Place::Pinned : Place::Cpu);
    mirror_ = Tensor<Index, 1>({3}, model.place);
    one_.ids = mirror_.range(0, 0, 1), one_.positions = mirror_.range(0, 1, 2);
    if (onGpu) stream_ = gpu::entries().sharedStream();
}

void Decoder::rewind(Index length) {
    if (length < 0 || length > length_)
        fail("rewind(", length, "): the text has ", length_, " tokens");
    length_ = length;
}

void Decoder::enqueue(const Tokens& t, bool chooses) const {
    model_.forward(t, stream_.get());
    if (!chooses) return;
    const Tensor<Index, 1> id = mirror_.range(0, 2, 3);
    language::perform(id.onDevice(), language::Choose{view(t.logits), view(id)}, stream_.get());
    message_.range(0, 2, 3).copyFrom(id, stream_.get());
}

/// Launching a token's kernels takes longer than running them. They read the id and the position
/// from memory, so one recording of the launches serves every token.
void Decoder::runOne(Index id, bool chooses) {
    message_[0] = id, message_[1] = length_;
    const auto work = [&] {
        mirror_.range(0, 0, 2).copyFrom(message_.range(0, 0, 2), stream_.get());
        enqueue(one_, chooses);
    };
    std::function<void()>& graph = graphs_[int(chooses)];
    if (stream_ && !graph) graph = gpu::entries().captured(stream_.get(), work);
    stream_ ? graph() : work();
}

Tensorf<2> Decoder::run(std::span<const Index> ids, Index wanted, bool chooses) {
    const Index count = std::ssize(ids);
    if (count == 0 || wanted < 0 || wanted > std::min(count, kMostRows))
        fail("read: ", count, " ids cannot give logits for ", wanted, " of them");
    if (length_ + count > capacity_)
        fail("read: the text would have ", length_ + count, " tokens, but there is room for ",
             capacity_);
    for (const Index id : ids)
        if (id < 0 || id >= model_.size.vocabulary)
            fail("read: there is no token ", id, " in a vocabulary of ", model_.size.vocabulary);

    const Index rows = std::min(count, kMostRows);
    if (count > 1 && (many_.x.shape(0) < rows || many_.logits.shape(0) < wanted))
        many_ = model_.newTokens(std::max(rows, many_.x.shape(0)),
                                 std::max(wanted, many_.logits.shape(0)), one_.cache);
    // The first piece is the short one, so that the last has all the rows that are wanted.
    for (Index done = 0, piece = (count - 1) % rows + 1; done < count;
         done += std::exchange(piece, rows)) {
        const bool isLast = done + piece == count;
        if (count == 1)
            runOne(ids[0], chooses);
        else
            enqueue(many_.holding(ids.subspan(done, piece), length_, isLast ? wanted : 0),
                    chooses && isLast);
        if (stream_) gpuMemory().wait(stream_.get());
        length_ += piece;
    }
    return (count == 1 ? one_ : many_).logits.range(0, 0, wanted);
}

Tensorf<2> Decoder::read(std::span<const Index> ids, Index wanted) {
    const Tensorf<2> logits = run(ids, wanted, false);
    if (!logits.onDevice()) return logits;
    if (logitsOnCpu_.shape() != logits.shape())
        logitsOnCpu_ = Tensorf<2>(logits.shape(), Place::Pinned);
    logitsOnCpu_.copyFrom(logits);
    return logitsOnCpu_;
}

Index Decoder::readAndChoose(std::span<const Index> ids) {
    run(ids, 1, true);
    if (message_[2] < 0) overflowed();
    return message_[2];
}

// ---- From logits to probabilities ----

Sampler::Sampler(const SamplingOptions& options) : options_(options), random_(options.seed) {
    if (!(options.temperature >= 0 && options.topK >= 0 && options.topP >= 0 && options.topP <= 1))
        fail("Sampler: temperature and topK must not be negative, and topP must be from 0 to 1");
}

Index Sampler::operator()(const Tensorf<1>& logits) {
    const float top = checkedTop(logits);
    const Vector all = view(logits);
    candidates_.clear();
    for (Index id = 0; id < logits.size(); ++id) candidates_.emplace_back(all(id) - top, id);

    const auto lessLikely = [](const auto& a, const auto& b) {
        return a.first < b.first || (a.first == b.first && a.second > b.second);
    };
    if (options_.temperature == 0) return std::ranges::max(candidates_, lessLikely).second;
    const auto weight = [&](const auto& one) {
        return std::exp(float(one.first / options_.temperature));
    };
    const auto totalOf = [&](std::span<const std::pair<float, Index>> some) {
        double sum = 0;
        for (const auto& one : some) sum += weight(one);
        return sum;
    };

    // A heap yields the likeliest one by one, from its end backwards, and the rest is never sorted.
    std::span kept(candidates_);
    const auto keepLikeliest = [&](Index most, double share) {
        std::ranges::make_heap(kept, lessLikely);
        auto end = kept.end();
        for (double sum = 0;
             end != kept.begin() && kept.end() - end < most && (sum < share || sum == 0);) {
            std::pop_heap(kept.begin(), end--, lessLikely);
            sum += weight(*end);
        }
        kept = {end, kept.end()};
    };
    if (options_.topK > 0) keepLikeliest(options_.topK, INFINITY);
    if (options_.topP < 1) keepLikeliest(logits.size(), options_.topP * totalOf(kept));

    double left = double(random_() >> 11) * 0x1p-53 * totalOf(kept);
    for (const auto& one : kept)
        if ((left -= weight(one)) < 0) return one.second;
    return std::ranges::max(kept, lessLikely).second;  // by rounding
}

double logProbability(const Tensorf<1>& logits, Index id) {
    const float top = checkedTop(logits);
    const Vector all = view(logits);
    double total = 0;
    for (Index i = 0; i < logits.size(); ++i) total += std::exp(all(i) - top);
    return logits[id] - top - std::log(total);
}

}  // namespace tensorf::inline linked
