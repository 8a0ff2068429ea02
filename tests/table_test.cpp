// How kernels plug in: the table of ops.h, and the short kernels of fast/registry.h in it.
#include "fast/registry.h"
#include "library/engine.h"
#include "tests/reference.h"
#include "tests/support.h"

using namespace tensorf::detail;

namespace {

/// Puts the CPU's table back at the end of a test.
struct Restored {
    Table before = table(false);
    ~Restored() { table(false) = before; }
};

/// Needs all that MatmulFunction promises.
void shortMatmul(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    for (const float* operand : {a, b, static_cast<const float*>(c)})
        CHECK(reinterpret_cast<std::uintptr_t>(operand) % 64 == 0);
    plain::matmul(contiguous(a, m, k), contiguous(b, k, n), contiguous(c, m, n), {});
}

}  // namespace

TEST_CASE("a call goes to the first row that takes it, and to the plain loop if none does") {
    const Restored restored;
    std::string asked;
    const auto entry = [&](char name, bool takes) {
        return [&asked, name, takes](Matrix, Matrix, Matrix, const MatmulOptions&) {
            return asked += name, takes;
        };
    };
    const Tensorf<2> a(1, 1), c(1, 1);
    a.fill(3);

    table(false) = {.tuned = {.matmul = entry('t', false)}, .vendor = {.matmul = entry('v', true)}};
    matmul(a, a, c);
    CHECK(asked == "tv");
    CHECK(c(0, 0) == 0);

    table(false).vendor.matmul = entry('v', false);
    matmul(a, a, c);
    CHECK(asked == "tvtv");
    CHECK(c(0, 0) == 9);
}

TEST_CASE("with an empty table a network runs layer by layer, or says what it lacks") {
    const Restored restored;
    table(false) = {};
    reference::Random random(1);
    CHECK(reference::tryForward({9, 17, 5}, 3, Kernel::Fused, random, Place::Cpu) == "");
    const Mlp normalising({{.bias = Tensorf<1>(4), .type = LayerType::LayerNorm}});
    CHECK_FAILS(normalising.forward(Tensorf<2>(1, 4), Tensorf<2>(1, 4)), "layer 0 is not linear");
}

TEST_CASE("a short kernel in the table gets contiguous operands, whatever the caller has") {
    const Restored restored;
    useKernel({"short", Side::Cpu, entryFor(shortMatmul, Side::Cpu)});
    reference::Random random(2);
    const Tensorf<2> a = random.tensor(5, 7), b = random.tensor(7, 3),
                     c = reference::poisoned(5, 3);
    for (int layout = 0; layout < int(reference::Layout::Count); ++layout) {
        const auto laidOut = [&](const Tensorf<2>& values) {
            return reference::Guarded(values, reference::Layout(layout), Place::Cpu);
        };
        const reference::Guarded out = laidOut(c);
        matmul(laidOut(a).view, laidOut(b).view, out.view);
        CHECK(reference::product(a, b, c, 1, 0).mismatch(out.view) == "");
        CHECK(out.guardsIntact());
    }
    CHECK_FAILS(matmul(a, b, c, {.alpha = 2}), "the kernel declines");  // and no other stands in
}
