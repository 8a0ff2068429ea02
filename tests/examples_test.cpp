#include "fast/gpu.h"
#include "tests/support.h"

namespace {

void checkExchange(const std::string& framework) {
    if (contains(fromMake("TENSORF_LINK"), "-fsanitize"))
        return skip("Python cannot load a sanitized library");
    if (shell("python3 -c 'import " + framework + "'").status != 0)
        return skip("needs python3 with " + framework);
    const Outcome run =
        shell("python3 examples/exchange.py " +
              shellWord(fromMake("TENSORF_BUILD") + "/libexchange.so") + " " + framework);
    CHECK_MESSAGE(run.status == 0, run.out, run.err);
    CHECK_CONTAINS(run.out, " of " + framework + "'s");
}

}  // namespace

TEST_ON_BOTH_SIDES("the recurrent network's states and gradient match PyTorch's") {
    const std::string hidden = place == Place::Device ? "" : "CUDA_VISIBLE_DEVICES= ";
    const Outcome run = shell(hidden + shellWord(fromMake("TENSORF_BUILD") + "/rnn"));
    CHECK_MESSAGE(run.status == 0, run.out, run.err);
    CHECK_CONTAINS(run.out, place == Place::Device ? "Wh on the GPU" : "Wh on the CPU");
}

TEST_CASE("an operation runs on NumPy's arrays") { checkExchange("numpy"); }

TEST_CASE("an operation runs on PyTorch's tensors, in its stream [GPU]") {
    if (detail::gpu::emulated()) return skip("PyTorch needs a real GPU");
    if (needGpu()) checkExchange("torch");
}
