// A recurrent network from views and two calls, compared with PyTorch's:
//
//     h[t] = relu(x[t]·Wxᵀ + h[t-1]·Whᵀ + bias)
//
// `build/rnn tests/fixtures/rnn` runs it, on the GPU if there is one. rnn.py wrote those files.
#include "library/engine.h"

namespace {

using namespace tensorf;

template <int N>
Tensorf<N> load(const std::string& path) {
    Tensorf<N> tensor = loadNpy<float, N>(path);
    tensor.copyToDevice();
    return tensor;
}

template <int N>
bool matches(const char* name, const Tensorf<N>& ours, const std::string& path) {
    const Tensorf<N> theirs = loadNpy<float, N>(path), gap(theirs.shape());
    gap.copyFrom(ours);
    for (Index i = 0; i < gap.size(); ++i)
        gap.data()[i] = std::abs(gap.data()[i] - theirs.data()[i]);
    const Summary found = summary(gap);
    std::cout << name << (ours.onDevice() ? " on the GPU" : " on the CPU") << " is within "
              << found.max << " of PyTorch's\n";
    return found.nonFinite == 0 && found.max < 1e-5;
}

bool run(const std::string& folder) {
    const Tensorf<3> x = load<3>(folder + "/x.npy");  // (times, batch, inputs)
    // (hidden, inputs + hidden): Wx beside Wh
    const Tensorf<2> w = load<2>(folder + "/weights.npy");
    const Tensorf<1> bias = load<1>(folder + "/bias.npy");
    const auto [times, batch, inputs] = x.shape();
    const Index hidden = w.shape(0);

    // Column ranges are views, so one matrix can serve two products.
    const Tensorf<2> wx = w.range(1, 0, inputs), wh = w.range(1, inputs, inputs + hidden);

    // The inputs' part needs no order: one batched call, in which wx is broadcast over time.
    const Tensorf<3> h(times, batch, hidden);
    matmul(x, wx.transpose(), h);

    // h[t] += h[t-1]·Whᵀ on slices of time, with the bias and the ReLU in the same call.
    const Tensorf<2> start({batch, hidden}, h.onDevice() ? Place::Device : Place::Cpu);
    for (Index t = 0; t < times; ++t)
        affine(t == 0 ? start : h.slice(t - 1), wh, bias, h.slice(t),
               {.activation = Activation::Relu, .beta = 1});

    // Training needs the gradient of Wh: the sum over time of delta[t+1]ᵀ·h[t], where delta is the
    // gradient before the ReLU. With time and batch as one axis, that sum is a single product.
    const Tensorf<3> delta = load<3>(folder + "/delta.npy");
    const Tensorf<2> gradient(hidden, hidden);
    matmul(delta.range(0, 1, times).reshape(-1, hidden).transpose(),
           h.range(0, 0, times - 1).reshape(-1, hidden), gradient);

    const bool statesMatch = matches("h", h, folder + "/h.npy");
    return matches("the gradient of Wh", gradient, folder + "/gradient.npy") && statesMatch;
}

}  // namespace

int main(int argc, char** argv) try {
    return run(argc > 1 ? argv[1] : "tests/fixtures/rnn") ? 0 : 1;
} catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
