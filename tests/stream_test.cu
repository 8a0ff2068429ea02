// What needs CUDA's own calls to test: streams and graphs.
#include <numeric>

#include "bench/graph.cuh"
#include "models/mlp.h"
#include "tests/reference.h"
#include "tests/support.h"

using namespace reference;

TEST_CASE("copies, a forward pass and a softmax can be replayed from a graph [GPU]") {
    if (!needGpu()) return;
    Random random(1);
    const std::vector<Layer> layers = randomLayers({40, 64, 10}, random);
    Mlp net(layers);
    net.copyToDevice();
    const detail::gpu::OwnedStream stream = detail::gpu::newStream();
    const Workspace workspace{Tensorf<1>({net.workspaceSize(5)}, Place::Device), stream};
    const Tensorf<2> in({5, 40}, Place::Pinned), out({5, 10}, Place::Pinned);
    const Tensorf<2> x(in.shape(), Place::Device), y(out.shape(), Place::Device);
    for (const Kernel kernel : {Kernel::Layers, Kernel::Fused}) {
        const auto replay = detail::gpu::captured(stream, [&] {
            x.copyFrom(in, stream);
            net.forward(x, y, workspace, {.kernel = kernel});
            out.copyFrom(y, stream);
            softmax(y, y, stream);
        });
        in.copyFrom(random.tensor(5, 40));
        replay();
        detail::gpu::wait(stream);
        CHECK(network(layers, in).mismatch(out) == "");
        const Tensorf<2> probabilities = on(Place::Cpu, y);
        CHECK(std::accumulate(probabilities.data(), probabilities.data() + 50, 0.0) ==
              doctest::Approx(5));
    }
}
