// Thrust's default engine, and distributions on it. Its normal numbers are not NVIDIA's.
#pragma once

#include "../cuda_runtime.h"

namespace thrust {

namespace random {

/// std::minstd_rand, but with a quick `discard`: each thread calls that to find its own numbers.
class minstd_rand {
public:
    using result_type = std::uint32_t;
    static constexpr result_type min = 1, max = 0x7ffffffe;

    explicit minstd_rand(result_type first = 1) { seed(first); }
    void seed(result_type first = 1) { state_ = first % kModulus == 0 ? 1 : first % kModulus; }
    result_type operator()() { return state_ = state_ * kFactor % kModulus; }
    void discard(unsigned long long count) {
        for (std::uint64_t factor = kFactor; count > 0;
             count /= 2, factor = factor * factor % kModulus)
            if (count % 2 == 1) state_ = state_ * factor % kModulus;
    }

private:
    static constexpr std::uint64_t kFactor = 48271, kModulus = max + 1ULL;
    result_type state_;
};
using default_random_engine = minstd_rand;

template <class T = double>
struct uniform_real_distribution {
    T low, high;
    explicit uniform_real_distribution(T a = 0, T b = 1) : low(a), high(b) {}
    T operator()(minstd_rand& engine) const {
        return T(engine() - 1) / T(minstd_rand::max) * (high - low) + low;
    }
};

template <class T = int>
struct uniform_int_distribution {
    T low, high;
    explicit uniform_int_distribution(T a = 0, T b = std::numeric_limits<T>::max())
        : low(a), high(b) {}
    T operator()(minstd_rand& engine) const {
        return T(uniform_real_distribution<>(low, high + 1.0)(engine));
    }
};

template <class T = double>
struct normal_distribution {
    T mean, deviation;
    explicit normal_distribution(T centre = 0, T width = 1) : mean(centre), deviation(width) {}
    T operator()(minstd_rand& engine) const {
        return mean + deviation * T(normcdfinv((engine() - 0.5) / minstd_rand::max));
    }
};

}  // namespace random

using namespace random;

}  // namespace thrust
