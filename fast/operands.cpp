// The checks of fast/operands.h.
#include "fast/operands.h"

#include <cstdlib>
#include <functional>
#include <map>

namespace tensorf::inline linked::detail {

namespace {

/// The addresses of a view's first and last byte.
std::pair<Index, Index> extent(const Strided& tensor) {
    Index low = static_cast<Index>(reinterpret_cast<std::uintptr_t>(tensor.data));
    Index high = low + tensor.elementBytes - 1;
    for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
        const Index reach = (tensor.shape[axis] - 1) * tensor.strides[axis] * tensor.elementBytes;
        (reach < 0 ? low : high) += reach;
    }
    return {low, high};
}

/// For each step size in bytes, largest first, how often it may be taken.
using Steps = std::map<Index, Index, std::greater<>>;

/// Whether the steps from `next` on, which add up to `reach` at most, can add up to `distance`.
/// Ordinary views leave one or two choices for each step. The budget ends the search for
/// contrived ones, with the safe answer.
bool canWalk(Index distance, Steps::const_iterator next, Index reach, Index& budget) {
    if (distance == 0 || --budget < 0) return true;
    const auto [step, most] = *next;
    const Index rest = reach - step * most;
    for (Index taken = std::min(most, distance / step); taken >= 0; --taken) {
        const Index left = distance - taken * step;
        if (left > rest) break;
        if (canWalk(left, std::next(next), rest, budget)) return true;
    }
    return false;
}

bool sameView(const Strided& a, const Strided& b) {
    return a.data == b.data && std::equal(a.strides.begin(), a.strides.end(), b.strides.begin());
}

const char* sideOf(const Operand& operand) {
    return operand.tensor.storage->onDevice ? "GPU" : "CPU";
}

std::string describe(const Operand& operand) {
    return std::string(operand.name) + " " + text(operand.tensor.shape);
}

[[noreturn]] void failOnSides(const char* operation, const Operand& first, const Operand& other) {
    const char* call = first.tensor.storage->onDevice ? "copyToDevice" : "copyToCpu";
    const std::string advice = other.tensor.storage->wrapped
                                   ? "wrapped memory cannot move, so go through copyFrom"
                                   : std::string("call ") + other.name + "." + call + "() first";
    fail(operation, ": ", describe(first), " is on the ", sideOf(first), ", but ", describe(other),
         " is on the ", sideOf(other), "; ", advice);
}

}  // namespace

bool overlap(const Strided& a, const Strided& b) {
    if (elementCount(a.shape) == 0 || elementCount(b.shape) == 0) return false;
    const auto [lowA, highA] = extent(a);
    const auto [lowB, highB] = extent(b);
    if (highA < lowB || highB < lowA) return false;

    // They share a byte if a walk up from a's first byte can meet a walk down from b's last.
    Steps steps;
    for (const Strided* tensor : {&a, &b}) {
        steps[1] += tensor->elementBytes - 1;
        for (std::size_t axis = 0; axis < tensor->shape.size(); ++axis)
            steps[std::abs(tensor->strides[axis]) * tensor->elementBytes] +=
                tensor->shape[axis] - 1;
    }
    steps.erase(0);
    Index budget = 1'000'000;
    return canWalk(highB - lowA, steps.begin(), (highA - lowA) + (highB - lowB), budget);
}

void requireWritable(const char* operation, const Operand& output) {
    const Strided& tensor = output.tensor;
    if (tensor.storage->readOnly)
        fail(operation, ": ", describe(output), " wraps const memory, so it cannot be written");
    for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis)
        if (tensor.strides[axis] == 0 && tensor.shape[axis] > 1)
            fail(operation, ": ", describe(output), " has the strides ", text(tensor.strides),
                 ", so several of its elements share one address");
}

bool prepareOperands(const char* operation, std::initializer_list<Operand> inputs,
                     const Operand& output, Output use) {
    const Operand& first = *inputs.begin();
    const bool onDevice = first.tensor.storage->onDevice;
    Storage& storage = *output.tensor.storage;
    requireWritable(operation, output);
    for (const Operand& input : inputs) {
        if (input.tensor.storage->onDevice != onDevice) failOnSides(operation, first, input);
        if (use == Output::InPlace && sameView(input.tensor, output.tensor)) continue;
        if (overlap(input.tensor, output.tensor))
            fail(operation, ": the output ", describe(output), " overlaps the input ",
                 describe(input), "; give it memory of its own");
    }
    if (storage.onDevice != onDevice) {
        const Index bytes = elementCount(output.tensor.shape) * output.tensor.elementBytes;
        if (use == Output::Updated || storage.wrapped || bytes != storage.bytes)
            failOnSides(operation, first, output);
        storage.moveTo(onDevice, false);
    }
    return onDevice;
}

}  // namespace tensorf::inline linked::detail
