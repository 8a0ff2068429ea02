// The test rig: it lays a kernel's operands out so that mistakes show, runs it, and looks.
//
//     an input     │ guard │ its values │ guard │     all of it must stay as it is
//     an output    │ guard │ poison     │ guard │     the poison must become the answer
//
// Guards and poison are NaNs, so reading one spoils a result even if it is multiplied by zero.
// checker.cpp uses it.
#pragma once

#include <cstring>

#include "commands/check/checker.h"
#include "models/mlp.h"
// The engine comes first.
#include "commands/check/reference.h"

namespace tensorf::inline linked::detail::checking {

/// As an expected value: the kernel must not write this element.
constexpr double kLeftAlone = NAN;

/// An operand, with its type forgotten.
struct Specimen {
    std::string name;
    std::vector<Index> shape;
    Index elementBytes;
    double (*read)(const char* element) = nullptr;  // only the output has one

    std::string before{};      // the bytes that the kernel is given, guards included
    Tensor<char, 1> memory{};  // the same, on the kernel's side

    Index size() const;
};

class Rig {
public:
    Rig(Verdict& verdict, unsigned seed);

    Random random;
    Precision precision() const { return verdict_.kernel.traits.precision; }
    Place place() const { return verdict_.kernel.side == Side::Gpu ? Place::Device : Place::Cpu; }

    /// If so, large cases would take minutes.
    bool emulated() const { return verdict_.emulated; }

    // These put a contiguous operand on the kernel's side. A case has one output.

    template <class T, int N>
    View<T, N> input(const std::string& name, const Tensor<T, N>& values) {
        return add(name, values, values.data(), nullptr);
    }

    /// It starts as poison, unless the kernel is to add to the values that `old` has.
    template <class T, int N>
    View<T, N> output(const std::string& name, const Tensor<T, N>& old, bool addsToOld = false) {
        return add(name, old, addsToOld ? old.data() : nullptr, [](const char* element) {
            T value;
            std::memcpy(&value, element, sizeof value);
            return double(value);
        });
    }

    /// Runs one case, enters it in the verdict, and lets its operands go. `expected` has the
    /// output's elements in order, in the rows and columns that the map of errors shall have.
    bool passes(const std::string& name, const Expected& expected,
                const std::function<void()>& work);

private:
    template <class T, int N>
    View<T, N> add(const std::string& name, const Tensor<T, N>& like, const void* values,
                   double (*read)(const char*)) {
        const std::vector<Index> shape(like.shape().begin(), like.shape().end());
        void* data = layOut({name, shape, sizeof(T), read}, values);
        return {static_cast<T*>(data), like.shape(), like.strides()};
    }

    void* layOut(Specimen operand, const void* values);
    void run(const std::function<void()>& work);
    void examine(const Specimen& operand, const Expected& expected);
    void checkUntouched(const Specimen& operand, const std::string& after, Index begin, Index end,
                        const char* kind);
    void checkOutput(const Specimen& operand, const std::string& after, const Expected& expected);
    void report(const std::string& kind, const std::string& message);

    Verdict& verdict_;
    Index guardBytes_;
    std::vector<Specimen> operands_;
};

}  // namespace tensorf::inline linked::detail::checking
