// The list of fast/registry.h, and the way from a short kernel's signature to the table's.
#include "fast/registry.h"

#include "models/mlp.h"

namespace tensorf::inline linked::detail {

namespace {

/// Made at its first use, because files' objects are constructed in no particular order.
std::vector<const KernelEntry*>& list() {
    static std::vector<const KernelEntry*> entries;
    return entries;
}

/// One call of a short kernel, with what its signature promises.
class Call {
public:
    Call(Side side, Stream stream)
        : place_(side == Side::Gpu ? Place::Device : Place::Cpu), stream_(stream) {
        if (stream_ != nullptr) gpuMemory().wait(stream_);  // the kernel is on the null stream
    }

    /// The matrix itself if it is contiguous and aligned, or else a copy in the thread's own
    /// memory.
    Matrix dense(Matrix given) {
        const auto [rows, columns] = given.shape;
        if ((columns == 1 || given.stride[1] == 1) && (rows == 1 || given.stride[0] == columns) &&
            reinterpret_cast<std::uintptr_t>(given.data) % 64 == 0)
            return contiguous(given.data, rows, columns);
        Tensorf<1>& memory = perThread<std::array<Tensorf<1>, 3>>(int(place_)).at(copies_++);
        if (memory.size() < rows * columns) memory = Tensorf<1>({rows * columns}, place_);
        const Matrix copy = contiguous(memory.data(), rows, columns);
        tensorOf(copy).copyFrom(tensorOf(given));
        return copy;
    }

    /// With the output as the kernel had it, and as the caller has it.
    bool finish(Matrix written = {}, Matrix wanted = {}) const {
        if (written.data != wanted.data) tensorOf(wanted).copyFrom(tensorOf(written));
        if (stream_ != nullptr) gpuMemory().wait(nullptr);
        return true;
    }

private:
    Tensorf<2> tensorOf(Matrix matrix) const {
        return Tensorf<2>::wrap(matrix.data, matrix.shape, matrix.stride, place_);
    }

    Place place_;
    Stream stream_;
    std::size_t copies_ = 0;
};

bool isBareProduct(Matrix a, const MatmulOptions& options) {
    return a.shape[1] > 0 && options.alpha == 1 && options.beta == 0;
}

MatmulEntry asEntry(MatmulFunction kernel, Side side) {
    return [=](Matrix a, Matrix b, Matrix c, const MatmulOptions& options) {
        if (!isBareProduct(a, options)) return false;
        Call call(side, options.stream);
        const Matrix out = call.dense(c);
        kernel(call.dense(a).data, call.dense(b).data, out.data, c.shape[0], c.shape[1],
               a.shape[1]);
        return call.finish(out, c);
    };
}

LayerEntry asEntry(LayerFunction kernel, Side side) {
    return [=](LayerView layer, Matrix x, Matrix y, const MatmulOptions& options) {
        if (!isBareProduct(x, options)) return false;
        Call call(side, options.stream);
        const Matrix out = call.dense(y);
        layer.weight = call.dense(layer.weight);
        kernel(layer, call.dense(x), out);
        return call.finish(out, y);
    };
}

MlpEntry asEntry(MlpFunction prepare, Side side) {
    return [=](std::span<const LayerView> layers, Fused* kernel) {
        if (!std::ranges::all_of(layers, &LayerView::isLinear)) return false;
        *kernel = [side, forward = prepare(layers)](const Pass& pass) {
            const auto* rows = std::get_if<InAndOut<float>>(&pass.rows);
            if (rows == nullptr) return false;
            Call call(side, pass.stream);
            const Matrix out = call.dense(rows->y);
            forward(call.dense(rows->x), out);
            return call.finish(out, rows->y);
        };
        return true;
    };
}

SoftmaxEntry asEntry(SoftmaxFunction kernel, Side side) {
    return [=](Matrix x, Matrix y, Stream stream) {
        Call call(side, stream);
        const Matrix out = call.dense(y);
        kernel(call.dense(x), out);
        return call.finish(out, y);
    };
}

ArgmaxEntry asEntry(ArgmaxFunction kernel, Side side) {
    return [=](Matrix x, View<Index, 1> labels, Stream stream) {
        Call call(side, stream);
        kernel(call.dense(x), labels);
        return call.finish();
    };
}

CorrelateEntry asEntry(CorrelateFunction kernel, Side side) {
    return [=](const AnySamples& samples, const Results& c, Stream stream) {
        const auto* x = std::get_if<Samples<Ci8>>(&samples);
        if (x == nullptr || x->shape[0] == 0) return false;
        const Call call(side, stream);
        kernel(*x, c);
        return call.finish();
    };
}

BeamformEntry asEntry(BeamformFunction kernel, Side side) {
    return [=](const Weights& w, const AnySamples& samples, const Results& y, Stream stream) {
        const auto* x = std::get_if<Samples<Ci8>>(&samples);
        if (x == nullptr || x->shape[2] == 0) return false;
        const Call call(side, stream);
        kernel(w, *x, y);
        return call.finish();
    };
}

TextEntry asEntry(TextFunction prepare, Side /*side*/) { return prepare; }

template <class Entry>
Entry insisting(const Entry& entry) {
    return [entry](const auto&... arguments) { return requireTaken(entry(arguments...)), true; };
}

/// Where the whole network cannot go in one call, a layer is a network of its own.
void useForNetworks(const MlpEntry& entry, Entries& row) {
    row.network = [entry](std::span<const LayerView> layers, Fused* kernel) {
        if (!entry(layers, kernel)) return false;
        *kernel = insisting(*kernel);
        return true;
    };
    row.affine = [entry](const LayerView& layer, Matrix x, Matrix y, const MatmulOptions& options) {
        Fused kernel;
        requireTaken(isBareProduct(x, options) && entry({&layer, 1}, &kernel) &&
                     kernel({InAndOut<float>{x, y}, {.kernel = Kernel::Fused}, options.stream}));
        return true;
    };
}

}  // namespace

AnyEntry entryFor(KernelFunction function, Side side) {
    return std::visit([&](auto kernel) { return AnyEntry(asEntry(kernel, side)); }, function);
}

void requireTaken(bool taken) {
    if (!taken)
        fail("the kernel declines these operands: too wide or too deep, or of another type");
}

Forward prepared(const MlpEntry& entry, std::span<const LayerView> layers) {
    Fused kernel;
    requireTaken(entry(layers, &kernel));
    return [kernel](Matrix x, Matrix y) {
        requireTaken(kernel({InAndOut<float>{x, y}, {.kernel = Kernel::Fused}}));
    };
}

void useKernel(const KernelEntry& kernel) {
    Entries& row = table(kernel.side == Side::Gpu).tuned = {};
    const auto offer = [&]<class Entry>(Entry& place) {
        if (const auto* entry = std::get_if<Entry>(&kernel.function)) place = insisting(*entry);
    };
    offer(row.matmul), offer(row.affine), offer(row.softmax), offer(row.argmax);
    offer(row.correlate), offer(row.beamform);
    if (const auto* entry = std::get_if<MlpEntry>(&kernel.function)) useForNetworks(*entry, row);
}

Registered::Registered(const char* name, Side side, KernelFunction function, KernelTraits traits,
                       const char* file)
    : Registered({name, side, entryFor(function, side), traits, file}) {}

Registered::Registered(KernelEntry entry) : entry_(std::move(entry)) {
    list().insert(std::ranges::upper_bound(list(), entry_.name, {}, &KernelEntry::name), &entry_);
}

Registered::~Registered() { std::erase(list(), &entry_); }

const std::vector<const KernelEntry*>& Registered::all() {
    const std::vector<const KernelEntry*>& entries = list();
    for (std::size_t i = 1; i < entries.size(); ++i)
        if (entries[i - 1]->name == entries[i]->name)
            fail("two kernels are named ", entries[i]->name, ", in ", entries[i - 1]->file,
                 " and in ", entries[i]->file, "; rename one");
    return entries;
}

}  // namespace tensorf::inline linked::detail
