// The functions of commands/batches.h.
#include "commands/batches.h"

#include <charconv>

#include "commands/output.h"
#include "fast/debug.h"
#include "fast/transfer.h"

namespace tensorf::inline linked::detail {

void scalePixels(std::span<float> row, PixelScaling scaling) {
    for (float& value : row) value = value * scaling.scale + scaling.offset;
}

PixelScaling chosenPixels(const Model& model) {
    if (!model.pixels)
        fail(model.path, ": the model does not say how its pixels are scaled; give --pixels ",
             "SCALE[,OFFSET], such as --pixels 1/255 if it was trained on values from 0 to 1, or ",
             "--pixels 1 to use the values as they are");
    return *model.pixels;
}

std::vector<Index> classNumbers(const Model& model) {
    std::vector<Index> numbers;
    for (const std::string& label : model.labels) {
        double value = 0;
        const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), value);
        if (error != std::errc() || end != label.data() + label.size()) break;
        if (std::abs(value) < 0x1p53 && value == std::trunc(value)) numbers.push_back(Index(value));
    }
    if (std::ssize(numbers) == model.net.outputs()) return numbers;
    numbers.resize(model.net.outputs());
    for (Index i = 0; i < std::ssize(numbers); ++i) numbers[i] = i;
    return numbers;
}

namespace {

constexpr const char* kHalvesEnd = "f16 ends at 65,504, so use --precision tf32 or f32";

Index batchRows(const Mlp& net, Index mostRows) {
    constexpr Index kMostFloats = 8 << 20;  // 32 MB
    const Index perRow = net.inputs() + net.workspaceSize(1) + net.outputs();
    return std::clamp<Index>(kMostFloats / perRow, 1, mostRows);
}

/// Whether a job of `rows` inputs like those in `sample` should run on the GPU.
bool chooseGpu(const Settings& settings, const Mlp& net, const Tensorf<2>& sample, Index rows) {
    if (settings.device != Device::Auto) return settings.device == Device::Cuda;
    constexpr double kBytesPerSecond = 6e9;  // from ordinary memory over PCI Express
    constexpr Index kTrialRows = 1024;
    if (rows <= kTrialRows) return false;  // the trial would be the whole job
    if (gpu::emulated()) return false;

    const Tensorf<2> x = sample.range(0, 0, std::min(kTrialRows, sample.shape(0)));
    const Tensorf<2> y(x.shape(0), net.outputs());
    const double onCpu =
        secondsOf([&] { net.forward(x, y, settings.forward); }) * double(rows) / double(x.shape(0));
    const double bytes = double(rows) * double(net.inputs() + net.outputs()) * sizeof(float);
    const double onGpu = kGpuStartSeconds + bytes / kBytesPerSecond + onCpu / kGpuOverCpu;
    return onGpu < onCpu && hasGpu();  // in this order: even asking starts CUDA
}

}  // namespace

BatchRunner::BatchRunner(Mlp& net, const Settings& settings, Index mostRows)
    : net_(net),
      settings_(settings),
      inputs_(batchRows(net, mostRows), net.inputs()),
      outputs_(inputs_.shape(0), net.outputs()) {
    const KernelEntry* kernel = kernelNamed(settings.kernel);
    if (kernel == nullptr) return;
    const std::vector<Layer> layers = net.layers();
    if (std::ranges::count(layers, LayerType::Linear, &Layer::type) == 0)
        fail("--kernel ", kernel->name, ": the model has no linear layer for it to run");
    useKernel(*kernel);  // only now, so that the model's own check has tried the model alone
    net = naming(kernel->name, [&] { return Mlp(layers); });
}

void BatchRunner::mentionKernel() const {
    if (onKernel()) complain("the kernel is " + settings_.kernel);
}

Tensorf<2> BatchRunner::run(Index begin, Index end, double share) {
    const Tensorf<2> x = inputs_.range(0, begin, end), y = outputs_.range(0, 0, end - begin);
    try {
        if (rowsDone_ == 0) chooseDevice(x, share);
        seconds_ += forward(x);
    } catch (const Error& error) {
        if (onKernel()) fail(settings_.kernel, ": ", error.what());
        if (rowsDone_ == 0) throw;
        fail("in the batch that starts at row ", rowsDone_, ": ", error.what());
    }
    if (const auto index = findNonFinite(y))
        fail(chosenModelPath(settings_), ": the network's outputs overflow for row ",
             rowsDone_ + (*index)[0], ", counted from 0; ", adviceOnOverflow());
    rowsDone_ += end - begin;
    return y;
}

std::string BatchRunner::adviceOnOverflow() const {
    if (!onKernel()) return inHalves() ? kHalvesEnd : "--check-finite names the layer";
    if (inHalves()) return settings_.kernel + " multiplies in f16, which ends at 65,504";
    return "--check-finite names the layer, and `tensorf check " + settings_.kernel +
           "` tries the kernel";
}

void BatchRunner::chooseDevice(const Tensorf<2>& x, double share) {
    const Index rows = share > 0 ? Index(double(x.shape(0)) / share) : 0;
    onGpu_ = chooseGpu(settings_, net_, x, rows) && net_.copyToDevice();
    if (!onGpu_) return;
    if (inHalves() && !onKernel()) {
        halfInputs_ = Tensor<F16, 2>(inputs_.shape(), Place::Pinned);
        halfOutputs_ = Tensor<F16, 2>(outputs_.shape(), Place::Pinned);
    }
    if (!gpu::emulated()) forward(x);  // the first pass loads kernels: start-up, and not speed
}

double BatchRunner::forward(const Tensorf<2>& x) {
    const Index rows = x.shape(0);
    const Tensorf<2> y = outputs_.range(0, 0, rows);
    if (!onGpu_) return secondsOf([&] { net_.forward(x, y, settings_.forward); });
    if (!inHalves() || onKernel())
        return secondsOf([&] { forwardViaDevice(net_, x, y, settings_.forward); });

    const Tensor<F16, 2> in = halfInputs_.range(0, 0, rows), out = halfOutputs_.range(0, 0, rows);
    convertRows(view(in), view(x));
    if (const auto index = findNonFinite(in))
        fail("the input ", x((*index)[0], (*index)[1]), " in row ", rowsDone_ + (*index)[0],
             ", counted from 0, overflows; ", kHalvesEnd);
    const double seconds = secondsOf([&] { forwardViaDevice(net_, in, out, settings_.forward); });
    convertRows(view(y), view(out));
    return seconds;
}

}  // namespace tensorf::inline linked::detail
