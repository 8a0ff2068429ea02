// The functions of commands/batch_runner.h.
#include "commands/batch_runner.h"

#include "bench/timing.h"

namespace tensorf::inline linked::detail {

namespace {

Index batchRows(const Mlp& net, Index mostRows) {
    constexpr Index kMostFloats = 8 << 20;  // 32 MB
    const Index perRow = net.inputs() + net.workspaceSize(1) + net.outputs();
    return std::clamp<Index>(kMostFloats / perRow, 1, mostRows);
}

}  // namespace

BatchRunner::BatchRunner(Mlp& net, const Settings& settings, Index mostRows)
    : net_(net),
      settings_(settings),
      inputs_(batchRows(net, mostRows), net.inputs()),
      outputs_(inputs_.shape(0), net.outputs()) {}

Tensorf<2> BatchRunner::run(Index begin, Index end, double share) {
    const Tensorf<2> x = inputs_.range(0, begin, end), y = outputs_.range(0, 0, end - begin);
    try {
        if (rowsDone_ == 0) chooseDevice(x, share);
        seconds_ += secondsOf([&] { forward(x); });
    } catch (const Error& error) {
        if (rowsDone_ == 0) throw;
        fail("in the batch that starts at row ", rowsDone_, ": ", error.what());
    }
    if (const auto index = findNonFinite(y))
        fail(chosenModelPath(settings_), ": the network's outputs overflow for row ",
             rowsDone_ + (*index)[0], ", counted from 0; --check-finite names the layer");
    rowsDone_ += end - begin;
    return y;
}

void BatchRunner::chooseDevice(const Tensorf<2>& x, double share) {
    const Index rows = share > 0 ? Index(double(x.shape(0)) / share) : 0;
    onGpu_ = chooseGpu(settings_, net_, x, rows) && net_.copyToDevice();
    if (!onGpu_) return;
    deviceInputs_ = Tensorf<2>(inputs_.shape(), Place::Device);
    deviceOutputs_ = Tensorf<2>(outputs_.shape(), Place::Device);
    if (!gpu::emulated()) forward(x);  // the first pass loads kernels: start-up, and not speed
}

void BatchRunner::forward(const Tensorf<2>& x) {
    const Index rows = x.shape(0);
    const Tensorf<2> y = outputs_.range(0, 0, rows);
    if (!onGpu_) return net_.forward(x, y, settings_.forward);
    const Tensorf<2> in = deviceInputs_.range(0, 0, rows), out = deviceOutputs_.range(0, 0, rows);
    in.copyFrom(x);
    net_.forward(in, out, settings_.forward);
    y.copyFrom(out);
}

}  // namespace tensorf::inline linked::detail
