// A model file on both of the CPU's kernels. tests/export/recipes_test.py builds this against a
// single header that has the recipe's activation.
#include "tensorf.h"

int main(int argc, char** argv) try {
    using namespace tensorf;
    if (argc != 3) detail::fail("give a model, and a .npy file of its inputs");
    const Mlp net = loadMlp(argv[1]);
    const Tensorf<2> x = loadNpy<float, 2>(argv[2]), y(x.shape(0), net.outputs());
    for (const Kernel kernel : {Kernel::Fused, Kernel::Layers}) {
        y.zero();
        net.forward(x, y, {.kernel = kernel});
        for (const float value : std::span(y.data(), y.size())) std::cout << value << '\n';
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
