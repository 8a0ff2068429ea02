// A language model's weights, in 32, 16 or 8 bits. Each new token reads all of them once, so its
// time is their bytes over the memory's speed. Read steps.h next.
//
//     a row in int8:   │ 32 integers │ 32 integers │ ...      weight = integer · its group's scale
//                      │ scale │ scale │ ...
#pragma once

#include "fast/half.h"

namespace tensorf::inline linked {

enum class WeightType { Float32, Float16, BFloat16, Int8 };

namespace detail::language {

constexpr Index kGroup = 32;  // integers that share a scale
constexpr int kExact = 8;     // columns that a matrix of int8 may keep as floats

/// Calls action.operator()<T>(), with the type in which the values are stored.
template <class Action>
auto withStoredType(WeightType type, const Action& action) {
    if (type == WeightType::Float16) return action.template operator()<F16>();
    if (type == WeightType::BFloat16) return action.template operator()<Bf16>();
    if (type == WeightType::Int8) return action.template operator()<std::int8_t>();
    return action.template operator()<float>();
}

/// By the bits, which order sizes as floats do, and put a NaN above all.
inline float largestSize(std::span<const float> values) {
    std::int32_t largest = 0;
    for (const float value : values)
        largest = std::max(largest, std::bit_cast<std::int32_t>(value) & INT32_MAX);
    return std::bit_cast<float>(largest);
}

/// A matrix (outputs, inputs) as a kernel sees it. Zeros fill each row up to whole groups.
struct WeightView {
    WeightType type = WeightType::Float32;
    Index outputs = 0, inputs = 0, pitch = 0;
    void* values = nullptr;  // (outputs, pitch)
    Bf16* scales = nullptr;  // (outputs, pitch / kGroup), for Int8
    float* exact = nullptr;  // (outputs, kExact), or null; the integers of those columns are 0
    std::array<int, kExact> exactInputs{};

    template <class T>
    constexpr T* row(Index output) const {
        return static_cast<T*>(values) + output * pitch;
    }
    constexpr Bf16* scalesOf(Index output) const { return scales + output * (pitch / kGroup); }

    constexpr float operator()(Index output, Index input) const {
        if (type == WeightType::Float32) return row<float>(output)[input];
        if (type == WeightType::Float16) return row<F16>(output)[input];
        if (type == WeightType::BFloat16) return row<Bf16>(output)[input];
        for (int i = 0; i < kExact && exact != nullptr; ++i)
            if (input == exactInputs[i]) return exact[output * kExact + i];
        return float(row<std::int8_t>(output)[input]) * scalesOf(output)[input / kGroup];
    }

    /// What the exact columns add to a row's product with x.
    constexpr float exactPart(Index output, const float* x, Index stride = 1) const {
        float sum = 0;
        for (int i = 0; i < kExact && exact != nullptr; ++i)
            sum += exact[output * kExact + i] * x[exactInputs[i] * stride];
        return sum;
    }
};

}  // namespace detail::language

struct WeightOptions {
    WeightType type = WeightType::Float32;
    Place place = Place::Cpu;

    /// How large each input tends to be, if that is known. A large input multiplies the rounding of
    /// its column, so Int8 keeps the columns of the eight largest as floats.
    Tensorf<1> inputSizes{};
};

/// A matrix (outputs, inputs) that never changes. A copy shares its memory.
class WeightMatrix {
public:
    WeightMatrix() = default;

    /// Rounds the values, which must be finite and within the type's range.
    explicit WeightMatrix(const Tensorf<2>& values, const WeightOptions& options = {});

    /// The same, without all the floats at once: rowsAt gives the next `count` rows, on the CPU.
    WeightMatrix(Index outputs, Index inputs,
                 const std::function<Tensorf<2>(Index first, Index count)>& rowsAt,
                 const WeightOptions& options);

    Index outputs() const { return view_.outputs; }
    Index inputs() const { return view_.inputs; }
    WeightType type() const { return view_.type; }
    Index bytes() const { return memory_.size(); }

    friend const detail::language::WeightView& view(const WeightMatrix& w) { return w.view_; }
    friend const Tensor<std::byte, 1>& memoryOf(const WeightMatrix& w) { return w.memory_; }

private:
    Tensor<std::byte, 1> memory_;  // │ values │ exact columns │ scales │
    detail::language::WeightView view_;
};

}  // namespace tensorf::inline linked
