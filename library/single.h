// tensorf.h: tensors, matrix products and a fast MLP for the CPU, in one header. MIT licence.
//
//     #include "tensorf.h"
//
//     int main() {
//         tensorf::Mlp net = tensorf::loadMlp("models/digits.safetensors");
//         tensorf::Tensorf<2> x(64, net.inputs()), y(64, net.outputs());  // all zeros
//         x(0, 406) = 1.0f;   // bounds-checked; x.data() is the raw pointer
//         net.forward(x, y);  // throws tensorf::Error if a shape does not fit
//         y.slice(0).show();
//     }
//
//     g++ -std=c++20 -O3 -march=native app.cpp        (add -fopenmp for threads)
//
// Any number of files may include it. loadMlp needs <nlohmann/json.hpp>; without that header, or
// with TENSORF_NO_LOADER defined (it compiles faster), build an Mlp from your own layers, or
// include the header that `tensorf embed` writes for a model.
//
// Search for "=====" to go from part to part: tensor.h, ops.h and models/mlp.h are the interface,
// and fast/ holds the tuned kernels. `make single` generates this file: edit the parts, not this.
#pragma once

#define TENSORF_INCLUDED  // so that a header from `tensorf embed` does not look for this one
#define TENSORF_NO_BLAS

// clang-format off
// NOLINTBEGIN(bugprone-suspicious-include)
#include "library/prologue.h"
#include "tensor.h"
#include "ops.h"
#include "models/mlp.h"
#include "fast/debug.h"
#include "fast/exact_sums.h"
#include "fast/matmul.h"
#include "fast/overlap.h"
#include "fast/transfer.h"
#include "fast/row_layers.h"
#include "fast/cpu_dense.cpp"
#include "fast/cpu_epilogue.cpp"
#include "fast/cpu_product.cpp"
#include "fast/matmul.cpp"
#include "fast/cpu_mlp.cpp"
#include "fast/cpu_correlate.cpp"
#include "fast/cpu_beamform.cpp"
#include "io/file.cpp"
#include "io/npy.cpp"

#if __has_include(<dlpack/dlpack.h>)
#include "io/dlpack.h"
#endif

#if __has_include(<nlohmann/json.hpp>) && !defined(TENSORF_NO_LOADER)
#include "io/quotes.cpp"
#include "io/safetensors.cpp"
#include "io/state_dict.cpp"
#include "io/model.cpp"
#endif
// NOLINTEND(bugprone-suspicious-include)
// clang-format on

// Each kernel takes its entry when that is first tried, so a program compiles only those it calls.
namespace tensorf::inline linked::detail {

template <class Entry, class Function>
void fillOnce(Entries& row, Entry Entries::*entry, Function kernel) {
    [[maybe_unused]] static const bool kFilled = (row.*entry = kernel, true);
}

inline void fillOnDemand(decltype(&Entries::matmul) entry) {
    fillOnce(table(false).tuned, entry,
             [](Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
                 if (a.shape[1] > 0) floatProduct({a, b, c}, options, threadCount());
                 return a.shape[1] > 0;
             });
}

inline void fillOnDemand(decltype(&Entries::affine) entry) {
    fillOnce(table(false).tuned, entry, std::bind_front(affineBy, floatProduct));
}

inline void fillOnDemand(decltype(&Entries::rowLayer) entry) {
    fillOnce(table(false).plain, entry, rowLayerOnCpu);
}

inline void fillOnDemand(decltype(&Entries::network) entry) {
    fillOnce(table(false).tuned, entry, prepareFusedOnCpu);
}

inline void fillOnDemand(decltype(&Entries::correlate) entry) {
    fillOnce(table(false).tuned, entry, [](const AnySamples& x, const Results& c, Stream stream) {
        return !isTinyCorrelation(x) && tunedCorrelate(x, c, stream);
    });
}

inline void fillOnDemand(decltype(&Entries::beamform) entry) {
    fillOnce(table(false).tuned, entry,
             [](const Weights& w, const AnySamples& x, const Results& y, Stream stream) {
                 return !areTinyBeams(x) && tunedBeamform(w, x, y, stream);
             });
}

}  // namespace tensorf::inline linked::detail

#include "library/epilogue.h"
