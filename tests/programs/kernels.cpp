// The single header's kernels against double precision. compile_test.cpp builds this for
// each vector width and processor.
#define TENSORF_NO_LOADER
#include "tensorf.h"
// The engine comes first.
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

#ifdef EVERY_TYPE  // these do not depend on the vector width, and take long to compile
    for (unsigned seed = 0; seed < 60; ++seed)
        for (const std::string& problem : {reference::tryBatch<double>(seed, Place::Cpu),
                                           reference::tryBatch<F16>(seed, Place::Cpu)})
            if (!problem.empty()) detail::fail("seed ", seed, ": ", problem);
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
