// DLPack: lending a tensor to another library, or borrowing one from it, without a copy. Whoever
// holds a managed tensor calls its deleter once, when done, and the memory lives until then.
//
// It has two forms. DLManagedTensorVersioned came with DLPack 1.0, and says whether the memory may
// be written. DLManagedTensor cannot, so NumPy takes it as read-only.
#pragma once

#include <dlpack/dlpack.h>

#include <optional>

#include "fast/gpu.h"
#include "io/number_type.h"
#include "tensor.h"

#ifndef DLPACK_MAJOR_VERSION  // a header from before 1.0, such as Debian's; the layout is fixed
struct DLPackVersion {
    std::uint32_t major, minor;
};
struct DLManagedTensorVersioned {
    DLPackVersion version;
    void* manager_ctx;  // NOLINT(readability-identifier-naming): DLPack's name
    void (*deleter)(DLManagedTensorVersioned* self);
    std::uint64_t flags;
    DLTensor dl_tensor;  // NOLINT(readability-identifier-naming): DLPack's name
};
#define DLPACK_FLAG_BITMASK_READ_ONLY 1UL
#endif

namespace tensorf::inline linked {

namespace detail {

/// By DLPack's type code. Code 3 is an opaque handle; 6, for bool, came with DLPack 0.8.
constexpr std::array<std::optional<NumberType::Kind>, 7> kDlpackKinds{
    NumberType::Signed, NumberType::Unsigned, NumberType::Float, std::nullopt,
    NumberType::Bfloat, NumberType::Complex,  NumberType::Bool};

inline void requireType(DLDataType found, NumberType wanted) {
    if (found.code >= kDlpackKinds.size() || !kDlpackKinds[found.code] || found.lanes != 1 ||
        found.bits % 8 != 0)
        fail("fromDlpack: the elements are not plain numbers (code ", +found.code, ", ",
             +found.bits, " bits, ", found.lanes, " lanes)");
    const NumberType type{*kDlpackKinds[found.code], found.bits / 8};
    if (type != wanted) fail("fromDlpack: the elements are ", type.name(), ", not ", wanted.name());
}

inline Place placeOf(DLDeviceType type) {
    if (type == kDLCPU || type == kDLCUDAHost) return Place::Cpu;
    if (type == kDLCUDA || type == kDLCUDAManaged) return Place::Device;
    fail("fromDlpack: device type ", int(type), " is neither the CPU nor a CUDA GPU");
}

/// Keeps a tensor alive, and on its side, for as long as another library holds it.
template <class Managed, class T, int N>
struct Loan {
    Tensor<T, N> tensor;
    std::array<Index, N> shape = tensor.shape(), strides = tensor.strides();
    Managed managed{};

    explicit Loan(const Tensor<T, N>& lent) : tensor(lent) { ++strided(tensor).storage->lent; }
    Loan(const Loan&) = delete;
    ~Loan() { --strided(tensor).storage->lent; }
};

template <class Managed, class T, int N>
Managed* lend(const Tensor<T, N>& tensor) {
    const Storage& storage = *strided(tensor).storage;
    const DLDevice device =
        !storage.onDevice ? DLDevice{kDLCPU, 0}
                          : DLDevice{kDLCUDA, storage.gpuNumber >= 0 ? storage.gpuNumber
                                                                     : gpuMemory().currentDevice()};
    const auto code = std::find(kDlpackKinds.begin(), kDlpackKinds.end(), numberType<T>().kind) -
                      kDlpackKinds.begin();

    auto* loan = new Loan<Managed, T, N>(tensor);
    loan->managed.dl_tensor = {
        tensor.data(),        device, N, {std::uint8_t(code), 8 * sizeof(T), 1}, loan->shape.data(),
        loan->strides.data(), 0};
    loan->managed.manager_ctx = loan;
    loan->managed.deleter = [](Managed* self) {
        delete static_cast<Loan<Managed, T, N>*>(self->manager_ctx);
    };
    return &loan->managed;
}

template <class T, int N, class Managed>
Tensor<T, N> borrow(Managed* managed, bool readOnly) {
    const DLTensor& source = managed->dl_tensor;
    requireType(source.dtype, numberType<T>());
    if (source.ndim != N)
        fail("fromDlpack: the shape is ", text(Sizes(source.shape, std::max(source.ndim, 0))),
             ", but the tensor has ", N, N == 1 ? " axis" : " axes");
    typename Tensor<T, N>::Shape shape{}, strides{};
    std::copy_n(source.shape, N, shape.begin());
    rowMajorStrides(shape, sizeof(T), strides);  // what no strides mean
    if (source.strides != nullptr) std::copy_n(source.strides, N, strides.begin());
    void* data = static_cast<std::byte*>(source.data) + source.byte_offset;
    const Place place = placeOf(source.device.device_type);
    std::size_t alignment = alignof(T);
    if (place == Place::Device) alignment = sizeof(T);  // a GPU loads a complex number whole
    if (reinterpret_cast<std::uintptr_t>(data) % alignment != 0)
        fail("fromDlpack: the data is not aligned for ", numberType<T>().name());

    Tensor<T, N> tensor = Tensor<T, N>::wrap(static_cast<T*>(data), shape, strides, place);
    Storage& storage = *strided(tensor).storage;
    storage.readOnly = readOnly;
    if (source.device.device_type == kDLCUDA) storage.gpuNumber = source.device.device_id;
    (storage.onDevice ? storage.device : storage.host) = Buffer(data, [managed](void*) {
        if (managed->deleter != nullptr) managed->deleter(managed);
    });
    return tensor;
}

}  // namespace detail

/// Lends a view. Until the deleter is called, its storage stays alive and cannot change side.
template <class T, int N>
[[nodiscard]] DLManagedTensorVersioned* toDlpackVersioned(const Tensor<T, N>& tensor) {
    auto* managed = detail::lend<DLManagedTensorVersioned>(tensor);
    managed->version = {1, 0};
    if (strided(tensor).storage->readOnly) managed->flags = DLPACK_FLAG_BITMASK_READ_ONLY;
    return managed;
}

template <class T, int N>
[[nodiscard]] DLManagedTensor* toDlpack(const Tensor<T, N>& tensor) {
    if (strided(tensor).storage->readOnly)
        detail::fail(
            "toDlpack: the tensor wraps const memory, which only toDlpackVersioned can say");
    return detail::lend<DLManagedTensor>(tensor);
}

/// Borrows a tensor, and calls its deleter when the last view of it is gone. If this throws, the
/// tensor is still the caller's. As with wrap, the memory never changes side.
template <class T, int N>
Tensor<T, N> fromDlpack(DLManagedTensorVersioned* managed) {
    if (managed == nullptr) detail::fail("fromDlpack: a null pointer");
    if (const DLPackVersion version = managed->version; version.major != 1)  // another layout
        detail::fail("fromDlpack: the tensor is of DLPack ", version.major, ".", version.minor,
                     ", but only 1.x is known");
    return detail::borrow<T, N>(managed, (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0);
}

template <class T, int N>
Tensor<T, N> fromDlpack(DLManagedTensor* managed) {
    if (managed == nullptr) detail::fail("fromDlpack: a null pointer");
    return detail::borrow<T, N>(managed, false);
}

}  // namespace tensorf::inline linked
