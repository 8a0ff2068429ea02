// What tensor.h does with shapes and strides, whatever the element type: laying out, reshaping,
// copying and printing.
#include <cstring>
#include <iomanip>
#include <vector>

#include "fast/gpu.h"
#include "fast/operands.h"
#include "tensor.h"

namespace tensorf::inline linked::detail {

namespace {

/// Entry i of the first axis.
Strided entry(const Strided& tensor, Index i) {
    return {tensor.storage, tensor.data + i * tensor.strides[0] * tensor.elementBytes,
            tensor.elementBytes, tensor.shape.subspan(1), tensor.strides.subspan(1)};
}

/// Room for a contiguous copy of a view.
class Staging {
public:
    Staging(const Strided& like, bool onDevice)
        : strides_(like.shape.size()),
          storage_(rowMajorStrides(like.shape, like.elementBytes, strides_),
                   onDevice ? Place::Device : Place::Cpu),
          tensor_{&storage_, static_cast<std::byte*>(storage_.data()), like.elementBytes,
                  like.shape, strides_} {}
    Staging(const Staging&) = delete;
    const Strided& tensor() const { return tensor_; }

private:
    std::vector<Index> strides_;
    Storage storage_;
    Strided tensor_;
};

/// Copies along one axis. With the size known at compile time, each memcpy is one move.
template <std::size_t kBytes>
void copyLine(const Strided& to, const Strided& from) {
    const Index toStep = to.strides[0] * Index{kBytes}, fromStep = from.strides[0] * Index{kBytes};
    for (Index i = 0, count = to.shape[0]; i < count; ++i)
        std::memcpy(to.data + i * toStep, from.data + i * fromStep, kBytes);
}

void copyOnCpu(const Strided& to, const Strided& from) {
    const Index elementBytes = to.shape.size() == 1 ? to.elementBytes : 0;
    if (isContiguous(to) && isContiguous(from)) {
        std::memcpy(to.data, from.data, elementCount(to.shape) * to.elementBytes);
    } else if (elementBytes == 2 || elementBytes == 4 || elementBytes == 8) {
        (elementBytes == 2 ? copyLine<2> : elementBytes == 4 ? copyLine<4> : copyLine<8>)(to, from);
    } else {
        for (Index i = 0; i < to.shape[0]; ++i) copyOnCpu(entry(to, i), entry(from, i));
    }
}

/// The two views as rows of contiguous bytes, evenly spaced, if they are that.
std::optional<gpu::Rows> asRows(const Strided& to, const Strided& from) {
    gpu::Rows rows{.width = to.elementBytes, .count = 1, .toStep = 0, .fromStep = 0};
    for (std::size_t axis = to.shape.size(); axis-- > 0;) {
        if (to.shape[axis] == 1) continue;
        const Index toStep = to.strides[axis] * to.elementBytes,
                    fromStep = from.strides[axis] * to.elementBytes;
        if (rows.count == 1 && toStep == rows.width && fromStep == rows.width) {
            rows.width *= to.shape[axis];
            continue;
        }
        if (rows.count == 1) rows.toStep = toStep, rows.fromStep = fromStep;
        if (toStep != rows.count * rows.toStep || fromStep != rows.count * rows.fromStep ||
            std::min(rows.toStep, rows.fromStep) < rows.width ||
            std::max(rows.toStep, rows.fromStep) > INT_MAX)
            return std::nullopt;
        rows.count *= to.shape[axis];
    }
    return rows;
}

/// Replaces a -1 in the shape by whatever makes `count` elements.
void inferSize(std::span<Index> shape, Index count) {
    const auto open = std::find(shape.begin(), shape.end(), -1);
    if (open == shape.end()) return;
    Index rest = count;
    for (auto size = shape.begin(); size != shape.end(); ++size) {
        if (size == open) continue;
        if (*size <= 0 || rest % *size != 0) return;
        rest /= *size;
    }
    *open = rest;
}

void printAxis(std::ostream& out, const Strided& tensor, int depth, bool shorten,
               void (*printOne)(std::ostream&, const void*)) {
    constexpr Index kEdge = 3;  // entries kept at each end of a shortened axis
    if (tensor.shape.empty()) return printOne(out << std::setw(10), tensor.data);
    std::string gap = " ";
    if (tensor.shape.size() > 1) gap = std::string("\n").append(depth + 1, ' ');
    out << '[';
    for (Index i = 0; i < tensor.shape[0]; ++i) {
        if (i > 0) out << gap;
        if (shorten && i == kEdge && tensor.shape[0] > 2 * kEdge) {
            out << "..." << gap;
            i = tensor.shape[0] - kEdge;
        }
        printAxis(out, entry(tensor, i), depth + 1, shorten, printOne);
    }
    out << ']';
}

}  // namespace

std::string text(Sizes sizes) {
    std::string result = "(";
    for (const Index size : sizes) result.append(result == "(" ? "" : ", ") += std::to_string(size);
    return result + ")";
}

/// Fills in the strides of a new tensor and returns its size in bytes.
Index rowMajorStrides(Sizes shape, Index elementBytes, std::span<Index> strides) {
    Index bytes = elementBytes;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        if (shape[axis] < 0) fail("the shape ", text(shape), " has a negative size");
        strides[axis] = bytes / elementBytes;
        if (__builtin_mul_overflow(bytes, std::max<Index>(shape[axis], 1), &bytes))
            fail("the shape ", text(shape), " is too large: its size in bytes overflows 64 bits");
    }
    return elementCount(shape) * elementBytes;
}

bool isContiguous(const Strided& tensor) {
    Index expected = 1;
    for (std::size_t axis = tensor.shape.size(); axis-- > 0; expected *= tensor.shape[axis])
        if (tensor.shape[axis] != 1 && tensor.strides[axis] != expected) return false;
    return true;
}

void reshapeStrides(const Strided& from, std::span<Index> shape, std::span<Index> strides) {
    const Index count = elementCount(from.shape);
    inferSize(shape, count);
    if (*std::min_element(shape.begin(), shape.end()) < 0 ||
        rowMajorStrides(shape, from.elementBytes, strides) != count * from.elementBytes)
        fail("reshape: the ", count, " elements of ", text(from.shape), " do not make ",
             text(shape));
    if (count == 0) return;

    // From the last axis up: old axes join into a run of evenly spaced elements, and new axes
    // are cut from the run. A new axis that would straddle two runs has no single stride.
    std::size_t old = from.shape.size();
    Index run = 1, step = 1;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        while (run % shape[axis] != 0) {
            if (from.shape[--old] == 1) continue;
            if (run == 1) step = from.strides[old];
            if (from.strides[old] != run * step)
                fail("reshape: a view of ", text(from.shape), " with the strides ",
                     text(from.strides), " cannot become ", text(shape),
                     " without a copy; call clone() first");
            run *= from.shape[old];
        }
        strides[axis] = step;
        step *= shape[axis];
        run /= shape[axis];
    }
}

void copyElements(const Strided& to, const Strided& from, Stream stream) {
    requireWritable("copyFrom", {"the destination", to});
    if (!std::equal(to.shape.begin(), to.shape.end(), from.shape.begin()))
        fail("copyFrom: the destination is ", text(to.shape), ", but the source is ",
             text(from.shape));
    if (elementCount(to.shape) == 0) return;

    const bool toDevice = to.storage->onDevice, fromDevice = from.storage->onDevice;
    const std::optional<gpu::Rows> rows = asRows(to, from);
    if (toDevice == fromDevice ? overlap(to, from) : !rows) {
        // Go through a contiguous copy: only rows can cross between the sides.
        const Staging staging(to, isContiguous(from) ? toDevice : fromDevice);
        if (toDevice || fromDevice) gpu::wait(stream);
        copyElements(staging.tensor(), from, nullptr);
        return copyElements(to, staging.tensor(), nullptr);
    }
    if (!toDevice && !fromDevice) return copyOnCpu(to, from);
    if (rows && rows->count == 1) {
        gpu::copy(to.data, from.data, rows->width, stream);
    } else if (toDevice != fromDevice) {
        gpu::copyRows(to.data, from.data, *rows, stream);
    } else {
        requireCurrentGpu("copyFrom", {"the destination", to});
        requireCurrentGpu("copyFrom", {"the source", from});
        gpu::copyStrided(to, from, stream);
    }
    if (stream == nullptr) gpu::wait(stream);
}

void fillElements(const Strided& to, const void* value, Stream stream) {
    requireWritable("fill", {"the tensor", to});
    requireCurrentGpu("fill", {"the tensor", to});
    const Index bytes = elementCount(to.shape) * to.elementBytes;
    if (bytes == 0) return;
    const auto* first = static_cast<const std::byte*>(value);
    std::vector element(first, first + to.elementBytes);  // a copy: it may be one of the tensor's
    const bool oneByte =
        isContiguous(to) && std::count(element.begin(), element.end(), *first) == to.elementBytes;
    if (to.storage->onDevice) {
        oneByte ? gpu::setBytes(to.data, int(*first), bytes, stream)
                : gpu::fillStrided(to, element, stream);
        if (stream == nullptr) gpu::wait(stream);
    } else if (oneByte) {
        std::memset(to.data, int(*first), bytes);
    } else {
        const std::vector<Index> standStill(to.shape.size());
        copyOnCpu(to, {nullptr, element.data(), to.elementBytes, to.shape, standStill});
    }
}

void print(std::ostream& out, const Strided& tensor, void (*printOne)(std::ostream&, const void*)) {
    constexpr Index kMostShownWhole = 1000;
    const Index count = elementCount(tensor.shape);
    const bool shorten = count > kMostShownWhole;
    out << "Tensor " << text(tensor.shape) << (tensor.storage->onDevice ? " on the GPU\n" : "\n");
    if (count == 0) {
        out << "[]";
    } else if (tensor.storage->onDevice) {
        const Staging onCpu(tensor, false);
        copyElements(onCpu.tensor(), tensor, nullptr);
        printAxis(out, onCpu.tensor(), 0, shorten, printOne);
    } else {
        printAxis(out, tensor, 0, shorten, printOne);
    }
    out << '\n';
}

}  // namespace tensorf::inline linked::detail
