// Tensor<T, N>: an N-dimensional array whose values live on the CPU or on the GPU.
//
// A tensor is a small handle: a shape, strides, and a share in a Storage. Element (i, j) lies
// at data() + i·stride(0) + j·stride(1), so a slice or a transpose is only another handle.
// Read options.h next.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iostream>
#include <memory>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>

struct CUstream_st;  // what a cudaStream_t points to: naming it needs no CUDA header

namespace tensorf::inline linked {

using Index = std::int64_t;
using Stream = CUstream_st*;

/// Where a tensor starts. Pinned is CPU memory that the GPU can reach without the CPU's help.
enum class Place { Cpu, Pinned, Device };

/// Whatever the library cannot do, it reports by throwing this.
class Error : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

namespace detail {

using Sizes = std::span<const Index>;

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
    std::ostringstream message;
    (message << ... << parts);
    throw Error(message.str());
}

constexpr Index ceilDiv(Index count, Index step) { return (count + step - 1) / step; }
constexpr Index roundUp(Index count, Index step) { return ceilDiv(count, step) * step; }

/// The memory behind a tensor and its views. It may hold a buffer on each side, but only one
/// of them has the current values. The functions are in fast/storage.cpp.
struct Storage {
    using Buffer = std::shared_ptr<void>;  // remembers how it must be freed
    Buffer host, device;
    Index bytes = 0;
    bool onDevice = false;
    bool wrapped = false;       // the caller's memory: we neither free it nor move it
    bool readOnly = false;      // wrapped from a pointer to const
    int gpuNumber = -1;         // which GPU holds `device`, if that is known
    std::atomic<int> lent = 0;  // to other libraries, which would not notice a move

    Storage(Index size, Place place);  // zeros, aligned to 64 bytes: a cache line
    Storage(const void* memory, Place place, bool isConst);
    void* data() const { return (onDevice ? device : host).get(); }
    bool moveTo(bool toDevice, bool keepValues);
};

/// A tensor with its type and rank forgotten, for the work that needs neither.
struct Strided {
    Storage* storage;
    std::byte* data;
    Index elementBytes;
    Sizes shape, strides;
};

// The arithmetic of shapes and strides, in fast/strided.cpp.
std::string text(Sizes sizes);  // "(64, 784)"
Index rowMajorStrides(Sizes shape, Index elementBytes, std::span<Index> strides);
void reshapeStrides(const Strided& from, std::span<Index> shape, std::span<Index> strides);
bool isContiguous(const Strided& tensor);
void copyElements(const Strided& to, const Strided& from, Stream stream);
void fillElements(const Strided& to, const void* value, Stream stream);
void print(std::ostream& out, const Strided& tensor, void (*printOne)(std::ostream&, const void*));

}  // namespace detail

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
    Index size() const {
        Index count = 1;
        for (const Index length : shape_) count *= length;
        return count;
    }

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

    /// Entries begin to end - 1 of one axis.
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

    // ---- Copies. Without a stream they are finished on return; with one, only queued ----

    /// A contiguous copy with a storage of its own, on the same side.
    Tensor clone() const {
        Tensor result(shape_, onDevice() ? Place::Device : Place::Cpu);
        result.copyFrom(*this);
        return result;
    }

    /// Copies the elements of a view of the same shape, from either side to either side.
    void copyFrom(const Tensor& source, Stream stream = nullptr) const {
        detail::copyElements(strided(*this), strided(source), stream);
    }

    void fill(const T& value, Stream stream = nullptr) const {
        detail::fillElements(strided(*this), &value, stream);
    }

    void zero(Stream stream = nullptr) const { fill(T{}, stream); }

    /// Moves the whole storage, with every view of it. Returns false if there is no GPU.
    bool copyToDevice() const { return storage_->moveTo(true, true); }
    void copyToCpu() const { storage_->moveTo(false, true); }

    /// Prints the shape and the values, leaving out the middle of a large tensor.
    void show(std::ostream& out = std::cout) const {
        detail::print(out, strided(*this), [](std::ostream& to, const void* element) {
            const T& value = *static_cast<const T*>(element);
            if constexpr (std::is_integral_v<T>)
                to << +value;  // the + makes an int8_t a number, not a character
            else
                to << value;
        });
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

}  // namespace detail
}  // namespace tensorf::inline linked
