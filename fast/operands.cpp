// The checks of fast/operands.h.
#include "fast/operands.h"

#include <cstdlib>

#include "fast/gpu.h"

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

/// The distances in bytes between a view's elements, largest first, and how often each is taken.
class Steps {
public:
    struct Step {
        Index size, most;
    };

    void add(const Strided& tensor) {
        add({1, tensor.elementBytes - 1});
        for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis)
            add({std::abs(tensor.strides[axis]) * tensor.elementBytes, tensor.shape[axis] - 1});
    }

    /// Whether the steps from `next` on, which add up to `reach` at most, can add up to
    /// `distance`. Ordinary views leave one or two choices for each step. The budget ends the
    /// search for contrived ones, with the safe answer.
    bool canWalk(Index distance, Index reach, int next = 0) {
        if (distance == 0 || --budget_ < 0) return true;
        const auto [size, most] = steps_[next];
        const Index rest = reach - size * most;
        for (Index taken = std::min(most, distance / size); taken >= 0; --taken) {
            const Index left = distance - taken * size;
            if (left > rest) break;
            if (canWalk(left, rest, next + 1)) return true;
        }
        return false;
    }

    /// Whether each step is longer than all the smaller ones together, as in any view of a
    /// tensor of ours. Then no two elements meet.
    bool nest() const {
        Index reach = 0;
        for (int i = count_; i-- > 0; reach += steps_[i].size * steps_[i].most)
            if (steps_[i].size <= reach) return false;
        return distinct_;
    }

private:
    void add(Step step) {
        if (step.most <= 0) return;
        Step* const end = steps_ + count_;
        Step* const place =
            std::find_if(steps_, end, [&](Step other) { return other.size <= step.size; });
        if (step.size == 0 || (place != end && place->size == step.size)) {
            distinct_ = false;
            if (step.size != 0) place->most += step.most;
            return;
        }
        std::copy_backward(place, end, end + 1);
        *place = step;
        ++count_;
    }

    Step steps_[128];  // for two views: 64 axes longer than 1 would overflow a view's size
    int count_ = 0, budget_ = 1'000'000;
    bool distinct_ = true;
};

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
    if (a.storage != b.storage && !a.storage->wrapped && !b.storage->wrapped) return false;
    if (elementCount(a.shape) == 0 || elementCount(b.shape) == 0) return false;
    const auto [lowA, highA] = extent(a);
    const auto [lowB, highB] = extent(b);
    if (highA < lowB || highB < lowA) return false;

    // They share a byte if a walk up from a's first byte can meet a walk down from b's last.
    Steps steps;
    steps.add(a);
    steps.add(b);
    return steps.canWalk(highB - lowA, (highA - lowA) + (highB - lowB));
}

void requireCurrentGpu(const char* operation, const Operand& operand) {
    const Storage& storage = *operand.tensor.storage;
    if (storage.onDevice && storage.gpuNumber >= 0 && storage.gpuNumber != gpu::currentDevice())
        fail(operation, ": ", describe(operand), " is on GPU ", storage.gpuNumber,
             ", but the current one is ", gpu::currentDevice(),
             "; call cudaSetDevice, or go through copyFrom");
}

void requireWritable(const char* operation, const Operand& output) {
    const Strided& tensor = output.tensor;
    if (tensor.storage->readOnly)
        fail(operation, ": ", describe(output), " wraps const memory, so it cannot be written");
    if (!tensor.storage->wrapped || elementCount(tensor.shape) == 0) return;
    Steps steps;
    steps.add(tensor);
    if (!steps.nest())
        fail(operation, ": ", describe(output), " has the strides ", text(tensor.strides),
             ", so several of its elements may share one address");
}

bool prepareOperands(const char* operation, std::initializer_list<Operand> inputs,
                     const Operand& output, Output use) {
    const Operand& first = *inputs.begin();
    const bool onDevice = first.tensor.storage->onDevice;
    Storage& storage = *output.tensor.storage;
    requireWritable(operation, output);
    for (const Operand& input : inputs) {
        if (input.tensor.storage->onDevice != onDevice) failOnSides(operation, first, input);
        if (onDevice) requireCurrentGpu(operation, input);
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
    if (onDevice) requireCurrentGpu(operation, output);
    return onDevice;
}

}  // namespace tensorf::inline linked::detail
