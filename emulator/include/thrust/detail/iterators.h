// Thrust's iterators. Start reading Thrust here, and go on in algorithms.h and vectors.h: the
// headers with Thrust's own names only lead to these three.
#pragma once

#include <array>
#include <iostream>  // as NVIDIA's headers do, and programs rely on
#include <iterator>
#include <stdexcept>

#include "../../cuda_runtime.h"
#include "../functional.h"

// NOLINTBEGIN(performance-unnecessary-value-param): iterators go by value
namespace thrust {

struct system_error : std::runtime_error {
    using runtime_error::runtime_error;
};

using std::advance, std::distance, std::make_reverse_iterator, std::reverse_iterator;

namespace detail {

using Count = std::ptrdiff_t;
template <class It>
using ValueOf = typename std::iterator_traits<It>::value_type;
template <class It>
using ReferenceOf = decltype(*std::declval<It&>());

/// Where an iterator's elements lie. One that only counts can serve both sides.
constexpr int kAnywhere = 0, kHost = 1, kDevice = 2;
template <class It>
constexpr int kPlaceOf = [] {
    if constexpr (requires { It::kPlace; }) return It::kPlace;
    return requires(It it) { *++it; }
    ? kHost : kAnywhere;
}();
template <class It>
constexpr int kPlaceOf<reverse_iterator<It>> = kPlaceOf<It>;

/// "Scattered" is for one element among many, which is too little to tell the streams about.
enum class Access { Read, Write, ScatteredRead, ScatteredWrite };

// program/thrust.cpp has these.
bool inKernel();
bool reachesDevice();  // in a kernel, or in an algorithm's functor
void require(cudaError_t status);
void use(const void* start, std::size_t bytes, Access access, bool mustBeOnDevice);

inline void copyElement(void* to, const void* from, std::size_t bytes) {
    if (!reachesDevice()) return require(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    std::memcpy(to, from, bytes);
}

/// Tells the checks that an algorithm uses n elements, and returns an iterator with no device_ptr
/// in it, which is as quick as a pointer.
template <class It>
auto reach(It first, Count n, Access access = Access::Read) {
    if constexpr (std::is_pointer_v<It>) use(first, n * sizeof *first, access, false);
    if constexpr (requires { first.reached(n, access); })
        return first.reached(n, access);
    else if constexpr (requires {
                           requires std::is_same_v<It,
                                                   reverse_iterator<typename It::iterator_type>>;
                       })
        return make_reverse_iterator(reach(first.base() - n, n, access) + n);
    else
        return first;
}

/// An iterator is a position that can move, and a `*` that makes something of it.
template <class Self, class Position, class Value, class Reference, int kWhere>
struct Iterator {  // NOLINT(bugprone-crtp-constructor-accessibility): it is an aggregate
    using iterator_category = std::random_access_iterator_tag;
    using difference_type = Count;
    using value_type = std::remove_cv_t<Value>;
    using reference = Reference;
    using pointer = void;
    static constexpr int kPlace = kWhere;

    Position position{};

    Position base() const { return position; }
    Self& operator+=(Count n) { return position += n, static_cast<Self&>(*this); }
    Self& operator-=(Count n) { return *this += -n; }
    Self& operator++() { return *this += 1; }
    Self& operator--() { return *this += -1; }
    Self operator++(int) { return ++*this - 1; }
    Self operator--(int) { return --*this + 1; }
    Reference operator[](Count n) const { return *(static_cast<const Self&>(*this) + n); }
    friend Self operator+(Self it, Count n) { return it += n; }
    friend Self operator+(Count n, Self it) { return it += n; }
    friend Self operator-(Self it, Count n) { return it += -n; }
    friend Count operator-(const Self& a, const Self& b) { return Count(a.position - b.position); }
    friend bool operator==(const Self& a, const Self& b) { return a - b == 0; }
    friend bool operator!=(const Self& a, const Self& b) { return a - b != 0; }
    friend bool operator<(const Self& a, const Self& b) { return a - b < 0; }
    friend bool operator>(const Self& a, const Self& b) { return a - b > 0; }
    friend bool operator<=(const Self& a, const Self& b) { return a - b <= 0; }
    friend bool operator>=(const Self& a, const Self& b) { return a - b >= 0; }
};

}  // namespace detail

template <class T>
struct device_ptr;

/// An element on the device. For the host, each use is a copy of its own, as slow as on a GPU.
template <class T>
struct device_reference {
    using value_type = std::remove_const_t<T>;
    T* address;

    explicit device_reference(T* element) : address(element) {}
    device_reference(const device_reference&) = default;
    operator value_type() const {
        alignas(T) std::array<std::byte, sizeof(T)> bytes;
        detail::copyElement(&bytes, address, sizeof bytes);
        return *std::launder(reinterpret_cast<value_type*>(&bytes));
    }
    // NOLINTBEGIN(bugprone-unhandled-self-assignment)
    const device_reference& operator=(const value_type& x) const {
        return detail::copyElement(address, &x, sizeof x), *this;
    }
    const device_reference& operator=(const device_reference& x) const {
        return *this = value_type(x);
    }
    // NOLINTEND(bugprone-unhandled-self-assignment)
    auto& operator+=(const value_type& x) const { return *this = value_type(*this) + x; }
    auto& operator-=(const value_type& x) const { return *this = value_type(*this) - x; }
    auto& operator*=(const value_type& x) const { return *this = value_type(*this) * x; }
    auto& operator/=(const value_type& x) const { return *this = value_type(*this) / x; }
    auto& operator++() const { return *this += 1; }
    value_type operator++(int) const { return ++*this - 1; }
    device_ptr<T> operator&() const { return device_ptr<T>(address); }
    friend std::ostream& operator<<(std::ostream& out, const device_reference& x) {
        return out << value_type(x);
    }
};

template <class T>
struct device_ptr : detail::Iterator<device_ptr<T>, T*, T, device_reference<T>, detail::kDevice> {
    device_ptr() = default;
    explicit device_ptr(T* address) { this->position = address; }
    operator device_ptr<const T>() const requires(!std::is_const_v<T>) {
        return device_ptr<const T>(get());
    }

    T* get() const { return this->position; }
    device_reference<T> operator*() const { return device_reference<T>(get()); }
    T* reached(detail::Count n, detail::Access access) const {
        return detail::use(get(), n * sizeof(T), access, true), get();
    }
};

template <class T>
device_ptr<T> device_pointer_cast(T* address) {
    return device_ptr<T>(address);
}
template <class T>
device_ptr<T> device_pointer_cast(device_ptr<T> pointer) {
    return pointer;
}
template <class T>
T* raw_pointer_cast(device_ptr<T> pointer) {
    return pointer.get();
}
template <class T>
T* raw_pointer_cast(T* pointer) {
    return pointer;
}

template <class T>
struct counting_iterator : detail::Iterator<counting_iterator<T>, T, T, T, detail::kAnywhere> {
    explicit counting_iterator(T first = {}) { this->position = first; }
    T operator*() const { return this->position; }
};

template <class T>
struct constant_iterator
    : detail::Iterator<constant_iterator<T>, detail::Count, T, T, detail::kAnywhere> {
    T value;
    explicit constant_iterator(T always) : value(always) {}
    T operator*() const { return value; }
};

template <class = void>
struct discard_iterator : detail::Iterator<discard_iterator<>, detail::Count, int,
                                           decltype((std::ignore)), detail::kAnywhere> {
    auto& operator*() const { return std::ignore; }
};

template <class Function, class It,
          class Result = std::decay_t<std::invoke_result_t<Function&, detail::ValueOf<It>&>>>
struct transform_iterator : detail::Iterator<transform_iterator<Function, It, Result>, It, Result,
                                             Result, detail::kPlaceOf<It>> {
    mutable Function function;
    transform_iterator(It first, Function given)
        : transform_iterator::Iterator{first}, function(given) {}

    Result operator*() const {
        detail::ValueOf<It> value = *this->position;
        return function(value);
    }
    auto reached(detail::Count n, detail::Access access) const {
        const auto first = detail::reach(this->position, n, access);
        return transform_iterator<Function, std::decay_t<decltype(first)>, Result>(first, function);
    }
};

/// Its i-th element is elements[indices[i]].
template <class It, class Indices>
struct permutation_iterator
    : detail::Iterator<permutation_iterator<It, Indices>, Indices, detail::ValueOf<It>,
                       detail::ReferenceOf<It>, detail::kPlaceOf<It> | detail::kPlaceOf<Indices>> {
    It elements;
    permutation_iterator(It first, Indices indices)
        : permutation_iterator::Iterator{indices}, elements(first) {}

    detail::ReferenceOf<It> operator*() const {
        return elements[detail::ValueOf<Indices>(*this->position)];
    }
    auto reached(detail::Count n, detail::Access access) const {
        using detail::Access, detail::reach;
        const bool writes = access == Access::Write || access == Access::ScatteredWrite;
        auto indices = reach(this->position, n);
        for (detail::Count i = 0; i < n; ++i)
            reach(elements + indices[i], 1,
                  writes ? Access::ScatteredWrite : Access::ScatteredRead);
        return thrust::permutation_iterator<decltype(reach(elements, 0)), decltype(indices)>(
            reach(elements, 0), indices);
    }
};

namespace detail {

template <class... Its>
struct InStep {
    tuple<Its...> all;
    void operator+=(Count n) {
        std::apply([n](auto&... each) { ((each += n), ...); }, all);
    }
    Count operator-(const InStep& other) const { return get<0>(all) - get<0>(other.all); }
};

}  // namespace detail

template <class Tuple>
struct zip_iterator;

template <class... Its>
zip_iterator<tuple<Its...>> make_zip_iterator(tuple<Its...> all) {
    return {all};
}
auto make_zip_iterator(auto first, auto second, auto... rest) {
    return make_zip_iterator(tuple(first, second, rest...));
}

template <class... Its>
struct zip_iterator<tuple<Its...>>
    : detail::Iterator<zip_iterator<tuple<Its...>>, detail::InStep<Its...>,
                       tuple<detail::ValueOf<Its>...>, tuple<detail::ReferenceOf<Its>...>,
                       (detail::kPlaceOf<Its> | ...)> {
    zip_iterator(tuple<Its...> all) : zip_iterator::Iterator{{all}} {}

    tuple<Its...> get_iterator_tuple() const { return this->position.all; }
    auto operator*() const {
        return std::apply([](auto... each) { return tuple<detail::ReferenceOf<Its>...>(*each...); },
                          this->position.all);
    }
    auto reached(detail::Count n, detail::Access access) const {
        const auto zip = [&](auto... each) {
            return make_zip_iterator(make_tuple(detail::reach(each, n, access)...));
        };
        return std::apply(zip, this->position.all);
    }
};

template <class T>
auto make_counting_iterator(T first) {
    return counting_iterator<T>(first);
}
template <class T>
auto make_constant_iterator(T value) {
    return constant_iterator<T>(value);
}
inline discard_iterator<> make_discard_iterator() { return {}; }
auto make_transform_iterator(auto first, auto function) {
    return transform_iterator<decltype(function), decltype(first)>(first, function);
}
auto make_permutation_iterator(auto first, auto indices) {
    return permutation_iterator<decltype(first), decltype(indices)>(first, indices);
}

}  // namespace thrust
// NOLINTEND(performance-unnecessary-value-param)
