#include "fast/gpu.h"
#include "tests/support.h"

namespace {

/// Runs a script on the example's library, unless the Python statement `needed` fails.
void checkScript(const std::string& needed, const std::string& script, const std::string& argument,
                 const std::string& words) {
    if (contains(fromMake("TENSORF_LINK"), "-fsanitize"))
        return skip("Python cannot load a sanitized library");
    if (shell("python3 -c " + shellWord(needed)).status != 0)
        return skip("needs a python3 that can " + needed);
    const Outcome run =
        shell("PYTHONPATH=examples python3 -B " + script + " " +
              shellWord(fromMake("TENSORF_BUILD") + "/libexchange.so") + " " + argument);
    CHECK_MESSAGE(run.status == 0, run.out, run.err);
    CHECK_CONTAINS(run.out, words);
}

void checkExchange(const std::string& framework) {
    checkScript("import " + framework, "examples/exchange.py", framework,
                " of " + framework + "'s");
}

}  // namespace

TEST_ON_BOTH_SIDES("the recurrent network's states and gradient match PyTorch's") {
    const std::string hidden = place == Place::Device ? "" : "CUDA_VISIBLE_DEVICES= ";
    const Outcome run = shell(hidden + shellWord(fromMake("TENSORF_BUILD") + "/rnn"));
    CHECK_MESSAGE(run.status == 0, run.out, run.err);
    CHECK_CONTAINS(run.out, place == Place::Device ? "Wh on the GPU" : "Wh on the CPU");
}

TEST_CASE("an operation runs on NumPy's arrays") { checkExchange("numpy"); }

TEST_CASE("the exchange example says how to call it") {
    if (shell("command -v python3").status != 0) return skip("needs python3");
    CHECK_CONTAINS(shell("python3 -B examples/exchange.py").err, "libexchange.so numpy");
}

TEST_CASE("NumPy can write to a result and hand it back, and its read-only arrays stay so") {
    checkScript("import numpy; assert numpy.from_dlpack(numpy.ones(1)).flags.writeable",
                "tests/programs/numpy_exchange.py", "", "all as expected");
}

TEST_CASE("an operation runs on PyTorch's tensors, in its stream [GPU]") {
    if (detail::gpu::emulated()) return skip("PyTorch needs a real GPU");
    if (needGpu()) checkExchange("torch");
}
