// Step 1: no cache.
// A language model is a function from a text to the next token's scores. So to write, call it on
// the prompt, append a token, and call it again on the longer text. Token number n then costs n
// rows of every product, and a whole text of n tokens n²/2.
// Read 2_cache.cu next.
#include "lessons/language/two_passes.cuh"

using namespace tensorf;
using namespace tensorf::detail;
using namespace tensorf::detail::lessons;

namespace {

ReadText prepare(const LanguageModel& model, Index capacity) {
    return [text = Text(model, capacity, {.attend = attendInTwoPasses})](
               std::span<const Index> ids, Index /*known*/, Index wanted) {
        return text.pass(ids, 0, wanted);
    };
}

const Registered kEntry("generate-gpu-uncached", Side::Gpu, prepare);

}  // namespace
