// NumPy's .npy files, to and from tensors.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "io/number_type.h"
#include "tensor.h"

namespace tensorf::inline linked {

namespace detail {

/// The header of a .npy file: "\x93NUMPY", two bytes of version, the length of the text that
/// follows (two bytes in version 1, else four), and that text, a Python dictionary such as
///
///     {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }
struct NpyHeader {
    static constexpr Index kMostAxes = 64;  // NumPy's own limit

    NumberType type{};
    bool bigEndian = false;
    bool fortranOrder = false;  // the first axis is the fastest
    std::vector<Index> shape;
    Index dataStart = 0;
};

/// Where the values start, as the first kNpyPrefixBytes of a file tell.
constexpr Index kNpyPrefixBytes = 12;
Index npyDataStart(std::string_view file);

/// The errors of both name the cause, but not the file.
NpyHeader parseNpyHeader(std::string_view file);

/// Each axis's step in the file, in bytes. Throws unless the values take exactly so many bytes.
std::vector<Index> npySteps(const NpyHeader& header, Index bytesInFile);

/// Reverses the bytes of each number.
void swapBytes(std::span<std::byte> numbers, Index numberBytes);

/// Version 1, for little-endian values in row-major order.
std::string npyHeaderText(NumberType type, Sizes shape);

/// Calls makeRoom(shape) for memory of `rank` axes, and converts the file's values into it.
void readNpy(const std::string& path, NumberType type, int rank,
             const std::function<void*(Sizes)>& makeRoom);
void writeNpy(const std::string& path, NumberType type, Sizes shape, const void* values);

}  // namespace detail

/// Reads a file of any ordinary number type, byte order and axis order, converting its values to T.
/// Floats are rounded to fit; any other loss, such as 2.5 or 300 into a byte, is an error.
template <class T, int N>
Tensor<T, N> loadNpy(const std::string& path) {
    Tensor<T, N> result;
    detail::readNpy(path, detail::numberType<T>(), N, [&](detail::Sizes sizes) {
        typename Tensor<T, N>::Shape shape{};
        std::copy_n(sizes.begin(), N, shape.begin());
        return (result = Tensor<T, N>(shape)).data();
    });
    return result;
}

/// Writes any view, from either side. NumPy has no bfloat16, so Bf16 is written as float32.
template <class T, int N>
void saveNpy(const std::string& path, const Tensor<T, N>& tensor) {
    const Tensor<T, N> onCpu(tensor.shape());
    onCpu.copyFrom(tensor);
    if constexpr (std::is_same_v<T, Bf16>) {
        const Tensorf<N> widened(tensor.shape());
        std::copy_n(onCpu.data(), onCpu.size(), widened.data());
        saveNpy(path, widened);
    } else {
        detail::writeNpy(path, detail::numberType<T>(), onCpu.shape(), onCpu.data());
    }
}

}  // namespace tensorf::inline linked
