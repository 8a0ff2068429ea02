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

struct Operand {
    const char* name;
    Strided tensor;
};

/// Checks that the inputs are on one side and that the output can be written without harming
/// them, then brings the output to that side if it may move. Returns whether that is the GPU.
bool prepareOperands(const char* operation, std::initializer_list<Operand> inputs,
                     const Operand& output, Output use);

void requireWritable(const char* operation, const Operand& output);

/// Whether two views have a byte in common. Column ranges of one matrix interleave, yet do not.
bool overlap(const Strided& a, const Strided& b);

inline Index elementCount(Sizes shape) {
    Index count = 1;
    for (const Index length : shape) count *= length;
    return count;
}

}  // namespace tensorf::inline linked::detail
