// Rounding floats to narrow weights. See weights.h.
#include "fast/language/weights.h"

#include <sys/mman.h>

#include <numeric>

#include "fast/cpu_copy.h"

namespace tensorf::inline linked {

using namespace detail;
using namespace detail::language;

namespace {

/// With pages of 2 MB, the system has far fewer to hand out, and the processor to look up.
Tensor<std::byte, 1> inLargePages(Index bytes) {
    constexpr std::align_val_t kLargePage{2 << 20};
    if (bytes < Index(kLargePage)) return Tensor<std::byte, 1>(bytes);
    auto* memory = static_cast<std::byte*>(::operator new(bytes, kLargePage, std::nothrow));
    if (memory == nullptr) fail("not enough memory for weights of ", bytes, " bytes");
    const Buffer owner(memory, [](void* freed) { ::operator delete(freed, kLargePage); });
#ifdef MADV_HUGEPAGE
    madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    const auto tensor = Tensor<std::byte, 1>::wrap(memory, {bytes});
    strided(tensor).storage->host = owner;
    return tensor;
}

/// The group's largest value becomes ±127, or just under, since the scale is rounded up.
void roundGroup(const float* values, std::int8_t* integers, Bf16& scale) {
    const float least = std::max(largestSize({values, kGroup}) / 127, 0x1p-126f);
    scale.bits = std::uint16_t((std::bit_cast<std::uint32_t>(least) + 0xffff) >> 16);
    const float factor = 1 / scale;
    for (Index i = 0; i < kGroup; ++i)  // a conversion cuts off the fraction of a positive number
        integers[i] = std::int8_t(int(values[i] * factor + 128.5f) - 128);
}

/// The row has the padded length, and is overwritten.
template <class T>
void storeRow(const WeightView& w, Index output, float* row) {
    const float largest = largestSize({row, std::size_t(w.pitch)});
    if (!isFinite(largest)) fail("a weight is not finite (NaN or infinity)");
    if constexpr (std::is_same_v<T, std::int8_t>) {
        for (int i = 0; i < kExact && w.exact != nullptr; ++i)
            w.exact[output * kExact + i] = std::exchange(row[w.exactInputs[i]], 0);
        for (Index i = 0; i < w.pitch; i += kGroup)
            roundGroup(row + i, w.row<T>(output) + i, w.scalesOf(output)[i / kGroup]);
    } else {
        if (!isFinite(T(largest))) fail("a weight of ", largest, " is too large for 16 bits");
        for (Index i = 0; i < w.pitch; i += kLanes)
            storeFloats(w.row<T>(output) + i, load(row + i));
    }
}

std::array<int, kExact> largestOf(const Tensorf<1>& given) {
    const Tensorf<1> sizes(given.shape());
    sizes.copyFrom(given);
    std::vector<int> order(sizes.size());
    std::iota(order.begin(), order.end(), 0);
    std::array<int, kExact> largest{};
    const auto bitsOfSize = [&](int i) { return std::bit_cast<std::uint32_t>(sizes[i]) << 1; };
    std::ranges::partial_sort_copy(order, largest, std::greater(), bitsOfSize, bitsOfSize);
    return largest;
}

}  // namespace

WeightMatrix::WeightMatrix(const Tensorf<2>& values, const WeightOptions& options)
    : WeightMatrix(
          values.shape(0), values.shape(1),
          [&](Index first, Index count) {
              const Tensorf<2> onCpu(count, values.shape(1));
              onCpu.copyFrom(values.range(0, first, first + count));
              return onCpu;
          },
          options) {}

WeightMatrix::WeightMatrix(Index outputs, Index inputs,
                           const std::function<Tensorf<2>(Index, Index)>& rowsAt,
                           const WeightOptions& options)
    : view_{options.type, outputs, inputs, roundUp(inputs, kGroup)} {
    constexpr Index kMostSide = 1 << 24, kRowsAtOnce = 32;
    if (std::min(outputs, inputs) < 1 || std::max(outputs, inputs) > kMostSide)
        fail("weights of (", outputs, ", ", inputs, "): each size must be from 1 to ", kMostSide);
    if (options.inputSizes.size() > 0)
        requireShape("WeightMatrix", "inputSizes", options.inputSizes, {inputs});
    const bool integers = type() == WeightType::Int8,
               someExact = integers && options.inputSizes.size() >= kExact;
    if (someExact) view_.exactInputs = largestOf(options.inputSizes);

    const Index count = outputs * view_.pitch;
    const Index exactAt =
        count * withStoredType(type(), []<class T>() { return Index{sizeof(T)}; });
    const Index scalesAt = exactAt + (someExact ? outputs * kExact * Index{sizeof(float)} : 0);
    const auto keepIn = [&](const Tensor<std::byte, 1>& memory) {
        memory_ = memory, view_.values = memory.data();
        if (someExact) view_.exact = reinterpret_cast<float*>(memory.data() + exactAt);
        if (integers) view_.scales = reinterpret_cast<Bf16*>(memory.data() + scalesAt);
    };
    keepIn(inLargePages(scalesAt + (integers ? count / kGroup * Index{sizeof(Bf16)} : 0)));

    const Tensorf<2> padded(kRowsAtOnce, view_.pitch + kLanes);  // the rest stays zero
    for (Index first = 0; first < outputs; first += kRowsAtOnce) {
        const Index rows = std::min(kRowsAtOnce, outputs - first);
        const Tensorf<2> given = rowsAt(first, rows);
        requireShape("WeightMatrix", "a piece", given, {rows, inputs});
        if (given.onDevice()) fail("WeightMatrix: the pieces must be on the CPU");
        copyMatrix(part(view(padded), 0, 0, rows, inputs), view(given));
        for (Index row = 0; row < rows; ++row)
            withStoredType(type(),
                           [&]<class T>() { storeRow<T>(view_, first + row, &padded(row, 0)); });
    }
    if (options.place != Place::Device) return;
    const Tensor<std::byte, 1> onDevice(memory_.shape(), Place::Device);
    onDevice.copyFrom(memory_);
    keepIn(onDevice);
}

}  // namespace tensorf::inline linked
