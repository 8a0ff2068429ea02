// Kernels by name. A kernel enters itself with one object in its own file,
//
//     const Registered kEntry("my-matmul", Side::Gpu, myMatmul);
//
// and so becomes an entry for the table of ops.h. `tensorf check` tries that entry, `bench` times
// it, and --kernel puts it into the table. docs/check.md is the manual.
#pragma once

#include "fast/gpu.h"
#include "fast/row_layers.h"

namespace tensorf::inline linked {
class LanguageModel;  // fast/language/model.h
}

namespace tensorf::inline linked::detail {

/// Where a kernel's operands lie. A function for the GPU launches on the null stream.
enum class Side { Cpu, Gpu };

// ---- The kinds of work, told apart by their signatures. ops.h defines each ----
//
// These promise more than the table does, so that a kernel can be short: no size is 0, operands are
// contiguous and aligned, and there are no options.

/// c (m, n) = a (m, k) · b (k, n), each contiguous and row-major.
using MatmulFunction = void (*)(const float* a, const float* b, float* c, Index m, Index n,
                                Index k);

/// The same from factors in F16, whose rows start at multiples of 16 bytes. See KernelTraits.
using HalfMatmulFunction = void (*)(View<F16, 2> a, View<F16, 2> b, float* c);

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

/// Returns the logits (wanted, vocabulary) of what follows each of the text's last `wanted` tokens,
/// on either side. Its first `known` tokens have been read by earlier calls, and `wanted` is at
/// most kMostWanted of the others. The next call may overwrite the result.
using ReadText = std::function<Tensorf<2>(std::span<const Index> text, Index known, Index wanted)>;
constexpr Index kMostWanted = 64;

/// Prepares for a text of up to `capacity` tokens. The model outlives the result. Its weights are
/// floats, or for a kernel of Precision::F16 they are F16 or int8, unless --weights says otherwise.
using TextFunction = ReadText (*)(const LanguageModel& model, Index capacity);

using KernelFunction =
    std::variant<MatmulFunction, LayerFunction, MlpFunction, SoftmaxFunction, ArgmaxFunction,
                 CorrelateFunction, BeamformFunction, TextFunction>;

/// One of a MatmulFunction's operands, as a view.
inline Matrix contiguous(const float* data, Index rows, Index columns) {
    return {const_cast<float*>(data), {rows, columns}, {columns, 1}};
}

// ---- The same kinds, as the table has them ----

using MatmulEntry = decltype(Entries::matmul);
using LayerEntry = decltype(Entries::affine);
using MlpEntry = decltype(Entries::network);
using SoftmaxEntry = decltype(Entries::softmax);
using ArgmaxEntry = decltype(Entries::argmax);
using CorrelateEntry = decltype(Entries::correlate);
using BeamformEntry = decltype(Entries::beamform);
using TextEntry = std::function<std::remove_pointer_t<TextFunction>>;
using AnyEntry = std::variant<MatmulEntry, LayerEntry, MlpEntry, SoftmaxEntry, ArgmaxEntry,
                              CorrelateEntry, BeamformEntry, TextEntry>;

/// The entry copies operands that do not lie as promised, and declines what the function cannot do.
AnyEntry entryFor(KernelFunction function, Side side);

/// Whoever names a kernel must not get another's work, so here to decline is an error.
void requireTaken(bool taken);

/// A network in one call of the entry's kernel, or an Error.
Forward prepared(const MlpEntry& entry, std::span<const LayerView> layers);

// ---- The list ----

struct KernelTraits {
    Precision precision = Precision::F32;       // what it multiplies in
    std::string (*whyUnavailable)() = nullptr;  // returns "" where the kernel can run
    double flopsPerByte = 0;  // that its loads and stores ask for: its place on the roofline
    HalfMatmulFunction onHalves = nullptr;  // what is timed, so that it has its peer's operands
};

/// The whyUnavailable of a kernel that uses fast/instructions.cuh.
inline std::string whyNoTensorCores() {
    return gpu::entries().compiledFor() >= 80 ? ""
                                              : "it needs a GPU and a build for sm_80 or later";
}

struct KernelEntry {
    std::string name;
    Side side;
    AnyEntry function;
    KernelTraits traits{};
    std::string file{};  // as the compiler was given it
};

/// Whether it runs a language model whose weights are narrow.
inline bool isNarrow(const KernelEntry& kernel) {
    return std::holds_alternative<TextEntry>(kernel.function) &&
           kernel.traits.precision == Precision::F16;
}

/// Makes it the only tuned kernel of its side. Networks that are made afterwards use it.
void useKernel(const KernelEntry& kernel);

/// Keeps a kernel in the list for as long as it lives.
class Registered {
public:
    Registered(const char* name, Side side, KernelFunction function, KernelTraits traits = {},
               const char* file = __builtin_FILE());
    Registered(KernelEntry entry);
    Registered(const Registered&) = delete;
    ~Registered();

    /// In the order of their names. A name used twice is an error here and not in the constructor,
    /// which runs before main, where nothing could catch it.
    static const std::vector<const KernelEntry*>& all();

private:
    KernelEntry entry_;
};

}  // namespace tensorf::inline linked::detail
