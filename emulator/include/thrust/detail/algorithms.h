// Thrust's algorithms. But for for_each, they are host code that is let into the device's memory.
// Most read their input into a std::vector, work on that, and write the result.
#pragma once

#include <algorithm>
#include <numeric>
#include <optional>
#include <vector>

#include "iterators.h"

// NOLINTBEGIN(performance-unnecessary-value-param): iterators go by value
namespace thrust::detail {

struct Policy {
    int place = kAnywhere;
    cudaStream_t stream = nullptr;
    Policy on(cudaStream_t given) const { return {place, given}; }

    /// With no policy, the iterators decide.
    template <class... Arguments>
    bool meansHost() const {
        return (place != kAnywhere ? place : (kPlaceOf<Arguments> | ...)) == kHost || inKernel();
    }
};

/// Does the work as the device's, and waits for it (program/thrust.cpp).
void onDevice(const char* name, Policy policy, void (*run)(const void*), const void* work);
void onDevice(const char* name, Policy policy, const auto& work) {
    onDevice(
        name, policy, [](const void* given) { (*static_cast<decltype(&work)>(given))(); }, &work);
}

template <class... Arguments>
auto run(const char* name, auto algorithm, Policy policy, Arguments... arguments) {
    if (policy.meansHost<Arguments...>()) return algorithm(arguments...);
    if constexpr (std::is_void_v<decltype(algorithm(arguments...))>) {
        onDevice(name, policy, [&] { algorithm(arguments...); });
    } else {
        std::optional<decltype(algorithm(arguments...))> result;
        onDevice(name, policy, [&] { result.emplace(algorithm(arguments...)); });
        return *result;
    }
}

template <class It>
std::vector<ValueOf<It>> read(It first, It last) {
    const Count n = std::distance(first, last);
    std::vector<ValueOf<It>> values;
    values.reserve(n);
    for (auto from = reach(first, n); Count(values.size()) < n; ++from) values.push_back(*from);
    return values;
}

/// out[i] = valueAt(i), in order. Returns the end.
template <class It>
It emit(It out, Count n, auto valueAt) {
    auto to = reach(out, n, Access::Write);
    for (Count i = 0; i < n; ++i, ++to) *to = valueAt(i);
    if constexpr (requires { out + n; })
        return out + n;
    else
        return to;
}

auto write(const auto& values, auto out) {
    return emit(out, Count(values.size()), [&](Count i) { return values[i]; });
}

/// Copies the elements for whose index `keeps` is true.
template <class It>
auto select(It first, It last, auto out, auto keeps) {
    const auto from = reach(first, last - first);
    std::vector<ValueOf<It>> kept;
    for (Count i = 0; i < last - first; ++i)
        if (keeps(i)) kept.push_back(from[i]);
    return write(kept, out);
}

/// As a tree, like a GPU: a long sum of floats taken in a row would lose its small terms.
template <class T>
T fold(Count begin, Count end, auto& valueAt, auto& combine) {
    if (end - begin == 1) return valueAt(begin);
    const Count middle = begin + (end - begin) / 2;
    const T left = fold<T>(begin, middle, valueAt, combine),
            right = fold<T>(middle, end, valueAt, combine);
    return combine(left, right);
}

template <class It, class Function>
__global__ void forEachKernel(It first, Count n, Function function) {
    const Count i = Count{blockIdx.x} * blockDim.x + threadIdx.x;
    if (i < n) function(first[i]);
}

namespace algorithms {

using Less = std::less<>;
using Equal = std::equal_to<>;
using Plus = std::plus<>;

// clang-format off

// ---- Each element on its own ----

auto copy(auto first, auto last, auto out) { return write(read(first, last), out); }
auto copy_n(auto first, Count n, auto out) { return write(read(first, first + n), out); }
auto fill_n(auto out, Count n, auto x) { return emit(out, n, [&](Count) { return x; }); }
void fill(auto first, auto last, auto x) { algorithms::fill_n(first, last - first, x); }
auto generate_n(auto out, Count n, auto next) { return emit(out, n, [&](Count) { return next(); }); }
void generate(auto first, auto last, auto next) { algorithms::generate_n(first, last - first, next); }
void tabulate(auto first, auto last, auto valueAt) { emit(first, last - first, valueAt); }

template <class It, class T = ValueOf<It>, class Step = T>
void sequence(It first, It last, T start = 0, Step step = 1) {
    emit(first, last - first, [&](Count i) { return start + step * i; });
}
auto transform(auto first, auto last, auto out, auto function) {
    const auto x = reach(first, last - first);
    return emit(out, last - first, [&](Count i) { return function(x[i]); });
}
auto transform(auto first, auto last, auto second, auto out, auto function) {
    const auto x = reach(first, last - first);
    const auto y = reach(second, last - first);
    return emit(out, last - first, [&](Count i) { return function(x[i], y[i]); });
}
template <class It>
void replace_if(It first, It last, auto test, ValueOf<It> y) {
    algorithms::transform(first, last, first, [&](ValueOf<It> x) { return test(x) ? y : x; });
}
void replace(auto first, auto last, auto old, auto y) {
    algorithms::replace_if(first, last, [&](auto x) { return x == old; }, y);
}
auto gather(auto indices, auto last, auto from, auto out) {
    return algorithms::copy_n(make_permutation_iterator(from, indices), last - indices, out);
}
void scatter(auto first, auto last, auto indices, auto out) {
    algorithms::copy(first, last, make_permutation_iterator(out, indices));
}

// ---- Reductions and searches ----

template <class T>
T transform_reduce(auto first, auto last, auto function, T start, auto combine) {
    const auto x = reach(first, last - first);
    const auto valueAt = [&](Count i) { return i < 0 ? start : T(function(x[i])); };
    return fold<T>(-1, last - first, valueAt, combine);
}
template <class It, class T = ValueOf<It>, class Combine = Plus>
T reduce(It first, It last, T start = {}, Combine combine = {}) {
    return algorithms::transform_reduce(first, last, [](auto x) { return x; }, start, combine);
}
template <class T, class Add = Plus, class Multiply = std::multiplies<>>
T inner_product(auto first, auto last, auto second, T start, Add add = {}, Multiply multiply = {}) {
    const auto x = reach(first, last - first);
    const auto y = reach(second, last - first);
    const auto valueAt = [&](Count i) { return i < 0 ? start : T(multiply(x[i], y[i])); };
    return fold<T>(-1, last - first, valueAt, add);
}
Count count_if(auto first, auto last, auto test) {
    const auto one = [&](auto&& x) { return bool(test(x)); };
    return algorithms::transform_reduce(first, last, one, Count{0}, Plus());
}
Count count(auto first, auto last, auto y) {
    return algorithms::count_if(first, last, [&](auto x) { return x == y; });
}
bool any_of(auto first, auto last, auto test) { return algorithms::count_if(first, last, test) > 0; }
bool none_of(auto first, auto last, auto test) { return !algorithms::any_of(first, last, test); }
bool all_of(auto first, auto last, auto test) {
    return algorithms::count_if(first, last, test) == last - first;
}
template <class Same = Equal>
bool equal(auto first, auto last, auto second, Same same = {}) {
    return algorithms::inner_product(first, last, second, true, std::logical_and(), same);
}

// Each of these is the standard algorithm of its name, which finds a place.
#define THRUST_SEARCH(name)                                                       \
    auto name(auto first, auto last, auto... rest) {                              \
        auto values = read(first, last);                                          \
        return first + (std::name(values.begin(), values.end(), rest...) - values.begin()); \
    }
THRUST_SEARCH(find) THRUST_SEARCH(find_if) THRUST_SEARCH(min_element) THRUST_SEARCH(max_element)
#undef THRUST_SEARCH

auto minmax_element(auto first, auto last, auto... less) {
    return pair(algorithms::min_element(first, last, less...),
                algorithms::max_element(first, last, less...));
}
bool is_sorted(auto first, auto last, auto... less) {
    const auto values = read(first, last);
    return std::is_sorted(values.begin(), values.end(), less...);
}

// These two look for one value, or for each of a range.
#define THRUST_BOUND(name)                                                                   \
    auto name(auto first, auto last, auto wanted, auto end, auto out, auto... less) {        \
        const auto all = read(first, last);                                                  \
        return algorithms::transform(wanted, end, out, [&](auto x) {                         \
            return std::name(all.begin(), all.end(), x, less...) - all.begin();              \
        });                                                                                  \
    }                                                                                        \
    auto name(auto first, auto last, auto x) {                                               \
        const auto all = read(first, last);                                                  \
        return first + (std::name(all.begin(), all.end(), x) - all.begin());                 \
    }
THRUST_BOUND(lower_bound) THRUST_BOUND(upper_bound)
#undef THRUST_BOUND

// ---- Scans. "By key" starts anew wherever a key differs from the one before ----

template <class It, class Same = Equal, class Combine = Plus>
auto inclusive_scan_by_key(auto keys, auto last, It first, auto out, Same same = {},
                           Combine combine = {}) {
    const auto key = reach(keys, last - keys);
    auto sums = read(first, first + (last - keys));
    for (Count i = 1; i < last - keys; ++i)
        if (same(key[i - 1], key[i])) sums[i] = combine(sums[i - 1], sums[i]);
    return write(sums, out);
}
template <class It, class T = ValueOf<It>, class Same = Equal, class Combine = Plus>
auto exclusive_scan_by_key(auto keys, auto last, It first, auto out, T start = {}, Same same = {},
                           Combine combine = {}) {
    const auto key = reach(keys, last - keys);
    const auto x = reach(first, last - keys);
    std::vector<T> sums(last - keys, start);
    for (Count i = 1; i < last - keys; ++i)
        if (same(key[i - 1], key[i])) sums[i] = combine(sums[i - 1], x[i - 1]);
    return write(sums, out);
}
template <class Combine = Plus>
auto inclusive_scan(auto first, auto last, auto out, Combine combine = {}) {
    const constant_iterator key(0);
    return algorithms::inclusive_scan_by_key(key, key + (last - first), first, out, Equal(), combine);
}
template <class It, class T = ValueOf<It>, class Combine = Plus>
auto exclusive_scan(It first, It last, auto out, T start = {}, Combine combine = {}) {
    const constant_iterator key(0);
    return algorithms::exclusive_scan_by_key(key, key + (last - first), first, out, start, Equal(),
                                             combine);
}
template <class Keys, class It, class Same = Equal, class Combine = Plus>
auto reduce_by_key(Keys keys, Keys last, It first, auto keysOut, auto out, Same same = {},
                   Combine combine = {}) {
    const auto key = read(keys, last);
    const auto x = reach(first, last - keys);
    std::vector<ValueOf<Keys>> heads;
    std::vector<ValueOf<It>> sums;
    for (Count i = 0; i < last - keys; ++i)
        if (i > 0 && same(key[i - 1], key[i]))
            sums.back() = combine(sums.back(), x[i]);
        else
            heads.push_back(key[i]), sums.push_back(x[i]);
    return pair(write(heads, keysOut), write(sums, out));
}
auto adjacent_difference(auto first, auto last, auto out, auto... subtract) {
    auto x = read(first, last);
    std::adjacent_difference(x.begin(), x.end(), x.begin(), subtract...);
    return write(x, out);
}

// ---- Choosing and ordering ----

auto copy_if(auto first, auto last, auto stencil, auto out, auto test) {
    const auto x = reach(stencil, last - first);
    return select(first, last, out, [&](Count i) { return test(x[i]); });
}
auto copy_if(auto first, auto last, auto out, auto test) {
    return algorithms::copy_if(first, last, first, out, test);
}
auto remove_if(auto first, auto last, auto test) {
    return algorithms::copy_if(first, last, first, std::not_fn(test));
}
auto remove(auto first, auto last, auto y) {
    return algorithms::remove_if(first, last, [&](auto x) { return x == y; });
}
template <class Same = Equal>
auto unique(auto first, auto last, Same same = {}) {
    const auto x = reach(first, last - first);
    return select(first, last, first, [&](Count i) { return i == 0 || !same(x[i - 1], x[i]); });
}
auto partition(auto first, auto last, auto test) {
    auto x = read(first, last);
    const Count passed = std::stable_partition(x.begin(), x.end(), test) - x.begin();
    return write(x, first), first + passed;
}
void reverse(auto first, auto last) { write(read(first, last), make_reverse_iterator(last)); }

template <class Compare = Less>
void sort(auto first, auto last, Compare less = {}) {
    auto x = read(first, last);
    std::stable_sort(x.begin(), x.end(), less);
    write(x, first);
}
template <class Compare = Less>
void sort_by_key(auto keys, auto last, auto values, Compare less = {}) {
    const auto both = make_zip_iterator(keys, values);
    algorithms::sort(both, both + (last - keys),
                     [&](const auto& a, const auto& b) { return less(get<0>(a), get<0>(b)); });
}
// clang-format on

}  // namespace algorithms

}  // namespace thrust::detail

namespace thrust {

inline constexpr detail::Policy host{detail::kHost}, seq = host, device{detail::kDevice};
namespace cuda {
inline constexpr detail::Policy par = device, par_nosync = device;
}

// Each algorithm may have a policy before its arguments.
#define THRUST_ALIAS(name, algorithm)                                                        \
    auto name(detail::Policy policy, auto first, auto... rest) {                             \
        const auto call = [](auto... all) { return detail::algorithms::algorithm(all...); }; \
        return detail::run("thrust::" #name, call, policy, first, rest...);                  \
    }                                                                                        \
    template <class It>                                                                      \
    requires(!std::is_same_v<It, detail::Policy>) auto name(It first, auto... rest) {        \
        return thrust::name(detail::Policy(), first, rest...);                               \
    }
#define THRUST(name) THRUST_ALIAS(name, name)
// clang-format off
THRUST(copy) THRUST(copy_n) THRUST(fill) THRUST(fill_n) THRUST(generate) THRUST(generate_n)
THRUST(tabulate) THRUST(sequence) THRUST(transform) THRUST(replace) THRUST(replace_if)
THRUST(gather) THRUST(scatter) THRUST(transform_reduce) THRUST(reduce) THRUST(inner_product)
THRUST(count) THRUST(count_if) THRUST(any_of) THRUST(none_of) THRUST(all_of) THRUST(equal)
THRUST(find) THRUST(find_if) THRUST(min_element) THRUST(max_element) THRUST(minmax_element)
THRUST(is_sorted) THRUST(lower_bound) THRUST(upper_bound) THRUST(inclusive_scan)
THRUST(exclusive_scan) THRUST(inclusive_scan_by_key) THRUST(exclusive_scan_by_key)
THRUST(reduce_by_key) THRUST(adjacent_difference) THRUST(copy_if) THRUST(remove) THRUST(remove_if)
THRUST(unique) THRUST(partition) THRUST(reverse) THRUST(sort) THRUST(sort_by_key)
THRUST_ALIAS(stable_partition, partition) THRUST_ALIAS(stable_sort, sort)
THRUST_ALIAS(stable_sort_by_key, sort_by_key)
#undef THRUST
#undef THRUST_ALIAS

/// Its functor may write anywhere, so on the device this is a kernel, with all of a kernel's checks.
template <class It, class Function>
    // clang-format on
    It for_each_n(detail::Policy policy, It first, detail::Count n, Function function) {
    constexpr int kThreads = 256;
    const auto plain = detail::reach(first, 0);
    if (n <= 0 || policy.meansHost<It>()) {
        for (detail::Count i = 0; i < n; ++i) function(plain[i]);
    } else {
        const cudaLaunchConfig_t config{
            unsigned((n - 1) / kThreads + 1), kThreads, 0, policy.stream, nullptr, 0};
        cudaLaunchKernelEx(&config, detail::forEachKernel<std::decay_t<decltype(plain)>, Function>,
                           plain, n, function);
        detail::require(cudaStreamSynchronize(policy.stream));
    }
    return first + n;
}
auto for_each_n(auto first, detail::Count n, auto function) {
    return thrust::for_each_n({}, first, n, function);
}
auto for_each(detail::Policy policy, auto first, auto last, auto function) {
    return thrust::for_each_n(policy, first, last - first, function);
}
auto for_each(auto first, auto last, auto function) {
    return thrust::for_each_n({}, first, last - first, function);
}

}  // namespace thrust
// NOLINTEND(performance-unnecessary-value-param)
