#!/bin/sh
# Prints the single header: the CPU engine's source files, joined in the order of their includes.
set -eu
cd "$(dirname "$0")/.."

# Drops the includes of our own files. A function of a .cpp file becomes `inline`, so that several
# translation units can hold it; clang-format makes its first line the only one in column 0.
join() {
    awk '
    FNR == 1 { printf "\n// ======================== %s ========================\n\n", FILENAME }
    /^#pragma once/ || /^#include "/ || /^namespace \{$/ || /^}  \/\/ namespace$/ { next }
    /^$/ { if (!blank) print; blank = 1; next }
    {
        blank = 0
        sub(/inline linked/, "inline standalone")
        if (/^constexpr [^(]* k[A-Z]/) $0 = "inline " $0
        if (FILENAME ~ /\.cpp$/ && /^[A-Za-z[].*\(/ && !template &&
            !/^(template|static_assert|constexpr|inline|using) ?/)
            if (!sub(/^\[\[[a-z]*\]\] /, "&inline ")) $0 = "inline " $0
        template = /^template/
        print
    }' "$@"
}

cat <<'TEXT'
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
TEXT
join tensor.h options.h samples.h half.h fast/blas.h fast/operands.h fast/radio.h fast/products.h fast/layer_view.h fast/gpu.h ops.h matmul.h \
    debug.h fast/per_thread.h fast/halves.h fast/cpu_mlp.h models/layer.h models/mlp.h models/transfer.h \
    fast/simd.h fast/threads.h fast/cpu_pack.h fast/cpu_block.h fast/cpu_dense.h fast/cpu_sparse.h \
    fast/cpu_math.h fast/cpu_epilogue.h fast/cpu_epilogue.cpp fast/cpu_mlp.cpp fast/no_blas.cpp fast/products.cpp fast/cpu_products.cpp \
    fast/exact_sums.cpp fast/cpu_planes.h fast/cpu_correlate.cpp fast/cpu_beamform.cpp \
    fast/storage.cpp fast/operands.cpp fast/strided.cpp no_cuda.cpp \
    io/file.h io/file.cpp io/number_type.h io/npy.h io/npy.cpp
printf '\n#if __has_include(<dlpack/dlpack.h>)\n'
join io/dlpack.h
printf '\n#endif  // DLPack\n\n#if __has_include(<nlohmann/json.hpp>) && !defined(TENSORF_NO_LOADER)\n'
join io/quotes.h io/quotes.cpp io/safetensors.h io/safetensors.cpp io/model.h io/state_dict.cpp io/model.cpp
printf '\n#endif  // the loader\n\n/*\n'
cat LICENSE
printf '*/\n'
