// Kernels by name. A kernel enters itself with one object in its own file,
//
//     const Registered kEntry("my-matmul", Side::Gpu, myMatmul);
//
// and any program that links the file can find it. docs/check.md is the manual.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "fast/gpu.h"
#include "fast/layer_view.h"
#include "options.h"
#include "samples.h"
#include "tensor.h"

namespace tensorf::inline linked::detail {

/// Where a kernel's operands lie. A function for the GPU launches on the null stream.
enum class Side { Cpu, Gpu };

// ---- The kinds of work, told apart by their signatures. ops.h defines each. No size is 0 ----

/// c (m, n) = a (m, k) · b (k, n), each contiguous and row-major.
using MatmulFunction = void (*)(const float* a, const float* b, float* c, Index m, Index n,
                                Index k);

/// y = activation(x·weightᵀ + bias)
using LayerFunction = void (*)(const LayerView& layer, Matrix x, Matrix y);

/// Runs a batch of one row or more. x and y are contiguous.
using Forward = std::function<void(Matrix x, Matrix y)>;

/// Prepares a network once, and may repack its weights. Every layer is linear. Beyond the ends of
/// its axes, every weight and bias is padded with zeros to a multiple of four. They outlive the
/// result, but the list of layers need not.
using MlpFunction = Forward (*)(std::span<const LayerView> layers);

using SoftmaxFunction = void (*)(Matrix x, Matrix y);
using ArgmaxFunction = void (*)(Matrix x, View<Index, 1> labels);

/// A radio kernel hands each finished sum to Results::put, which knows the output's type.
using CorrelateFunction = void (*)(Samples<Ci8> x, const Results& c);
using BeamformFunction = void (*)(const Weights& w, Samples<Ci8> x, const Results& y);

using KernelFunction = std::variant<MatmulFunction, LayerFunction, MlpFunction, SoftmaxFunction,
                                    ArgmaxFunction, CorrelateFunction, BeamformFunction>;

/// One of a MatmulFunction's operands, as a view.
inline Matrix contiguous(const float* data, Index rows, Index columns) {
    return {const_cast<float*>(data), {rows, columns}, {columns, 1}};
}

// ---- The list ----

struct KernelTraits {
    Precision precision = Precision::F32;       // what it multiplies in
    std::string (*whyUnavailable)() = nullptr;  // returns "" where the kernel can run
    double flopsPerByte = 0;  // that its loads and stores ask for: its place on the roofline
};

/// The whyUnavailable of a kernel that uses fast/instructions.cuh.
inline std::string whyNoTensorCores() {
    return gpu::hasTensorCores() ? "" : "it needs a GPU and a build for sm_80 or later";
}

struct KernelEntry {
    std::string name;
    Side side;
    KernelFunction function;
    KernelTraits traits{};
    std::string file{};  // as the compiler was given it
};

/// Keeps a kernel in the list for as long as it lives.
class Registered {
public:
    Registered(const char* name, Side side, KernelFunction function, KernelTraits traits = {},
               const char* file = __builtin_FILE())
        : entry_{name, side, function, traits, file} {
        const auto later = std::find_if(list().begin(), list().end(), [&](const auto* other) {
            return other->name > entry_.name;
        });
        list().insert(later, &entry_);
    }
    Registered(const Registered&) = delete;
    ~Registered() { std::erase(list(), &entry_); }

    /// In the order of their names. A name used twice is an error here and not in the constructor,
    /// which runs before main, where nothing could catch it.
    static const std::vector<const KernelEntry*>& all() {
        const std::vector<const KernelEntry*>& entries = list();
        for (std::size_t i = 1; i < entries.size(); ++i)
            if (entries[i - 1]->name == entries[i]->name)
                fail("two kernels are named ", entries[i]->name, ", in ", entries[i - 1]->file,
                     " and in ", entries[i]->file, "; rename one");
        return entries;
    }

private:
    /// Made at its first use, because files' objects are constructed in no particular order.
    static std::vector<const KernelEntry*>& list() {
        static std::vector<const KernelEntry*> entries;
        return entries;
    }

    KernelEntry entry_;
};

}  // namespace tensorf::inline linked::detail
