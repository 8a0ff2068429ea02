// The single header's kernels against double precision. compile_test.cpp builds this for
// each vector width and processor.
#define TENSORF_NO_LOADER
#include "tensorf.h"
// The engine comes first.
#include "tests/cpu_seams.h"
#include "tests/products.h"
#include "tests/radio_properties.h"

int main() try {
    using namespace tensorf;
    for (unsigned seed = 0; seed < 60; ++seed)
        for (const std::string& problem : {reference::tryMatmul(seed, Place::Cpu),
                                           reference::tryForward(seed, Kernel::Fused, Place::Cpu)})
            if (!problem.empty()) detail::fail("seed ", seed, ": ", problem);

    const auto tryRadio = []<class T>(T) {
        for (unsigned seed = 0; seed < 16; ++seed)
            for (const std::string& problem : {reference::tryCorrelate<T>(seed, Place::Cpu),
                                               reference::tryBeamform<T>(seed, Place::Cpu)})
                if (!problem.empty()) detail::fail("seed ", seed, ": ", problem);
    };
    tryRadio(Ci4{}), tryRadio(Ci8{}), tryRadio(Ci16{}), tryRadio(Cf32{});

    const auto require = [](const std::string& problem) {
        if (!problem.empty()) detail::fail(problem);
    };
    for (unsigned seed = 0; seed < 2; ++seed) {
        reference::Random random(seed);
        require(
            reference::tryCorrelate<Ci8>(reference::RadioShape{521, 1, 136}, random, Place::Cpu));
        require(reference::tryCorrelate<Ci4>(reference::RadioShape{70, 2, 27}, random, Place::Cpu));
        require(
            reference::tryBeamform<Ci8>(reference::RadioShape{29, 2, 147, 19}, random, Place::Cpu));
    }
    for (unsigned variant = 0; const reference::ProductShape& shape : reference::kProductSeams) {
        require(reference::tryExactProduct<float>(shape, variant += 3));
        require(reference::tryExactProduct<F16>(shape, variant + 1));
        require(reference::tryExactProduct<Bf16>(shape, variant + 2));
    }
    require(reference::tryEveryValue<F16>() + reference::tryEveryValue<Bf16>());

#ifdef EVERY_TYPE  // doubles do not depend on the vector width, and take long to compile
    for (unsigned seed = 0; seed < 60; ++seed)
        require(reference::tryBatch<double>(seed, Place::Cpu));
#endif

    // Each width has its own instruction for finding zeros, and none may take a NaN for one.
    reference::Random random(1);
    const Tensorf<2> x(1, 64), y(1, 3);
    x(0, 21) = reference::kNan;
    Mlp(reference::randomLayers({64, 3}, random)).forward(x, y);
    if (!std::isnan(y(0, 0))) detail::fail("a NaN was lost");
    std::cout << "right with " << detail::kLanes << " lanes\n";
} catch (const std::exception& error) {
    std::cout << error.what() << '\n';
    return 1;
}
