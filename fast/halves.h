// Rows of F16 on the CPU, which computes in floats.
#pragma once

#include "fast/half.h"
#include "models/mlp.h"

namespace tensorf::inline linked {

namespace detail {

/// Between floats and F16, either way. What F16 cannot hold becomes an infinity.
template <class To, class From>
void convertRows(View<To, 2> to, View<From, 2> from) {
    for (Index row = 0; row < from.shape[0]; ++row)
        for (Index i = 0; i < from.shape[1]; ++i) to(row, i) = float(from(row, i));
}

}  // namespace detail

/// What Mlp::forward does with F16 on the CPU. The floats lie in memory that the thread keeps.
inline void forwardThroughFloats(const Mlp& net, const Tensor<F16, 2>& x, const Tensor<F16, 2>& y,
                                 const ForwardOptions& options) {
    using namespace detail;
    if (x.onDevice()) fail("forward: F16 on the GPU needs the library's tuned kernels");
    struct Kept : Tensorf<1> {};
    Tensorf<1>& memory = perThread<Kept>(0);
    if (memory.size() < x.size() + y.size()) memory = Tensorf<1>(x.size() + y.size());
    const Tensorf<2> in = memory.range(0, 0, x.size()).reshape(x.shape(0), x.shape(1));
    const Tensorf<2> out =
        memory.range(0, x.size(), x.size() + y.size()).reshape(y.shape(0), y.shape(1));
    convertRows(view(in), view(x));
    net.forward(in, out, options);
    convertRows(view(y), view(out));
    if (options.checkFinite) requireFinite(y, "the output, as F16,", nullptr);
}

}  // namespace tensorf::inline linked
