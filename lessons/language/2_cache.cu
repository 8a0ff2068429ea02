// Step 2: the cache.
// In step 1 all rows but the last came out as they had the time before, because attention looks
// only backwards. All that a new token needs of the old ones is their keys and values. So those are
// kept, and one row goes through the model, however long the text is.
// Read 3_memory_speed.cu next.
#include "lessons/language/two_passes.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

ReadText lessons::withCache(const Text& text) {
    // lab: cache
    return [text](std::span<const Index> ids, Index known, Index wanted) {
        return text.pass(ids.subspan(known), known, wanted);
    };
    // lab: end
}

namespace {

ReadText prepare(const LanguageModel& model, Index capacity) {
    return withCache(Text(model, capacity, {.attend = attendInTwoPasses}));
}

const Registered kEntry("generate-gpu-cached", Side::Gpu, prepare);

}  // namespace
