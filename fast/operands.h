// The rules that every operation's operands follow, checked before anything is written.
#pragma once

#include <initializer_list>

#include "tensor.h"

namespace tensorf::inline linked::detail {

/// What an operation does with the values that its output held before.
enum class Output {
    Overwritten,  // replaces all of them, so the output may follow the inputs to their side
    InPlace,      // the same, and the output may be the very view that is the input
    Updated,      // reads some, or leaves some alone
};

inline Output outputUse(double beta) { return beta == 0 ? Output::Overwritten : Output::Updated; }

struct Operand {
    const char* name;
    Strided tensor;

    template <class T, int N>
    Operand(const char* called, const Tensor<T, N>& value) : name(called), tensor(strided(value)) {}
    Operand(const char* called, const Strided& value) : name(called), tensor(value) {}
};

template <class T, int N>
void requireShape(const char* operation, const char* name, const Tensor<T, N>& tensor,
                  const typename Tensor<T, N>::Shape& expected) {
    if (tensor.shape() != expected)
        fail(operation, ": ", name, " is ", text(tensor.shape()), ", but must be ", text(expected),
             " to fit the other operands");
}

/// Checks that the inputs are on one side and that the output can be written without harming
/// them, then brings the output to that side if it may move. Returns whether that is the GPU.
bool prepareOperands(const char* operation, std::initializer_list<Operand> inputs,
                     const Operand& output, Output use);

/// Throws if the operand is known to be on another GPU than the calling thread's current one.
void requireCurrentGpu(const char* operation, const Operand& operand);

void requireWritable(const char* operation, const Operand& output);

/// Whether two views have a byte in common. Column ranges of one matrix interleave, yet do not.
bool overlap(const Strided& a, const Strided& b);

inline Index elementCount(Sizes shape) {
    Index count = 1;
    for (const Index length : shape) count *= length;
    return count;
}

}  // namespace tensorf::inline linked::detail
