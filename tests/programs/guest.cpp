// A program with macros and an operator new of its own, which guest_test.cpp builds with
// -ffast-math and strict warnings.
#include <cstdlib>
#include <new>

#define Bool int  // as <X11/Xlib.h> and <complex.h> have them
#define Complex 0
#define None 0L
#define I 1.0f

#ifdef LINKED
#include <tensorf/engine.h>
#else
#include "tensorf.h"
#endif

static_assert(Bool{Complex} == None && I > 0);

namespace {

std::atomic<int> allocations = 0;

void require(bool right, const char* what) {
    if (!right) throw tensorf::Error(what);
}

template <class Action>
bool throws(const Action& action) try {
    return action(), false;
} catch (const tensorf::Error&) {
    return true;
}

}  // namespace

[[gnu::noinline]] void* operator new(std::size_t bytes) {
    return ++allocations, std::malloc(bytes);
}
[[gnu::noinline]] void* operator new(std::size_t bytes, std::align_val_t alignment,
                                     const std::nothrow_t&) noexcept {
    return ++allocations, std::aligned_alloc(std::size_t(alignment), bytes / 64 * 64 + 64);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::align_val_t) noexcept {
    std::free(memory);
}

int main() try {
    using namespace tensorf;
    const Tensorf<2> w(100, 100), x(300, 100), y(300, 100);
    for (int i = 0; i < 100; ++i) w(i, i) = 1;
    x.fill(-1.5f);
    const Mlp net({{w}, {w, {}, Activation::Gelu}});
    for (const Kernel kernel : {Kernel::Fused, Kernel::Layers}) {
        net.forward(x, y, {.kernel = kernel});
        require(std::abs(y(7, 7) + 0.1002108f) < 1e-6f, "GELU is wrong");
        const int before = allocations;
        for (int round = 0; round < 5; ++round) net.forward(x, y, {.kernel = kernel});
        require(before > 0 && allocations == before, "forward allocates");
    }

    x(1, 2) = std::strtof("nan", nullptr), x(2, 3) = std::strtof("inf", nullptr);
    require(findNonFinite(x) == std::array<Index, 2>{1, 2}, "findNonFinite");
    require(summary(x).nonFinite == 2 && summary(x).max < -1, "summary");
    require(throws([&] { net.forward(x, y, {.checkFinite = true}); }), "checkFinite");
    require(throws([&] { return Mlp({Layer{x}}); }), "weights that are not finite");
    const Tensor<Index, 1> labels(300);
    argmax(x, labels);
    require(labels[1] == 2, "argmax");
    std::cout << "right\n";
} catch (const std::exception& error) {
    std::cout << error.what() << '\n';
    return 1;
}
