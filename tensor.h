// Tensor<T, N>: an N-dimensional array whose values live on the CPU or on the GPU.
//
// A tensor is a small handle: a shape, strides, and a share in a Storage. Element (i, j) lies
// at data() + i·stride(0) + j·stride(1), so a slice or a transpose is only another handle.
//
// This is the first of five files that are a whole engine. It has the memory, the tensor, and then
// the arithmetic of strides, which can wait for a second reading. Read ops.h next.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <iomanip>
#include <iostream>
#include <memory>
#include <span>
#include <sstream>
#include <string>
#include <vector>

struct CUstream_st;  // what a cudaStream_t points to: naming it needs no CUDA header

// Ignore `linked`, as users can. It lets one program hold both this library and its single header.
namespace tensorf::inline linked {

using Index = std::int64_t;
using Stream = CUstream_st*;  // a queue of work for the GPU; null is the default one

/// Where a tensor starts. Pinned is CPU memory that the GPU can reach without the CPU's help.
enum class Place { Cpu, Pinned, Device };

/// Whatever the library cannot do, it reports by throwing this.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

namespace detail {

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
    std::ostringstream message;
    (message << ... << parts);
    throw Error(message.str());
}

using Sizes = std::span<const Index>;

/// "(64, 784)"
inline std::string text(Sizes sizes) {
    std::string result = "(";
    for (const Index size : sizes) result.append(result == "(" ? "" : ", ") += std::to_string(size);
    return result + ")";
}

constexpr Index ceilDiv(Index count, Index step) { return (count + step - 1) / step; }
constexpr Index roundUp(Index count, Index step) { return ceilDiv(count, step) * step; }

// ---- Memory ----

using Buffer = std::shared_ptr<void>;  // remembers how it must be freed

/// The GPU's memory. Only nvcc can compile the calls, so kernels.cu fills them in, and in a program
/// without that file they stay empty. Copies are queued on the stream.
struct GpuMemory {
    const std::string& (*whyUnavailable)();  // empty if the machine has a GPU
    int (*currentDevice)();                  // which of them cudaSetDevice chose
    Buffer (*allocate)(Index bytes, Place place);
    void (*setBytes)(void* to, int value, Index bytes, Stream stream);
    void (*copy)(void* to, const void* from, Index bytes, Stream stream);
    void (*wait)(Stream stream);
};
inline GpuMemory gpuMemoryEntries{};

inline bool hasGpu() {
    return gpuMemoryEntries.whyUnavailable != nullptr && gpuMemoryEntries.whyUnavailable().empty();
}

inline std::string whyNoGpu() {
    const auto ask = gpuMemoryEntries.whyUnavailable;
    return ask != nullptr ? ask() : "this build has no CUDA";
}

inline const GpuMemory& gpuMemory() {
    if (!hasGpu()) fail("cannot use the GPU: ", whyNoGpu());
    return gpuMemoryEntries;
}

inline Buffer newBuffer(Index bytes, Place place) {
    constexpr std::align_val_t kCacheLine{64};  // also the width of the widest vector load
    if (place == Place::Device && !hasGpu()) fail("cannot make a tensor on the GPU: ", whyNoGpu());
    // Without a GPU there is nothing to pin memory for, and the same program should still run.
    if (place != Place::Cpu && hasGpu()) return gpuMemory().allocate(bytes, place);
    void* memory = ::operator new(bytes, kCacheLine, std::nothrow);
    if (memory == nullptr) fail("not enough memory for a tensor of ", bytes, " bytes");
    return {memory, [](void* freed) { ::operator delete(freed, kCacheLine); }};
}

/// The memory behind a tensor and its views. It may hold a buffer on each side, but only one of
/// them has the current values.
struct Storage {
    Buffer host, device;
    Index bytes = 0;
    bool onDevice = false;
    bool wrapped = false;       // the caller's memory: we neither free it nor move it
    bool readOnly = false;      // wrapped from a pointer to const
    int gpuNumber = -1;         // which GPU holds `device`, if that is known
    std::atomic<int> lent = 0;  // how many other libraries hold it; they would not notice a move

    Storage(Index size, Place place) : bytes(size), onDevice(place == Place::Device) {
        (onDevice ? device : host) = newBuffer(bytes, place);
        if (onDevice) {
            gpuNumber = gpuMemory().currentDevice();
            gpuMemory().setBytes(data(), 0, bytes, nullptr);
            gpuMemory().wait(nullptr);  // the caller may go on in another stream
        } else if (bytes > 0) {
            std::memset(data(), 0, bytes);
        }
    }

    Storage(const void* memory, Place place, bool isConst)
        : onDevice(place == Place::Device), wrapped(true), readOnly(isConst) {
        (onDevice ? device : host) = Buffer(Buffer(), const_cast<void*>(memory));  // has no owner
    }

    void* data() const { return (onDevice ? device : host).get(); }

    bool moveTo(bool toDevice, bool keepValues) {
        if (toDevice == onDevice) return true;
        if (wrapped || lent > 0)
            fail(toDevice ? "copyToDevice: " : "copyToCpu: ",
                 wrapped ? "wrapped memory" : "another library holds this tensor, so it",
                 " cannot change side; make a tensor there and call its copyFrom");
        if (!hasGpu()) return false;
        const int current = gpuMemory().currentDevice();
        if (toDevice && gpuNumber != current) device = nullptr;  // it is another GPU's
        if (toDevice) gpuNumber = current;
        Buffer& other = toDevice ? device : host;
        if (!other) other = newBuffer(bytes, toDevice ? Place::Device : Place::Cpu);
        if (keepValues) {
            gpuMemory().copy(other.get(), data(), bytes, nullptr);
            gpuMemory().wait(nullptr);
        }
        onDevice = toDevice;
        return true;
    }
};

/// A tensor with its type and rank forgotten, for the work that needs neither.
struct Strided {
    Storage* storage;
    std::byte* data;
    Index elementBytes;
    Sizes shape, strides;
};

// These follow the tensor, at the end of this file.
inline Index elementCount(Sizes shape);
inline Index rowMajorStrides(Sizes shape, Index elementBytes, std::span<Index> strides);
inline void reshapeStrides(const Strided& from, std::span<Index> shape, std::span<Index> strides);
inline bool isContiguous(const Strided& tensor);
inline void requireWritable(const char* operation, const char* name, const Strided& tensor);
inline void copyElements(const Strided& to, const Strided& from, Stream stream);

}  // namespace detail

// ---- The tensor ----

template <class T, int N>
class Tensor {
    static_assert(N >= 1 && std::is_trivially_copyable_v<T> && !std::is_const_v<T>);

public:
    using Shape = std::array<Index, N>;

    /// A new tensor is all zeros: Tensorf<2> x(64, 784), or x({64, 784}, Place::Device).
    template <std::integral... I, std::enable_if_t<sizeof...(I) == N, int> = 0>
    explicit Tensor(I... sizes) : Tensor(Shape{static_cast<Index>(sizes)...}) {}

    explicit Tensor(const Shape& shape, Place place = Place::Cpu) : shape_(shape) {
        const Index bytes = detail::rowMajorStrides(shape_, sizeof(T), strides_);
        storage_ = std::make_shared<detail::Storage>(bytes, place);
    }

    explicit Tensor(const Index (&sizes)[N], Place place = Place::Cpu)
        : Tensor(std::to_array(sizes), place) {}

    Tensor() : Tensor(Shape{}) {}

    /// A view of the caller's memory, which must outlive it. Strides count elements.
    /// If the pointer is to const, operations refuse to write there.
    template <std::convertible_to<const T*> Pointer>
    static Tensor wrap(Pointer data, const Shape& shape, const Shape& strides,
                       Place place = Place::Cpu) {
        Shape unused{};
        if (detail::rowMajorStrides(shape, sizeof(T), unused) > 0 && data == nullptr)
            detail::fail("wrap: a null pointer cannot hold a tensor of ", detail::text(shape));
        const bool isConst = !std::is_convertible_v<Pointer, T*>;
        return Tensor(std::make_shared<detail::Storage>(data, place, isConst), 0, shape, strides);
    }

    template <std::convertible_to<const T*> Pointer>
    static Tensor wrap(Pointer data, const Shape& shape, Place place = Place::Cpu) {
        Shape strides{};
        detail::rowMajorStrides(shape, sizeof(T), strides);
        return wrap(data, shape, strides, place);
    }

    /// A copy is a view. The & forbids `a.slice(0) = b`, which would rebind a temporary and
    /// copy nothing: that is copyFrom's job.
    Tensor(const Tensor&) = default;
    Tensor& operator=(const Tensor&) & = default;

    const Shape& shape() const { return shape_; }
    const Shape& strides() const { return strides_; }
    Index shape(int axis) const { return shape_[checked(axis)]; }
    Index stride(int axis) const { return strides_[checked(axis)]; }
    Index size() const { return detail::elementCount(shape_); }

    /// The first element, on the side where the values are now.
    T* data() const { return static_cast<T*>(storage_->data()) + offset_; }
    bool onDevice() const { return storage_->onDevice; }

    // ---- Elements: checked, and on the CPU only ----

    template <std::integral... I, std::enable_if_t<sizeof...(I) == N, int> = 0>
    T& operator()(I... indices) const {
        const Shape at{static_cast<Index>(indices)...};
        if (onDevice())
            detail::fail("x", detail::text(at),
                         ": the current values are on the GPU; call x.copyToCpu() first");
        Index offset = 0;
        for (int axis = 0; axis < N; ++axis) {
            if (at[axis] < 0 || at[axis] >= shape_[axis])
                detail::fail("x", detail::text(at), ": outside the shape ", detail::text(shape_));
            offset += at[axis] * strides_[axis];
        }
        return data()[offset];
    }

    T& operator[](Index i) const requires(N == 1) { return (*this)(i); }

    // ---- Views: they share the storage and keep it alive, on either side ----

    /// Entry i of the first axis, with one axis fewer: a row of a matrix.
    auto slice(Index i) const requires(N > 1) {
        if (i < 0 || i >= shape_[0])
            detail::fail("slice(", i, "): outside the shape ", detail::text(shape_));
        std::array<Index, N - 1> shape{}, strides{};
        std::copy(shape_.begin() + 1, shape_.end(), shape.begin());
        std::copy(strides_.begin() + 1, strides_.end(), strides.begin());
        return Tensor<T, N - 1>(storage_, offset_ + i * strides_[0], shape, strides);
    }

    /// Entries begin to end - 1 of one axis. (The course has its students write what stands between
    /// two `lab` comments.)
    Tensor range(int axis, Index begin, Index end) const {
        // lab: view
        if (begin < 0 || begin > end || end > shape(axis))
            detail::fail("range(", axis, ", ", begin, ", ", end, "): not a part of the shape ",
                         detail::text(shape_));
        Shape part = shape_;
        part[axis] = end - begin;
        return Tensor(storage_, offset_ + begin * strides_[axis], part, strides_);
        // lab: end
    }

    /// Swaps two axes: the last two, unless told otherwise.
    Tensor transpose(int first = N - 2, int second = N - 1) const requires(N > 1) {
        // lab: strides
        Tensor result = *this;
        std::swap(result.shape_[checked(first)], result.shape_[checked(second)]);
        std::swap(result.strides_[first], result.strides_[second]);
        return result;
        // lab: end
    }

    /// The same elements, in the same order, in another shape. One size may be -1: "the rest".
    template <std::integral... I>
    Tensor<T, sizeof...(I)> reshape(I... sizes) const {
        std::array<Index, sizeof...(I)> shape{static_cast<Index>(sizes)...}, strides{};
        detail::reshapeStrides(strided(*this), shape, strides);
        return Tensor<T, sizeof...(I)>(storage_, offset_, shape, strides);
    }

    // ---- Copies. They are finished on return, unless given a stream, on which they may wait ----

    /// Moves the whole storage, with every view of it. Returns false if there is no GPU.
    bool copyToDevice() const { return storage_->moveTo(true, true); }
    void copyToCpu() const { storage_->moveTo(false, true); }

    /// A contiguous copy with a storage of its own, on the same side.
    Tensor clone() const {
        Tensor result(shape_, onDevice() ? Place::Device : Place::Cpu);
        result.copyFrom(*this);
        return result;
    }

    /// Copies the elements of a view of the same shape, from either side to either side.
    void copyFrom(const Tensor& source, Stream stream = nullptr) const {
        detail::requireWritable("copyFrom", "the destination", strided(*this));
        if (source.shape_ != shape_)
            detail::fail("copyFrom: the destination is ", detail::text(shape_),
                         ", but the source is ", detail::text(source.shape_));
        detail::copyElements(strided(*this), strided(source), stream);
    }

    void fill(T value, Stream stream = nullptr) const {
        detail::requireWritable("fill", "the tensor", strided(*this));
        if (!onDevice() && detail::isContiguous(strided(*this)))
            std::fill_n(data(), size(), value);
        else  // with strides of 0, every element of a view is the same one
            copyFrom(wrap(&value, shape_, Shape{}), stream);
    }

    void zero(Stream stream = nullptr) const { fill(T{}, stream); }

    /// Prints the shape and the values, leaving out the middle of a large tensor.
    void show(std::ostream& out = std::cout) const {
        const Tensor onCpu = onDevice() ? Tensor(shape_) : *this;
        if (onDevice()) onCpu.copyFrom(*this);
        out << "Tensor " << detail::text(shape_) << (onDevice() ? " on the GPU\n" : "\n");
        if (size() > 0) onCpu.print(out, size() > 1000, 1);
        out << (size() > 0 ? "\n" : "[]\n");
    }

private:
    template <class, int>
    friend class Tensor;

    friend detail::Strided strided(const Tensor& t) {
        return {t.storage_.get(), reinterpret_cast<std::byte*>(t.data()), sizeof(T), t.shape_,
                t.strides_};
    }

    Tensor(std::shared_ptr<detail::Storage> storage, Index offset, Shape shape, Shape strides)
        : storage_(std::move(storage)), shape_(shape), strides_(strides) {
        offset_ = size() == 0 ? 0 : offset;  // an empty view must not point past its storage
    }

    int checked(int axis) const {
        if (axis < 0 || axis >= N)
            detail::fail("the shape ", detail::text(shape_), " has no axis ", axis);
        return axis;
    }

    void print(std::ostream& out, bool shorten, int indent) const {
        constexpr Index kEdge = 3;  // entries kept at each end of a shortened axis
        const std::string gap = N == 1 ? " " : std::string("\n").append(indent, ' ');
        for (Index i = 0; i < shape_[0]; ++i) {
            out << (i == 0 ? "[" : gap);
            if (shorten && i == kEdge && shape_[0] > 2 * kEdge) {
                out << "..." << gap;
                i = shape_[0] - kEdge;
            }
            if constexpr (N > 1)
                slice(i).print(out, shorten, indent + 1);
            else if constexpr (std::is_integral_v<T>)
                out << std::setw(10) << +(*this)[i];  // + makes an int8_t a number, not a character
            else
                out << std::setw(10) << (*this)[i];
        }
        out << ']';
    }

    std::shared_ptr<detail::Storage> storage_;
    Index offset_ = 0;
    Shape shape_{}, strides_{};
};

template <int N>
using Tensorf = Tensor<float, N>;

namespace detail {

/// What a kernel is given: a pointer, sizes and strides. It owns nothing and checks nothing,
/// so it can be passed to the GPU by value.
template <class T, int N>
struct View {
    T* data;
    std::array<Index, N> shape, stride;

    template <class... I>
    constexpr T& operator()(I... indices) const {
        static_assert(sizeof...(I) == N);
        Index offset = 0;
        int axis = 0;
        ((offset += indices * stride[axis++]), ...);
        return data[offset];
    }
};

using Vector = View<float, 1>;
using Matrix = View<float, 2>;

template <class T, int N>
View<T, N> view(const Tensor<T, N>& tensor) {
    return {tensor.data(), tensor.shape(), tensor.strides()};
}

template <class T>
constexpr View<T, 2> transposed(View<T, 2> a) {
    return {a.data, {a.shape[1], a.shape[0]}, {a.stride[1], a.stride[0]}};
}

// ---- The arithmetic of strides ----

inline Index elementCount(Sizes shape) {
    Index count = 1;
    for (const Index length : shape) count *= length;
    return count;
}

/// Fills in the strides of a new tensor and returns its size in bytes.
inline Index rowMajorStrides(Sizes shape, Index elementBytes, std::span<Index> strides) {
    Index bytes = elementBytes;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        if (shape[axis] < 0) fail("the shape ", text(shape), " has a negative size");
        strides[axis] = bytes / elementBytes;
        if (__builtin_mul_overflow(bytes, std::max<Index>(shape[axis], 1), &bytes))
            fail("the shape ", text(shape), " is too large: its size in bytes overflows 64 bits");
    }
    return elementCount(shape) * elementBytes;
}

inline bool isContiguous(const Strided& tensor) {
    Index expected = 1;
    for (std::size_t axis = tensor.shape.size(); axis-- > 0; expected *= tensor.shape[axis])
        if (tensor.shape[axis] != 1 && tensor.strides[axis] != expected) return false;
    return true;
}

/// Replaces a -1 in the shape by whatever makes `count` elements.
inline void inferSize(std::span<Index> shape, Index count) {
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

inline void reshapeStrides(const Strided& from, std::span<Index> shape, std::span<Index> strides) {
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

/// The address of a view's lowest byte, and how far beyond it the highest lies.
inline std::pair<Index, Index> extent(const Strided& tensor) {
    Index lowest = reinterpret_cast<std::intptr_t>(tensor.data), reach = tensor.elementBytes - 1;
    for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
        const Index along = (tensor.shape[axis] - 1) * tensor.strides[axis] * tensor.elementBytes;
        lowest += std::min<Index>(along, 0), reach += std::abs(along);
    }
    return {lowest, reach};
}

/// Column ranges of one matrix interleave, yet have no byte in common. A search that tells so may
/// plug in here. Without it they count as overlapping, which is the safe answer.
inline bool (*onlyInterleave)(const Strided& a, const Strided& b) = nullptr;

inline bool overlap(const Strided& a, const Strided& b) {
    if (a.storage != b.storage && !a.storage->wrapped && !b.storage->wrapped) return false;
    if (elementCount(a.shape) == 0 || elementCount(b.shape) == 0) return false;
    const auto [lowA, reachA] = extent(a);
    const auto [lowB, reachB] = extent(b);
    if (lowA + reachA < lowB || lowB + reachB < lowA) return false;
    return onlyInterleave == nullptr || !onlyInterleave(a, b);
}

/// No two elements meet if each stride is longer than all the shorter ones reach together.
inline void requireWritable(const char* operation, const char* name, const Strided& tensor) {
    const auto& [storage, data, elementBytes, shape, strides] = tensor;
    if (storage->readOnly)
        fail(operation, ": ", name, " ", text(shape),
             " wraps const memory, so it cannot be written");
    if (!storage->wrapped || elementCount(shape) == 0) return;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        Index reach = 0;
        for (std::size_t other = 0; other < shape.size(); ++other)
            if (other != axis && std::abs(strides[other]) <= std::abs(strides[axis]))
                reach += (shape[other] - 1) * std::abs(strides[other]);
        if (shape[axis] > 1 && std::abs(strides[axis]) <= reach)
            fail(operation, ": ", name, " ", text(shape), " has the strides ", text(strides),
                 ", so several of its elements may share one address");
    }
}

/// Along one axis, on the CPU. With the size known at compile time, each memcpy is one move.
template <Index kBytes>
void copyLine(const Strided& to, const Strided& from) {
    const Index toStep = to.strides[0] * kBytes, fromStep = from.strides[0] * kBytes;
    for (Index i = 0, count = to.shape[0]; i < count; ++i)
        std::memcpy(to.data + i * toStep, from.data + i * fromStep, kBytes);
}

/// Takes two views apart, axis by axis, until the parts are contiguous.
inline void copyParts(const Strided& to, const Strided& from, bool onCpu, Stream stream) {
    const Index size = to.elementBytes;
    const auto slice = [&](const Strided& t, Index i) -> Strided {
        return {t.storage, t.data + i * t.strides[0] * size, size, t.shape.subspan(1),
                t.strides.subspan(1)};
    };
    if (isContiguous(to) && isContiguous(from)) {
        const Index bytes = elementCount(to.shape) * size;
        if (!onCpu) return gpuMemory().copy(to.data, from.data, bytes, stream);
        std::memcpy(to.data, from.data, bytes);
    } else if (onCpu && to.shape.size() == 1 && (size == 2 || size == 4 || size == 8)) {
        (size == 2 ? copyLine<2> : size == 4 ? copyLine<4> : copyLine<8>)(to, from);
    } else {
        for (Index i = 0; i < to.shape[0]; ++i)
            copyParts(slice(to, i), slice(from, i), onCpu, stream);
    }
}

/// Through a contiguous copy. It lies beside the view with gaps, so that one block crosses over.
inline void copyInTwoSteps(const Strided& to, const Strided& from) {
    const bool onDevice = (isContiguous(from) ? to : from).storage->onDevice;
    std::vector<Index> strides(to.shape.size());
    Storage room(rowMajorStrides(to.shape, to.elementBytes, strides),
                 onDevice ? Place::Device : Place::Cpu);
    const Strided between{&room, static_cast<std::byte*>(room.data()), to.elementBytes, to.shape,
                          strides};
    copyElements(between, from, nullptr);
    copyElements(to, between, nullptr);
}

/// Many small copies are slow on a GPU, so a kernel that takes any strides may plug in here.
inline bool (*tunedGpuCopy)(const Strided& to, const Strided& from, Stream stream) = nullptr;

inline void copyElements(const Strided& to, const Strided& from, Stream stream) {
    if (elementCount(to.shape) == 0) return;
    const bool crosses = to.storage->onDevice != from.storage->onDevice;
    const bool overlaps = !crosses && overlap(to, from);
    if (!crosses && !to.storage->onDevice)
        return overlaps ? copyInTwoSteps(to, from) : copyParts(to, from, true, nullptr);

    const bool hasGaps = !isContiguous(to) || !isContiguous(from);
    const bool done = hasGaps && !overlaps && tunedGpuCopy && tunedGpuCopy(to, from, stream);
    if (!done && (overlaps || (crosses && hasGaps))) {
        gpuMemory().wait(stream);
        return copyInTwoSteps(to, from);
    }
    if (!done) copyParts(to, from, false, stream);
    if (stream == nullptr) gpuMemory().wait(nullptr);
}

}  // namespace detail
}  // namespace tensorf::inline linked
