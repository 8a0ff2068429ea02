// Samples that the correlator cannot read where they lie (lines.cuh) are copied into Ci8 or floats.
#pragma once

#include "fast/gpu_kernels.cuh"
#include "fast/radio/lines.cuh"

namespace tensorf::inline linked::detail::gpu {

/// Our mma multiplies signed bytes, which a Ci16's low byte is not. So a Ci16 becomes three inputs:
/// its digits in base 64.
template <class T>
constexpr int kDigits = std::is_same_v<T, Ci16> ? 3 : 1;
constexpr int kDigitBits = 6;

constexpr Ci8 digitOf(Ci4 z, int) { return {std::int8_t(z.re()), std::int8_t(z.im())}; }
constexpr Ci8 digitOf(Ci8 z, int) { return z; }
constexpr Complex<float> digitOf(Complex<float> z, int) { return z; }
constexpr Ci8 digitOf(Ci16 z, int digit) {
    const int shift = digit * kDigitBits, mask = digit == 2 ? -1 : (1 << kDigitBits) - 1;
    return {std::int8_t(z.re >> shift & mask), std::int8_t(z.im >> shift & mask)};
}

template <class T>
using Digit = decltype(digitOf(T{}, 0));

constexpr Index kScratchBytes = 256 << 20;  // for one purpose, unless one channel needs more
constexpr int kTimesToCopy = 16;

/// The channels of a copy follow one another. A thread takes one place among them, for some times.
template <class T>
__global__ void repackKernel(Samples<T> x, Samples<Digit<T>> copy) {
    struct alignas(sizeof(Digit<T>)) Whole {  // so that it is stored in one go
        Digit<T> value;
    };
    const Index width = copy.stride[0], count = ceilDiv(x.shape[0], kTimesToCopy) * width;
    for (Index item = firstItem(); item < count; item += itemStep()) {
        const Index first = item / width * kTimesToCopy, place = item % width;
        const Index channel = place / copy.shape[2], input = place % copy.shape[2];
        const int times = int(min(x.shape[0] - first, Index{kTimesToCopy}));
        const T* from = &x(first, channel, input / kDigits<T>);
        Whole* to = reinterpret_cast<Whole*>(&copy(first, channel, input));
        T samples[kTimesToCopy];  // all are on their way before the first is needed
#pragma unroll
        for (int i = 0; i < kTimesToCopy; ++i)
            samples[i] = i < times && channel < copy.shape[1] ? from[i * x.stride[0]] : T{};
#pragma unroll
        for (int i = 0; i < kTimesToCopy; ++i)
            if (i < times) to[i * width] = Whole{digitOf(samples[i], int(input % kDigits<T>))};
    }
}

/// Calls work(copy, firstChannel) for a few channels at a time. Unless it is `padded`, a copy is
/// contiguous, and so may lack lines.
template <class T, class Work>
void eachCopy(Samples<T> x, bool padded, Stream stream, const Work& work) {
    const auto [times, channels, inputs] = x.shape;
    const Index digits = inputs * kDigits<T>, bytes = sizeof(Digit<T>);
    // Even parts; or, if a channel may be one block, parts that fill whole waves of blocks.
    const Index most = std::max<Index>(1, kScratchBytes / (times * digits * bytes));
    const Index atOnce = processorCount();
    Index count = most < channels && most > atOnce ? most - most % atOnce
                                                   : ceilDiv(channels, ceilDiv(channels, most));
    for (Index first = 0; first < channels; first += count) {
        count = std::min(count, channels - first);
        const Index step = roundUp(count * digits, padded ? kInPiece<Digit<T>> : 1);
        const Scratch memory(times * step * bytes, stream);
        const Samples<T> part{&x(0, first, 0), {times, count, inputs}, x.stride};
        const Samples<Digit<T>> copy{
            static_cast<Digit<T>*>(memory.data()), {times, count, digits}, {step, digits, 1}};
        const Grid grid = threadPerItem(ceilDiv(times, kTimesToCopy) * step, stream);
        CHECKED(launch(repackKernel<T>, grid, part, copy));
        work(copy, first);
    }
}

}  // namespace tensorf::inline linked::detail::gpu
