// Looking into a tensor while debugging, on either side. Nothing here moves the tensor. A stream,
// if given, is waited for first.
#pragma once

#include <cmath>
#include <complex>
#include <optional>
#include <vector>

#include "ops.h"

namespace tensorf::inline linked {

namespace detail {

/// ops.h has the one for floats.
template <class T>
bool isFinite(T value) {
    return std::bit_cast<std::uint64_t>(double(value)) << 1 < std::uint64_t{0x7ff} << 53;
}

template <class T>
bool isFinite(std::complex<T> value) {
    return isFinite(value.real()) && isFinite(value.imag());
}

/// Calls visit(value) in row-major order until it returns false, and returns how often it did not.
/// The values come to the CPU a part at a time, so a huge tensor needs little memory there.
template <class T, int N, class Visit>
Index visitOnCpu(const Tensor<T, N>& tensor, Stream stream, const Visit& visit) {
    constexpr Index kPartSize = 1 << 20;
    if (tensor.size() == 0) return 0;
    if (tensor.onDevice()) gpuMemory().wait(stream);
    auto shape = tensor.shape();
    shape[0] = std::clamp<Index>(kPartSize / (tensor.size() / shape[0]), 1, shape[0]);
    const Tensor<T, N> buffer(shape);
    Index visited = 0;
    for (Index first = 0; first < tensor.shape(0); first += shape[0]) {
        const Tensor<T, N> part = buffer.range(0, 0, std::min(shape[0], tensor.shape(0) - first));
        part.copyFrom(tensor.range(0, first, first + part.shape(0)));
        for (const T& value : std::span(part.data(), part.size())) {
            if (!visit(value)) return visited;
            ++visited;
        }
    }
    return visited;
}

}  // namespace detail

/// The index of the first NaN or infinity, in row-major order, if there is one.
template <class T, int N>
std::optional<std::array<Index, N>> findNonFinite(const Tensor<T, N>& tensor,
                                                  Stream stream = nullptr) {
    Index position =
        detail::visitOnCpu(tensor, stream, [](T value) { return detail::isFinite(value); });
    if (position == tensor.size()) return std::nullopt;
    std::array<Index, N> index{};
    for (int axis = N; axis-- > 0; position /= tensor.shape(axis))
        index[axis] = position % tensor.shape(axis);
    return index;
}

struct Summary {
    std::vector<Index> shape;
    bool onDevice = false;
    double min = NAN, max = NAN, mean = NAN;  // of the finite values; NaN if there are none
    Index nonFinite = 0;

    friend std::ostream& operator<<(std::ostream& out, const Summary& s) {
        out << detail::text(s.shape) << (s.onDevice ? " on the GPU" : " on the CPU") << ": min "
            << s.min << ", max " << s.max << ", mean " << s.mean;
        return s.nonFinite > 0 ? out << ", and " << s.nonFinite << " not finite" : out;
    }
};

/// For a tensor of real numbers: `std::cout << summary(x)`.
template <std::convertible_to<double> T, int N>
Summary summary(const Tensor<T, N>& tensor, Stream stream = nullptr) {
    Summary result{{tensor.shape().begin(), tensor.shape().end()}, tensor.onDevice()};
    long double sum = 0;
    bool first = true;
    detail::visitOnCpu(tensor, stream, [&](double value) {
        if (!detail::isFinite(value)) return ++result.nonFinite, true;
        result.min = first ? value : std::min(result.min, value);
        result.max = first ? value : std::max(result.max, value);
        first = false;
        sum += value;
        return true;
    });
    if (const Index finite = tensor.size() - result.nonFinite) result.mean = double(sum / finite);
    return result;
}

}  // namespace tensorf::inline linked
