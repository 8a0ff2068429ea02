// What the GPU's two radio benchmarks share: samples, errors, and one read of the input.
#pragma once

#include "commands/bench/peers/gpu.cuh"
#include "fast/cublas.cuh"

namespace tensorf::inline linked::detail::gpu {

struct RadioSize {
    Index inputs, channels, times;

    std::string name() const {
        std::ostringstream words;
        words << "N " << inputs << ", F " << channels << ", T " << times;
        return words.str();
    }
    double operations() const {
        return 4.0 * double(inputs * (inputs + 1)) * double(times * channels);
    }
};

/// Noise over the whole range of a byte, and the same values as floats. Without `bytes`, Gaussian.
static __global__ void noiseKernel(std::int8_t* bytes, float* floats, Index count) {
    for (Index i = firstItem(); i < count; i += itemStep()) {
        std::uint64_t bits = (i + 1) * 0x9e3779b97f4a7c15;  // SplitMix64
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
        const float first = float((bits >> 40) + 1) * 0x1p-24f,
                    second = float(bits >> 16 & 0xffffff) * 0x1p-24f;
        if (bytes != nullptr) bytes[i] = std::int8_t(bits >> 56);
        if (floats != nullptr)
            floats[i] = bytes != nullptr ? float(bytes[i])
                                         : sqrtf(-2 * logf(first)) * cosf(6.2831853f * second);
    }
}

/// Either may be empty.
static void fillWithNoise(const Tensor<Ci8, 3>& bytes, const Tensor<Cf32, 3>& floats) {
    const Index count = 2 * std::max(bytes.size(), floats.size());
    CHECKED(launch(noiseKernel, threadPerItem(count, nullptr),
                   bytes.size() > 0 ? &bytes.data()->re : nullptr,
                   floats.size() > 0 ? reinterpret_cast<float*>(floats.data()) : nullptr, count));
    gpuMemory().wait(nullptr);
}

/// Other samples from the same noise. `floats` are its bytes, and become what the samples hold.
template <class T>
__global__ void recodeKernel(Complex<float>* floats, T* samples, Index count) {
    for (Index i = firstItem(); i < count; i += itemStep()) {
        const int re = int(floats[i].re), im = int(floats[i].im);
        if constexpr (std::is_same_v<T, Ci4>) samples[i] = {re >> 4, im >> 4};
        if constexpr (std::is_same_v<T, Ci16>)
            samples[i] = {std::int16_t(re * 255 + im), std::int16_t(im * 255 - re / 2)};
        floats[i] = {float(widened(samples[i]).re), float(widened(samples[i]).im)};
    }
}

template <class T>
constexpr const char* kNameOf = std::is_same_v<T, Cf32> ? "cf32"
                                : sizeof(T) == 1        ? "ci4"
                                : sizeof(T) == 2        ? "ci8"
                                                        : "ci16";

/// Samples of any type, and the same values as floats.
template <class T>
std::pair<Tensor<T, 3>, Tensor<Cf32, 3>> noise(RadioSize size) {
    const Tensor<Cf32, 3> floats({size.times, size.channels, size.inputs}, Place::Device);
    if constexpr (std::is_same_v<T, Cf32>) {
        return fillWithNoise({}, floats), std::pair(floats, floats);
    } else {
        const Tensor<Ci8, 3> bytes(floats.shape(), Place::Device);
        fillWithNoise(bytes, floats);
        if constexpr (std::is_same_v<T, Ci8>) {
            return {bytes, floats};
        } else {
            const Tensor<T, 3> x(floats.shape(), Place::Device);
            CHECKED(launch(recodeKernel<T>, threadPerItem(x.size(), nullptr),
                           complexView(floats).data, x.data(), x.size()));
            return {x, floats};
        }
    }
}

static __global__ void readKernel(const uint4* from, Index count, unsigned* rare) {
    unsigned all = 0;
#pragma unroll 4
    for (Index i = firstItem(); i < count; i += itemStep()) {
        const uint4 piece = from[i];
        all ^= piece.x ^ piece.y ^ piece.z ^ piece.w;
    }
    if (all == 0x12345678) *rare = all;  // so that the loads are not dropped
}

template <class T>
Contestant oneRead(const Tensor<T, 3>& x) {
    const Tensor<unsigned, 1> rare({1}, Place::Device);
    const Index count = x.size() * Index{sizeof(T)} / 16;
    return onStreamClock("one read of the input", [=] {
        CHECKED(launch(readKernel, threadPerItem(count / 4, nullptr),
                       reinterpret_cast<const uint4*>(x.data()), count, rare.data()));
    });
}

inline cuComplex* raw(const Tensor<Cf32, 3>& z) { return reinterpret_cast<cuComplex*>(z.data()); }

constexpr cuComplex kOne{1, 0}, kZero{0, 0};

/// ‖found - exact‖ / ‖exact‖ in the last channel. `exact` has only that; its zeros are left out.
template <class Exact>
double errorOf(const Tensor<Cf32, 3>& found, const Tensor<Exact, 3>& exact) {
    const Tensor<Cf32, 2> ours = copyTo(Place::Cpu, found.slice(found.shape(0) - 1));
    const Tensor<Exact, 3> truth = copyTo(Place::Cpu, exact);
    double wrong = 0, total = 0;
    for (Index i = 0; i < ours.size(); ++i)
        if (const Cf64 value = truth.data()[i]; value != 0.0)
            wrong += std::norm(Cf64(ours.data()[i]) - value), total += std::norm(value);
    return std::sqrt(wrong / total);
}

template <class T>
Tensor<T, 3> lastChannel(const Tensor<T, 3>& x) {
    return x.range(1, x.shape(1) - 1, x.shape(1));
}

inline void requireAccuracy(const std::string& name, const char* whose, double error, double most) {
    if (!(error <= most)) fail("bench: on ", name, " ", whose, " result is off by ", error);
}

/// Runs each peer once into `out`, and returns the least of their errors, which must be below
/// `most`.
template <class Exact>
double leastErrorOf(const std::vector<Contestant>& peers, const std::string& name,
                    const Tensor<Cf32, 3>& out, const Tensor<Exact, 3>& exact, double most) {
    double least = most;
    for (const Contestant& peer : peers) {
        out.zero(), peer.time(0);
        const double error = errorOf(out, exact);
        requireAccuracy(name, "the peer's", error, most);
        least = std::min(least, error);
    }
    return least;
}

}  // namespace tensorf::inline linked::detail::gpu
