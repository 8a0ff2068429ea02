// Seeded properties of the correlator and the beamformer: types × shapes × layouts × options.
// Include the engine first: this serves the linked library and the single header alike.
#pragma once

#include <cstring>

#include "tests/reference.h"

namespace reference {

/// Doubles hold every sample exactly, and every sum of up to 2²² products of integers.
using Numbers = Tensor<Cf64, 3>;

struct RadioShape {
    Index times, channels, inputs, beams = 0;
};

/// A part of an integer sample lies from -kFullScale to kFullScale - 1. Floats have 0.
template <class T>
constexpr Index kFullScale = std::is_same_v<T, Ci4>    ? 8
                             : std::is_same_v<T, Ci8>  ? 128
                             : std::is_same_v<T, Ci16> ? 32768
                                                       : 0;

template <class T>
T encoded(Cf64 z) {
    if constexpr (std::is_same_v<T, Ci4>)
        return {int(z.real()), int(z.imag())};
    else if constexpr (requires { T::re; })
        return {decltype(T::re)(z.real()), decltype(T::im)(z.imag())};
    else
        return T(z);
}

template <class T>
Cf64 decoded(T z) {
    if constexpr (std::is_same_v<T, Ci4>)
        return {double(z.re()), double(z.im())};
    else if constexpr (requires { T::re; })
        return {double(z.re), double(z.im)};
    else
        return Cf64(z);
}

/// Integers over their whole range, in one case of four only from its two ends; or floats.
inline Numbers randomNumbers(const std::array<Index, 3>& shape, Index fullScale, Random& random) {
    const bool endsOnly = random.below(4) == 0;
    const auto part = [&] {
        if (fullScale == 0) return double(random.value());
        if (endsOnly) return double(random.below(4) == 0 ? fullScale - 1 : -fullScale);
        return double(random.below(2 * fullScale) - fullScale);
    };
    const Numbers numbers(shape);
    for (Cf64& z : std::span(numbers.data(), numbers.size())) z = {part(), part()};
    return numbers;
}

/// Where a view lies in its memory, in elements: half the time contiguous and aligned, else
/// offset, padded, spread out, reversed or with its axes in another order.
struct Placement {
    std::array<Index, 3> shape, strides{};
    Index start = 64, size = 1;

    Placement(const std::array<Index, 3>& sizes, Random& random) : shape(sizes) {
        const bool odd = random.below(2) == 0;
        const auto sometimes = [&] { return odd && random.below(3) == 0; };
        std::array<int, 3> order{2, 1, 0};  // the fastest axis first
        if (sometimes()) std::swap(order[random.below(2)], order[2]);
        if (sometimes()) std::swap(order[0], order[1]);
        if (sometimes()) start += 1 + random.below(3);
        if (sometimes() && random.below(2) == 0) size = 2;
        for (const int axis : order) {
            const Index length = std::max<Index>(shape[axis], 1);
            strides[axis] = size;
            size *= length + (sometimes() ? 1 + random.below(8) : 0);
            if (sometimes() && random.below(2) == 0)
                start += (length - 1) * strides[axis], strides[axis] *= -1;
        }
        size += 192;
    }

    /// Of the element that is number `n` in row-major order.
    Index offset(Index n) const {
        return start + n / shape[2] / shape[1] * strides[0] + n / shape[2] % shape[1] * strides[1] +
               n % shape[2] * strides[2];
    }
};

/// Numbers as a view of type T, inside memory that is otherwise all guards.
template <class T>
struct RadioOperand {
    static constexpr int kGuardByte = 0x7b;  // large in every type, so reading one spoils a result
    Placement at;
    Tensor<T, 1> memory;
    Tensor<T, 3> view;

    RadioOperand(const Numbers& numbers, Random& random, Place place)
        : at(numbers.shape(), random), memory(at.size) {
        T* const all = memory.data();
        std::memset(static_cast<void*>(all), kGuardByte, at.size * sizeof(T));
        Index n = 0;
        for (const Cf64 z : std::span(numbers.data(), numbers.size()))
            all[at.offset(n++)] = encoded<T>(z);
        memory = on(place, memory);
        view = Tensor<T, 3>::wrap(memory.data() + at.start, at.shape, at.strides, place);
    }

    /// Reads the view into `numbers`. Returns whether all the guards are still there.
    bool fetch(const Numbers& numbers) const {
        const Tensor<T, 1> copy = on(Place::Cpu, memory);
        Index n = 0;
        for (Cf64& z : std::span(numbers.data(), numbers.size())) {
            T* const element = copy.data() + at.offset(n++);
            z = decoded(*element);
            std::memset(static_cast<void*>(element), kGuardByte, sizeof(T));
        }
        const auto* bytes = reinterpret_cast<const unsigned char*>(copy.data());
        return std::count(bytes, bytes + at.size * sizeof(T), kGuardByte) ==
               at.size * Index(sizeof(T));
    }
};

inline RadioOptions randomRadioOptions(Random& random) {
    return {.alpha = random.below(2) == 0 ? 1 : -0.75,
            .beta = random.below(2) == 0 ? 0 : 0.5 * double(1 + random.below(2))};
}

/// What an output holds beforehand. With beta = 0 it must not be read, so a float's is NaN.
inline Numbers oldOutput(const std::array<Index, 3>& shape, bool poison, Random& random) {
    const Numbers old = randomNumbers(shape, 100, random);
    if (poison) std::fill_n(old.data(), old.size(), Cf64(kNan, kNan));
    return old;
}

inline std::string wrongOutput(Index first, Index second, Index third, Cf64 found, Cf64 expected,
                               const Numbers& x, const RadioOptions& options) {
    std::ostringstream words;
    words.precision(17);
    words << "(" << first << ", " << second << ", " << third << ") is " << found << ", not "
          << expected << ", with x " << detail::text(x.shape()) << ", alpha " << options.alpha
          << ", beta " << options.beta;
    return words.str();
}

/// Integers must match to the bit, after the one rounding that an output of floats needs.
inline std::string checkCorrelation(const Numbers& samples, const Numbers& before,
                                    const Numbers& after, const RadioOptions& options,
                                    bool integers, bool roundToFloat) {
    const auto x = detail::complexView(samples);
    const auto old = detail::view(before), c = detail::view(after);
    const auto [times, channels, inputs] = x.shape;
    for (Index f = 0; f < channels; ++f)
        for (Index i = 0; i < inputs; ++i)
            for (Index j = 0; j < inputs; ++j) {
                const Cf64 found = c(f, i, j), was = old(f, i, j);
                if (j > i) {
                    if (found == was || (std::isnan(was.real()) && std::isnan(found.real())))
                        continue;
                    return wrongOutput(f, i, j, found, was, samples, options);
                }
                const ComplexSum sum = correlationAt(x, f, i, j);
                const Cf64 expected =
                    options.alpha * sum.value + (options.beta == 0 ? 0 : options.beta * was);
                const double tolerance =
                    sumTolerance(times) * sum.magnitudeOfParts + 2 * kRounding * std::abs(expected);
                const bool right = !integers      ? std::abs(found - expected) <= tolerance
                                   : roundToFloat ? Cf32(found) == Cf32(expected)
                                                  : found == expected;
                if (!right) return wrongOutput(f, i, j, found, expected, samples, options);
            }
    return "";
}

inline std::string checkBeams(const Numbers& weights, const Numbers& samples, const Numbers& before,
                              const Numbers& after, const RadioOptions& options) {
    const auto w = detail::complexView(weights), x = detail::complexView(samples);
    const auto old = detail::view(before), y = detail::view(after);
    const auto [times, channels, inputs] = x.shape;
    for (Index f = 0; f < channels; ++f)
        for (Index beam = 0; beam < w.shape[0]; ++beam)
            for (Index t = 0; t < times; ++t) {
                const ComplexSum sum = beamAt(w, x, f, beam, t);
                const Cf64 expected = options.alpha * sum.value +
                                      (options.beta == 0 ? 0 : options.beta * old(f, beam, t));
                const double tolerance = sumTolerance(inputs) * sum.magnitudeOfParts +
                                         2 * kRounding * std::abs(expected);
                if (!(std::abs(y(f, beam, t) - expected) <= tolerance))
                    return wrongOutput(f, beam, t, y(f, beam, t), expected, samples, options);
            }
    return "";
}

/// Mostly small and awkward; in some seeds with many inputs, times or channels, or with none.
inline RadioShape randomRadioShape(unsigned seed, Random& random) {
    const auto small = [&] {
        return random.below(3) == 0 ? Index{2} << random.below(6) : kAwkwardSizes[random.below(19)];
    };
    const Index few = 1 + random.below(3), beams = seed % 3 == 0 ? few : small();
    if (seed % 16 == 5) return {small(), 1, 127 + random.below(174), beams};
    if (seed % 16 == 9) return {1000 + random.below(3000), few, 1 + random.below(8), 1 + beams % 5};
    if (seed % 16 == 13) return {small(), 30 + random.below(40), 1 + random.below(8), few};
    if (seed % 32 == 7) return {0, few, small(), beams};
    if (seed % 32 == 23) return {small(), few, 0, beams};
    return {random.size(), few, small(), beams};
}

// The properties below return what went wrong, or nothing.

/// correlate on the given samples, with random layouts, alpha, beta and type of output.
template <class T>
std::string tryCorrelate(const Numbers& samples, Random& random, Place place) {
    constexpr bool kIntegers = kFullScale<T> != 0;
    const RadioOperand<T> x(samples, random, place);
    const Numbers after(samples.shape(1), samples.shape(2), samples.shape(2));
    const auto into = [&]<class Out>(const RadioOptions& options) -> std::string {
        const bool poison = options.beta == 0 && !std::is_same_v<Out, Ci64>;
        const Numbers before = oldOutput(after.shape(), poison, random);
        const RadioOperand<Out> c(before, random, place);
        correlate(x.view, c.view, options);
        if (!c.fetch(after)) return "correlate wrote outside c";
        return checkCorrelation(samples, before, after, options, kIntegers,
                                std::is_same_v<Out, Cf32>);
    };
    const Index type = random.below(3);
    if constexpr (kIntegers)
        if (type == 0) return into.template operator()<Ci64>({.beta = double(random.below(2))});
    if (type == 1) return into.template operator()<Cf64>(randomRadioOptions(random));
    return into.template operator()<Cf32>(randomRadioOptions(random));
}

template <class T>
std::string tryCorrelate(const RadioShape& shape, Random& random, Place place) {
    return tryCorrelate<T>(
        randomNumbers({shape.times, shape.channels, shape.inputs}, kFullScale<T>, random), random,
        place);
}

template <class T>
std::string tryCorrelate(unsigned seed, Place place) {
    Random random(seed);
    return tryCorrelate<T>(randomRadioShape(seed, random), random, place);
}

/// beamform on the given weights and samples, with random layouts, alpha and beta.
template <class W, class T>
std::string tryBeamform(const Numbers& weights, const Numbers& samples, Random& random,
                        Place place) {
    const RadioOptions options = randomRadioOptions(random);
    const Numbers after(samples.shape(1), weights.shape(0), samples.shape(0));
    const Numbers before = oldOutput(after.shape(), options.beta == 0, random);
    const RadioOperand<W> w(weights, random, place);
    const RadioOperand<T> x(samples, random, place);
    const RadioOperand<Cf32> y(before, random, place);
    beamform(w.view, x.view, y.view, options);
    if (!y.fetch(after)) return "beamform wrote outside y";
    return checkBeams(weights, samples, before, after, options);
}

/// The same on random values, with either type of weights.
template <class T>
std::string tryBeamform(const RadioShape& shape, Random& random, Place place) {
    const bool integers = random.below(3) == 0;
    const Numbers w = randomNumbers({shape.beams, shape.channels, shape.inputs},
                                    integers ? kFullScale<Ci16> : 0, random);
    const Numbers x =
        randomNumbers({shape.times, shape.channels, shape.inputs}, kFullScale<T>, random);
    return integers ? tryBeamform<Ci16, T>(w, x, random, place)
                    : tryBeamform<Cf32, T>(w, x, random, place);
}

template <class T>
std::string tryBeamform(unsigned seed, Place place) {
    Random random(seed);
    return tryBeamform<T>(randomRadioShape(seed, random), random, place);
}

}  // namespace reference
