#include "library/engine.h"

#include <thread>

#include "fast/threads.h"
#include "tests/reference.h"
#include "tests/support.h"

using namespace reference;

namespace {

constexpr Kernel kKernels[] = {Kernel::Layers, Kernel::Fused};

Mlp networkOn(Place place, const std::vector<Layer>& layers) {
    Mlp net(layers);
    if (place == Place::Device) net.copyToDevice();
    return net;
}

}  // namespace

TEST_ON_BOTH_SIDES("both kernels match double precision on any widths, depth and batch") {
    for (const Kernel kernel : kKernels)
        for (unsigned seed = 0; seed < tries(100, place); ++seed) {
            CAPTURE(int(kernel));
            CAPTURE(seed);
            CHECK(tryForward(seed, kernel, place) == "");
        }
}

TEST_ON_BOTH_SIDES("very wide and very deep networks give the right result") {
    if (place == Place::Device && detail::gpu::emulated())
        return skip("too large for the emulator");
    Random random(1);
    const std::vector<std::vector<Index>> networks{{1023, 255, 3},
                                                   {1024, 256, 4},
                                                   {1025, 257, 300, 5},
                                                   {9001, 3},
                                                   {3, 9001},
                                                   {900, 900, 2},
                                                   {70'000, 2, 300},
                                                   std::vector<Index>(17, 5),
                                                   std::vector<Index>(40, 3)};
    for (const auto& widths : networks)
        for (const Index batch : {1, 47}) {
            CAPTURE(widths.front());
            CAPTURE(batch);
            CHECK(tryForward(widths, batch, Kernel::Fused, random, place) == "");
        }
}

TEST_ON_BOTH_SIDES("the fused kernel is right for every batch up to 130") {
    Random random(8);
    for (Index batch = 1; batch <= 130; batch += 130 / tries(130, place)) {
        CAPTURE(batch);
        CHECK(tryForward({37, 70, 6}, batch, Kernel::Fused, random, place) == "");
    }
}

TEST_ON_BOTH_SIDES("a batch may be empty, or far larger than the one before") {
    Random random(2);
    for (const Kernel kernel : {Kernel::Auto, Kernel::Layers, Kernel::Fused})
        for (const Index batch : {0, 1, 3001, 2})
            CHECK(tryForward({20, 30, 7}, batch, kernel, random, place) == "");
}

TEST_ON_BOTH_SIDES("a NaN among the inputs reaches its own row's outputs and no other's") {
    Random random(3);
    std::vector<Layer> layers = randomLayers({64, 32, 8}, random);
    layers[0].activation = layers[1].activation = Activation::Relu;
    const Mlp net = networkOn(place, layers);
    for (const Kernel kernel : kKernels)
        for (const Index batch : {2, 256})
            for (const Tensorf<2>& x : {Tensorf<2>(batch, 64), random.tensor(batch, 64)}) {
                CAPTURE(int(kernel));
                CAPTURE(batch);
                const Tensorf<2> y(batch, 8);
                x(1, 5) = kNan;
                net.forward(on(place, x), y, {.kernel = kernel});
                y.copyToCpu();
                CHECK(std::isfinite(y(0, 0)));
                CHECK(std::isnan(y(1, 0)));
            }
}

TEST_CASE("on the CPU a row's fused result depends on neither its batch nor the threads") {
    Random random(4);
    const Mlp net(randomLayers({200, 130, 10}, random));
    const Tensorf<2> x = random.tensor(500, 200), together(500, 10), alone(500, 10);
    for (Index row = 0; row < 500; ++row)
        net.forward(x.range(0, row, row + 1), alone.range(0, row, row + 1));
    const int usual = detail::threadCount();
    for (const int threads : {1, 2, 7}) {
        detail::setThreadCount(threads);
        together.zero();
        net.forward(x, together);
        CHECK(std::equal(alone.data(), alone.data() + alone.size(), together.data()));
    }
    detail::setThreadCount(usual);
}

TEST_ON_BOTH_SIDES("threads can share one network") {
    Random random(5);
    const std::vector<Layer> layers = randomLayers({50, 70, 60, 5}, random);
    const Mlp net = networkOn(place, layers);
    std::vector<std::string> problems(4);
    std::vector<std::thread> threads;
    threads.reserve(problems.size());
    for (unsigned id = 0; id < problems.size(); ++id)
        threads.emplace_back([&, id] {
            Random own(id);
            for (unsigned pass = 0; pass < tries(30, place); ++pass) {
                const Tensorf<2> x = own.tensor(own.size(), 50), y(x.shape(0), 5);
                net.forward(on(place, x), y, {.kernel = kKernels[pass % 2]});
                problems[id] += network(layers, x).mismatch(y);
            }
        });
    for (std::thread& thread : threads) thread.join();
    for (const std::string& problem : problems) CHECK(problem == "");
}

TEST_ON_BOTH_SIDES("forward stays inside the caller's workspace, and refuses one that is short") {
    Random random(6);
    const std::vector<Layer> layers = randomLayers({300, 200, 100, 3}, random);
    const Mlp net = networkOn(place, layers);
    const Tensorf<2> x = random.tensor(101, 300), in = Guarded(x, Layout::Columns, place).view;
    const Index size = net.workspaceSize(101);
    for (const Kernel kernel : kKernels) {
        const Guarded memory(poisoned(1, size), Layout::PaddedRows, place);
        const Tensorf<2> y(101, 3);
        net.forward(in, y, Workspace{memory.view.slice(0)}, {.kernel = kernel});
        CHECK(network(layers, x).mismatch(y) == "");
        CHECK(memory.guardsIntact());
        CHECK_FAILS(net.forward(in, y, Workspace{Tensorf<1>({size - 1}, place)}),
                    "needs a workspace of");
    }
}

TEST_ON_BOTH_SIDES("a thread can still run a network while its own objects are being destroyed") {
    const Layer layer{Tensorf<2>(1, 1), Tensorf<1>(1)};
    layer.bias[0] = 3;
    const Mlp net = networkOn(place, {layer, layer});
    const Tensorf<2> x({1, 1}, place), y(1, 1);
    const auto forward = [&](const void*) { net.forward(x, y, {.kernel = Kernel::Layers}); };
    std::thread([&] {
        thread_local const std::shared_ptr<void> madeFirstAndDestroyedLast(nullptr, forward);
        forward(nullptr);
        y.zero();
    }).join();
    CHECK(on(Place::Cpu, y)(0, 0) == 3);
}

TEST_ON_BOTH_SIDES("checkFinite names the first layer whose output is not finite") {
    const Layer layer{Tensorf<2>(2, 2), Tensorf<1>(2)};
    layer.weight(0, 0) = 1, layer.weight(1, 1) = 1e15f;
    const Mlp net = networkOn(place, {layer, layer, layer, layer});
    const Tensorf<2> x({3, 2}, place), y(3, 2);
    CHECK_NOTHROW(net.forward(x, y, {.checkFinite = true}));
    x.slice(2).fill(1);
    CHECK_NOTHROW(net.forward(x, y));
    CHECK_FAILS(net.forward(x, y, {.checkFinite = true}),
                "the output of layer 2 is not finite at (2, 1)");
    x.slice(1).fill(kNan);
    CHECK_FAILS(net.forward(x, y, {.checkFinite = true}), "the input is not finite at (1, 0)");
}

TEST_CASE("a network keeps its own weights") {
    const Layer layer{Tensorf<2>(1, 1), Tensorf<1>(1)};
    layer.weight(0, 0) = 3;
    const Mlp net({layer});
    layer.weight(0, 0) = 5;
    net.layers()[0].weight(0, 0) = 7;
    const Tensorf<2> x(1, 1), y(1, 1);
    x(0, 0) = 2;
    net.forward(x, y, {.kernel = Kernel::Layers});
    CHECK(y(0, 0) == 6);
}

TEST_CASE("layers and batches that do not fit are refused") {
    const Layer good{Tensorf<2>(4, 3), Tensorf<1>(4)}, infinite{Tensorf<2>(2, 4), Tensorf<1>(2)};
    infinite.weight(1, 3) = INFINITY;
    CHECK_FAILS(Mlp(std::vector<Layer>{}), "at least one layer");
    CHECK_FAILS(Mlp({good, good}), "layer 1 takes 3 inputs, but layer 0 gives 4");
    CHECK_FAILS(Mlp({Layer{good.weight, Tensorf<1>(3)}}), "weights of (4, 3) and a bias of (3)");
    CHECK_FAILS(Mlp({Layer{}}), "not empty");
    CHECK_FAILS(Mlp({good, infinite}), "layer 1 has a weight or bias that is not finite");
    const Mlp net({good});
    CHECK_FAILS(net.forward(Tensorf<2>(5, 4), Tensorf<2>(5, 4)),
                "x is (5, 4), but the network takes 3");
    CHECK_FAILS(net.forward(Tensorf<2>(5, 3), Tensorf<2>(6, 4)), "y is (6, 4), but must be (5, 4)");
}

TEST_CASE("a network runs on the GPU once it is copied there, and still on the CPU [GPU]") {
    if (!needGpu()) return;
    Random random(7);
    const std::vector<Layer> layers = randomLayers({9, 5}, random);
    Mlp net(layers);
    const Tensorf<2> x = random.tensor(2, 9), y(2, 5);
    CHECK_FAILS(net.forward(on(Place::Device, x), y), "call net.copyToDevice() first");
    CHECK(net.copyToDevice());
    for (const Place place : {Place::Device, Place::Cpu}) {
        y.zero();
        net.forward(on(place, x), y);
        CHECK(y.onDevice() == (place == Place::Device));
        CHECK(network(layers, x).mismatch(y) == "");
    }
}
