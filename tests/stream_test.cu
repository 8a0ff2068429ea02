// What needs CUDA's own calls to test: streams and graphs.
#include <numeric>

#include "fast/stream.cuh"
#include "library/engine.h"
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
        detail::gpuMemory().wait(stream);
        CHECK(network(layers, in).mismatch(out) == "");
        const Tensorf<2> probabilities = on(Place::Cpu, y);
        CHECK(std::accumulate(probabilities.data(), probabilities.data() + 50, 0.0) ==
              doctest::Approx(5));
    }
}

namespace {

/// How many kernels, and how many allocations, `enqueue` puts on a stream.
std::pair<int, int> kernelsAndAllocations(Stream stream, const std::function<void()>& enqueue) {
    using namespace detail::gpu;
    enqueue();
    detail::gpuMemory().wait(stream);
    Owned<cudaGraph_t, cudaGraphDestroy> graph;
    CHECKED(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    enqueue();
    CHECKED(cudaStreamEndCapture(stream, &graph.handle));
    cudaGraphNode_t nodes[100];
    std::size_t count = std::size(nodes);
    CHECKED(cudaGraphGetNodes(graph, nodes, &count));
    std::pair<int, int> found;
    for (const cudaGraphNode_t node : std::span(nodes).first(count)) {
        cudaGraphNodeType type{};
        CHECKED(cudaGraphNodeGetType(node, &type));
        found.first += type == cudaGraphNodeTypeKernel;
        found.second += type == cudaGraphNodeTypeMemAlloc;
    }
    return found;
}

}  // namespace

TEST_CASE("a batch takes a launch or two, and with a workspace allocates nothing [GPU]") {
    if (!needGpu()) return;
    const detail::gpu::OwnedStream stream = detail::gpu::newStream();
    const Tensor<std::byte, 1> memory({4 << 20}, Place::Device);
    const MatmulOptions options{.stream = stream,
                                .workspace = std::span(memory.data(), memory.size())};
    const Tensorf<4> a({6, 7, 32, 32}, Place::Device), c = a.clone();
    CHECK(kernelsAndAllocations(stream, [&] { matmul(a, a, c, options); }) == std::pair(1, 0));
    CHECK(kernelsAndAllocations(stream, [&] { matmul(a, a.slice(0), c, options); }) ==
          std::pair(2, 0));
    const Tensorf<2> x = a.slice(0).slice(0);
    CHECK(kernelsAndAllocations(stream, [&] {
              affine(x, x, x.slice(0), c.slice(0).slice(0),
                     {.activation = Activation::Relu, .stream = stream});
          }).second == 0);
}

TEST_CASE("fills, copies of column ranges and broadcast products replay from a graph [GPU]") {
    if (!needGpu()) return;
    const detail::gpu::OwnedStream stream = detail::gpu::newStream();
    const Tensor<F16, 4> in({2, 1, 8, 20}, Place::Pinned), a({2, 1, 8, 16}, Place::Device),
        c({2, 3, 8, 8}, Place::Device);
    const Tensor<F16, 3> b({3, 16, 8}, Place::Device);
    const Tensor<F16, 2> y({48, 3}, Place::Device), out({48, 5}, Place::Pinned);
    const auto replay = detail::gpu::captured(stream, [&] {
        a.copyFrom(in.range(3, 2, 18), stream);
        b.fill(0.5, stream);
        matmul(a, b, c, {.stream = stream});
        const Tensor<F16, 2> w = b.slice(0).range(0, 0, 3);
        affine(c.reshape(48, 8), w, w.transpose().slice(1), y,
               {.stream = stream});  // a strided bias
        out.range(1, 1, 4).copyFrom(y, stream);
    });
    in.fill(3);
    replay();
    detail::gpuMemory().wait(stream);
    const Summary result = summary(out.range(1, 1, 4));
    CHECK(result.min == (3 * 0.5 * 16) * 0.5 * 8 + 0.5);
    CHECK(result.max == result.min);
    CHECK(out(47, 4) == 0);
}
