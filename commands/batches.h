// What run, eval and classify share: pixels on their way into a model, batches on the device that
// the settings choose, and outputs as classes.
#pragma once

#include "commands/settings.h"
#include "io/model.h"

namespace tensorf::inline linked::detail {

void scalePixels(std::span<float> row, PixelScaling scaling);

/// The scaling is never guessed: throws if neither the file nor --pixels gave one.
PixelScaling chosenPixels(const Model& model);

/// The number that stands for each output: its label, if all of those are integers, else its index.
std::vector<Index> classNumbers(const Model& model);

class BatchRunner {
public:
    /// A batch has up to `mostRows` rows, and fewer if the network is very wide.
    BatchRunner(Mlp& net, const Settings& settings, Index mostRows = 4096);

    /// Where the caller puts a batch: (rows, inputs), on the CPU.
    const Tensorf<2>& inputs() const { return inputs_; }

    /// The outputs for these rows of inputs(), on the CPU, until the next call. Throws if one is
    /// not finite. The first call picks the device, by the share of the whole job that it is: 0 if
    /// that is not known.
    Tensorf<2> run(Index begin, Index end, double share);

    /// Names a kernel that was asked for on standard error, where the results have no room for it.
    void mentionKernel() const;

    bool onGpu() const { return onGpu_; }
    double seconds() const { return seconds_; }  // in the network and the copies, without start-up

private:
    void chooseDevice(const Tensorf<2>& x, double share);
    double forward(const Tensorf<2>& x);  // returns the seconds
    bool inHalves() const { return onGpu_ && settings_.forward.precision == Precision::F16; }
    bool onKernel() const { return !settings_.kernel.empty(); }
    std::string adviceOnOverflow() const;

    Mlp& net_;
    const Settings& settings_;
    Tensorf<2> inputs_, outputs_;
    Tensor<F16, 2> halfInputs_, halfOutputs_;
    bool onGpu_ = false;
    Index rowsDone_ = 0;
    double seconds_ = 0;
};

}  // namespace tensorf::inline linked::detail
