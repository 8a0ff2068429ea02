// Rows of F16 on the CPU, which computes in floats.
#pragma once

#include "fast/per_thread.h"
#include "half.h"
#include "tensor.h"

namespace tensorf::inline linked::detail {

/// Between floats and F16, either way. What F16 cannot hold becomes an infinity.
template <class To, class From>
void convertRows(View<To, 2> to, View<From, 2> from) {
    for (Index row = 0; row < from.shape[0]; ++row)
        for (Index i = 0; i < from.shape[1]; ++i) to(row, i) = float(from(row, i));
}

/// Calls work(in, out) with floats for x and y, in memory that the thread keeps.
template <class Work>
void throughFloats(const Tensor<F16, 2>& x, const Tensor<F16, 2>& y, const Work& work) {
    struct Kept : Tensorf<1> {};
    Tensorf<1>& memory = perThread<Kept>(0);
    if (memory.size() < x.size() + y.size()) memory = Tensorf<1>(x.size() + y.size());
    const Tensorf<2> in = memory.range(0, 0, x.size()).reshape(x.shape(0), x.shape(1));
    const Tensorf<2> out =
        memory.range(0, x.size(), x.size() + y.size()).reshape(y.shape(0), y.shape(1));
    convertRows(view(in), view(x));
    work(in, out);
    convertRows(view(y), view(out));
}

}  // namespace tensorf::inline linked::detail
