// An axis of a plot: where a value lies along it, and which round values get a tick.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <span>
#include <string>
#include <vector>

namespace tensorf::inline linked::detail {

enum class Scale { Linear, Whole, Log };  // Whole is linear, with ticks at whole numbers only

struct Tick {
    double value;
    std::string label;
};

struct Axis {
    std::string label;
    double start = 0, end = 1;  // at the left or the bottom, and opposite; either may be the larger
    Scale scale = Scale::Linear;
    double step = 0;  // between the ticks of a linear axis; 0: a round one is chosen

    /// 0 at the start and 1 at the end.
    double share(double value) const {
        if (scale != Scale::Log) return (value - start) / (end - start);
        return std::log(value / start) / std::log(end / start);
    }

    /// No more than about `most`, in rising order.
    std::vector<Tick> ticks(int most) const {
        const double low = std::min(start, end), high = std::max(start, end);
        if (!std::isfinite(high - low) || !std::isnormal((high - low) / most)) return {};
        if (scale == Scale::Log && low <= 0) return {};
        if (scale == Scale::Log && high >= 10 * low) return logTicks(low, high, most);

        double apart = step > 0 ? step : roundStep((high - low) / most);
        if (scale == Scale::Whole) apart = std::max(apart, 1.0);
        const double first = std::ceil(low / apart - 1e-9), last = std::floor(high / apart + 1e-9);
        std::vector<Tick> result;
        for (int i = 0; i <= last - first; ++i) result.push_back(tickAt((first + i) * apart));
        return result;
    }

private:
    /// The least of 1, 2, 5, 10, 20 and so on, or of their tenths, that is at least `rough`.
    static double roundStep(double rough) {
        const double decade = std::pow(10, std::floor(std::log10(rough)));
        for (const int digit : {1, 2, 5})
            if (digit * decade >= rough * (1 - 1e-9)) return digit * decade;
        return 10 * decade;
    }

    std::vector<Tick> logTicks(double low, double high, int most) const {
        const double decades = std::log10(high) - std::log10(low);
        const int every = int(std::ceil(decades / most));
        std::vector<Tick> result;
        for (int power = int(std::floor(std::log10(low))); power <= std::log10(high) + 1e-9;
             ++power)
            for (const int digit : {1, 2, 5}) {
                const double value = digit * std::pow(10, power);
                const bool fits = digit == 1 ? power % every == 0 : 3 * decades <= most + 2;
                if (fits && value >= low * (1 - 1e-9) && value <= high * (1 + 1e-9))
                    result.push_back(tickAt(value));
            }
        return result;
    }

    /// 0.25, 40000, 1.5e6 or 2e-5. A count is never shortened.
    Tick tickAt(double value) const {
        const double size = std::abs(value);
        const bool plain = scale == Scale::Whole || size == 0 || (size > 9e-4 && size < 99'999);
        const int power = plain ? 0 : int(std::floor(std::log10(size) + 1e-9));
        char digits[32];
        std::snprintf(digits, sizeof digits, "%.10g", size == 0 ? 0 : value / std::pow(10, power));
        return {value, digits + (plain ? "" : "e" + std::to_string(power))};
    }
};

/// An axis for `count` things, numbered from `first`, each in the middle of its own cell.
inline Axis countingAxis(const std::string& label, double count, double first = 0) {
    return {label, first - 0.5, first + count - 0.5, Scale::Whole};
}

/// An axis for amounts that cannot be negative: from zero, or logarithmic if the largest is
/// over `linearUpTo` times the smallest. Zeros, NaNs and infinities do not count.
inline Axis amountAxis(const std::string& label, std::span<const double> amounts,
                       double linearUpTo = 30) {
    constexpr double kWidest = 1e6, kHeadroom = 1.05;
    double least = INFINITY, most = 0;
    for (const double amount : amounts)
        if (amount > 0 && std::isfinite(amount))
            least = std::min(least, amount), most = std::max(most, amount);
    if (most <= linearUpTo * least) return {label, 0, most > 0 ? most * kHeadroom : 1};
    return {label, std::max(least, most / kWidest) / 1.3, most * 1.3, Scale::Log};
}

}  // namespace tensorf::inline linked::detail
