// host_vector and device_vector. Assigning one to the other copies the elements.
#pragma once

#include "algorithms.h"

namespace thrust {

template <class T>
device_ptr<T> device_malloc(std::size_t n) {
    T* memory = nullptr;
    return detail::require(cudaMalloc(&memory, n * sizeof(T))), device_ptr<T>(memory);
}
void device_free(auto memory) { detail::require(cudaFree(memory.get())); }

template <class T>
class device_vector {
public:
    using value_type = T;
    using size_type = std::size_t;
    using iterator = device_ptr<T>;
    using const_iterator = device_ptr<const T>;

    device_vector() = default;
    explicit device_vector(size_type n, const T& value = T()) { resize(n, value); }
    template <class It>
    requires(!std::is_arithmetic_v<It>) device_vector(It first, It last) { assign(first, last); }
    template <class Vector>
    requires requires(Vector other) { other.capacity(); }
    device_vector(const Vector& other) { assign(other.begin(), other.end()); }
    device_vector(std::initializer_list<T> values) { assign(values.begin(), values.end()); }
    device_vector(const device_vector& other) { assign(other.begin(), other.end()); }
    device_vector(device_vector&& other) noexcept { swap(other); }
    ~device_vector() {
        if (memory_ != nullptr) cudaFree(memory_);
    }

    /// If the elements fit, they go where the old ones were, so raw pointers stay good.
    device_vector& operator=(const device_vector& other) {  // NOLINT: assign allows itself
        return assign(other.begin(), other.end()), *this;
    }
    device_vector& operator=(device_vector&& other) noexcept { return swap(other), *this; }
    template <class Vector>
    requires requires(Vector other) { other.capacity(); }
    device_vector& operator=(const Vector& other) {
        return assign(other.begin(), other.end()), *this;
    }

    size_type size() const { return size_; }
    size_type capacity() const { return capacity_; }
    bool empty() const { return size_ == 0; }
    iterator begin() { return iterator(memory_); }
    iterator end() { return begin() + size_; }
    iterator data() { return begin(); }
    const_iterator begin() const { return const_iterator(memory_); }
    const_iterator end() const { return begin() + size_; }
    const_iterator data() const { return begin(); }
    const_iterator cbegin() const { return begin(); }
    const_iterator cend() const { return end(); }
    auto rbegin() { return reverse_iterator(end()); }
    auto rend() { return reverse_iterator(begin()); }
    device_reference<T> operator[](size_type i) { return begin()[i]; }
    device_reference<const T> operator[](size_type i) const { return begin()[i]; }
    device_reference<T> front() const { return *iterator(memory_); }
    device_reference<T> back() const { return iterator(memory_)[size_ - 1]; }

    void reserve(size_type n) {
        if (n <= capacity_) return;
        device_vector larger;
        detail::require(cudaMalloc(&larger.memory_, n * sizeof(T)));
        larger.capacity_ = n, larger.size_ = size_;
        if (size_ > 0) thrust::copy(begin(), end(), larger.begin());
        swap(larger);
    }
    void resize(size_type n, const T& value = T()) {
        if (n > capacity_) reserve(std::max(n, 2 * capacity_));
        if (n > size_) thrust::fill_n(end(), n - size_, value);
        size_ = n;
    }
    template <class It>
    requires(!std::is_arithmetic_v<It>) void assign(It first, It last) {
        clear(), reserve(std::distance(first, last));
        size_ = thrust::copy(first, last, begin()) - begin();
    }
    void assign(size_type n, const T& value) { clear(), resize(n, value); }
    iterator erase(iterator first, iterator last) {
        return size_ = thrust::copy(last, end(), first) - begin(), first;
    }
    void push_back(const T& value) { resize(size_ + 1, value); }
    void pop_back() { --size_; }
    void clear() { size_ = 0; }
    void shrink_to_fit() { device_vector(*this).swap(*this); }
    void swap(device_vector& other) noexcept {
        std::swap(memory_, other.memory_), std::swap(size_, other.size_),
            std::swap(capacity_, other.capacity_);
    }
    bool operator!=(const device_vector& other) const { return !(*this == other); }
    bool operator==(const device_vector& other) const {
        return size_ == other.size_ && thrust::equal(begin(), end(), other.begin());
    }

private:
    T* memory_ = nullptr;
    size_type size_ = 0, capacity_ = 0;
};

template <class T, class Allocator = std::allocator<T>>
struct host_vector : std::vector<T, Allocator> {
    using std::vector<T, Allocator>::vector;
    template <class Other, class Its>
    host_vector(const std::vector<Other, Its>& other) : host_vector(other.begin(), other.end()) {}
    template <class Other>
    host_vector(const device_vector<Other>& other) {
        *this = other;
    }

    template <class Other>
    host_vector& operator=(const device_vector<Other>& other) {
        this->resize(other.size());
        return thrust::copy(other.begin(), other.end(), this->begin()), *this;
    }
};

}  // namespace thrust
