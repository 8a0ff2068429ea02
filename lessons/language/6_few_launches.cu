// Step 6: few launches.
// A token of GPT-2 is 89 kernels, by now so short that checking and launching them is much of the
// time. But they are the same kernels with the same arguments for every token: the id and the
// position are read from memory. So CUDA records the launches once, as a graph, and a token is one
// launch of that. The null stream cannot record.
#include "fast/stream.cuh"
#include "lessons/language/text.h"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

ReadText prepare(const LanguageModel& model, Index capacity) {
    const Text text(model, capacity, {.linear = narrowLinear, .attend = attendInOnePass});
    // lab: graph
    const auto stream = std::make_shared<gpu::OwnedStream>(gpu::newStream());
    const Index anyId[]{0};
    const Tokens one = text.room.holding(anyId, 0, 1);
    const auto graph = gpu::captured(*stream, [&] { text.launch(one, *stream); });

    return [=, readMany = withCache(text)](std::span<const Index> ids, Index known, Index wanted) {
        if (std::ssize(ids) > known + 1) return readMany(ids, known, wanted);
        const Tokens token = text.room.holding(ids.last(1), known, wanted);  // where `one` is
        graph();
        CHECKED(cudaStreamSynchronize(*stream));
        return token.logits;
    };
    // lab: end
}

const Registered kEntry("generate-gpu-graph", Side::Gpu, prepare, {.precision = Precision::F16});

}  // namespace
