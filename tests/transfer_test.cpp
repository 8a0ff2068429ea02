// forwardViaDevice: a batch that stays in the CPU's memory.
#include "library/engine.h"

#include "tests/fused.h"

using namespace reference;
using namespace detail;

TEST_CASE("a batch in the CPU's memory goes through the GPU in parts [GPU]") {
    if (!needGpu()) return;
    Random random(6);
    const std::vector<Layer> layers = scaledLayers({gpu::emulated() ? 30 : 1000, 9, 3}, random);
    Mlp net(layers);
    const Tensorf<2> all = random.tensor(gpu::emulated() ? 20 : 5001, net.inputs());
    CHECK_FAILS(forwardViaDevice(net, all, Tensorf<2>(all.shape(0), 3)), "call net.copyToDevice()");
    net.copyToDevice();
    for (const Place place : {Place::Pinned, Place::Cpu})
        for (const Index batch : {Index{0}, Index{7}, all.shape(0)}) {
            const Tensorf<2> x = on(place, all.range(0, 0, batch)), y({batch, 3}, place);
            forwardViaDevice(net, x, y);
            CHECK(!y.onDevice());
            CHECK(network(layers, x).mismatch(y) == "");
        }
    CHECK_FAILS(forwardViaDevice(net, all, Tensorf<2>(1, 3)), "y is (1, 3)");
}
