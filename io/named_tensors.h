// The tensors of any safetensors file, by name.
#pragma once

#include <map>

#include "fast/half.h"

namespace tensorf::inline linked {

/// One tensor of a file that is mapped into memory. The file must not shrink meanwhile.
struct NamedTensor {
    std::string type;  // as the file spells it: "F32", "BF16", "I64"
    std::vector<Index> shape;
    std::shared_ptr<std::byte> data;  // it keeps the mapping, and may have any alignment
    Index bytes = 0;

    /// The values in their own type: where they lie, if that is aligned, and else a copy. What is
    /// written to the result never reaches the file. A tensor without axes counts as (1).
    template <class T, int N>
    Tensor<T, N> as() const {
        if (type != spellingOf<T>())
            detail::fail("the tensor is of type ", type, ", and not ", spellingOf<T>());
        typename Tensor<T, N>::Shape sizes{1};
        if (std::max<std::size_t>(shape.size(), 1) != N)
            detail::fail("the tensor is ", detail::text(shape), ", and has not ", N, " axes");
        std::ranges::copy(shape, sizes.begin());
        const auto inPlace = Tensor<T, N>::wrap(reinterpret_cast<T*>(data.get()), sizes);
        if (inPlace.size() * Index{sizeof(T)} != bytes)
            detail::fail("the tensor is ", detail::text(shape), ", but has ", bytes, " bytes");
        strided(inPlace).storage->host = data;
        if (reinterpret_cast<std::uintptr_t>(data.get()) % alignof(T) == 0) return inPlace;
        const Tensor<T, N> copy(sizes);
        if (bytes > 0) std::memcpy(static_cast<void*>(copy.data()), data.get(), std::size_t(bytes));
        return copy;
    }

    /// A copy as floats, of F64, F32, F16 or BF16.
    template <int N>
    Tensorf<N> floats() const {
        const auto widened = []<class T>(const Tensor<T, N>& stored) {
            const Tensorf<N> result(stored.shape());
            std::transform(stored.data(), stored.data() + stored.size(), result.data(),
                           [](T value) { return float(value); });
            return result;
        };
        if (type == "F64") return widened(as<double, N>());
        if (type == "F16") return widened(as<F16, N>());
        return type == "BF16" ? widened(as<Bf16, N>()) : widened(as<float, N>());
    }

private:
    template <class T>
    static std::string spellingOf() {
        if (std::is_same_v<T, bool>) return "BOOL";
        if (std::is_same_v<T, Bf16>) return "BF16";
        const char kind = std::is_same_v<T, Cf32>  ? 'C'
                          : !std::is_integral_v<T> ? 'F'
                          : std::is_signed_v<T>    ? 'I'
                                                   : 'U';
        return kind + std::to_string(8 * sizeof(T));
    }
};

/// Reads only the header. A tensor's bytes come from the disk when they are first used.
std::map<std::string, NamedTensor> mapSafetensors(const std::string& path);

}  // namespace tensorf::inline linked
