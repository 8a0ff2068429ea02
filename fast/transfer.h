// A batch that lies in the CPU's memory, through a network on the GPU.
//
// The link to the GPU is slower than the network, so it must never stand idle. The batch goes in
// parts, on streams that take turns:
//
//     to the GPU    │    part 0    │  part 1  │  2  │ 3 │
//     forward                      │  0  │    │ 1 │ │2│ │3│
//     back                               │ 0 │    │1│ │2│ │3│
#pragma once

#include "fast/gpu.h"
#include "fast/halves.h"

namespace tensorf::inline linked {

namespace detail {

/// A stream, and the device memory for its part of a batch.
template <class T>
struct Lane {
    Tensor<T, 1> in, out;
    Workspace workspace;
    std::shared_ptr<CUstream_st> stream = gpu::entries().sharedStream();

    void forward(const Mlp& net, const Tensor<T, 2>& x, const Tensor<T, 2>& y,
                 const ForwardOptions& options) {
        const auto front = [&]<class Value>(Tensor<Value, 1>& memory, Index size) {
            if (memory.size() < size) {
                gpuMemory().wait(stream.get());
                memory = Tensor<Value, 1>({size}, Place::Device);
            }
            return memory.range(0, 0, size);
        };
        const Index rows = x.shape(0);
        const Tensor<T, 2> from = front(in, x.size()).reshape(rows, x.shape(1)),
                           to = front(out, y.size()).reshape(rows, y.shape(1));
        front(workspace.memory, net.workspaceSize(rows) + kForCublas);
        workspace.stream = stream.get();
        from.copyFrom(x, stream.get());
        net.forward(from, to, workspace, options);
        y.copyFrom(to, stream.get());
    }
};

/// Every part costs a pause on the link, but the last one's work hides behind no copy. So parts
/// start as large as a lane's memory allows, and shrink.
inline Index rowsInPart(const Mlp& net, Index rowsLeft, Index valueBytes) {
    constexpr Index kLeastBytes = 1 << 20, kMostLaneBytes = 256 << 20;
    const Index moved = (net.inputs() + net.outputs()) * valueBytes;
    const Index most = ceilDiv(kMostLaneBytes, moved + net.workspaceSize(1) * Index{sizeof(float)});
    return std::min({std::max(rowsLeft * 2 / 5, ceilDiv(kLeastBytes, moved)), most, rowsLeft});
}

}  // namespace detail

/// net.forward(x, y) on the GPU, for an x and a y that stay on the CPU; it returns when y is
/// complete. Copies overlap the kernels if both are Place::Pinned. Call net.copyToDevice() first.
template <detail::OneOf<float, F16> T>
void forwardViaDevice(const Mlp& net, const Tensor<T, 2>& x, Tensor<T, 2> y,
                      const ForwardOptions& options = {}) {
    using namespace detail;
    const Index batch = x.shape(0);
    if (x.shape(1) != net.inputs())
        fail("forwardViaDevice: x is ", text(x.shape()), ", but the network takes ", net.inputs(),
             " inputs");
    requireShape("forwardViaDevice", "y", y, {batch, net.outputs()});
    if (prepareOperands("forwardViaDevice", {{"x", x}}, {"y", y}, Output::Updated))
        fail("forwardViaDevice: x is on the GPU already; call net.forward(x, y)");

    auto& lanes = perThread<std::array<Lane<T>, 3>>(gpuMemory().currentDevice());
    const auto awaitAll = [&] {
        for (const Lane<T>& lane : lanes) gpuMemory().wait(lane.stream.get());
    };
    try {
        for (Index first = 0, end = 0, turn = 0; first < batch; first = end, ++turn) {
            // With checkFinite there is one part, so that its message counts rows as x does.
            end = options.checkFinite ? batch : first + rowsInPart(net, batch - first, sizeof(T));
            lanes[turn % lanes.size()].forward(net, x.range(0, first, end), y.range(0, first, end),
                                               options);
        }
    } catch (...) {
        awaitAll();  // earlier parts are still using x and y
        throw;
    }
    awaitAll();
}

}  // namespace tensorf::inline linked
