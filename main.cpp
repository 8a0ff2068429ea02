// The demo, told top to bottom: pictures become digits, and two antennas' noise becomes a delay.
// With a command on the command line, main hands over to commands/ instead.
#include <filesystem>
#include <numbers>
#include <random>

#include "bench/timing.h"
#include "commands/commands.h"
#include "commands/terminal.h"
#include "io/model.h"

namespace {

using namespace tensorf;
using detail::format;

/// The sample pictures, in order. Each name starts with the digit that the picture shows.
std::vector<std::filesystem::path> samplePictures() {
    const std::string folder = detail::shippedPath("models/samples");
    std::vector<std::filesystem::path> paths;
    std::error_code error;
    for (const auto& file : std::filesystem::directory_iterator(folder, error))
        if (file.path().extension() == ".png" || file.path().extension() == ".jpg")
            paths.push_back(file.path());
    if (paths.empty()) detail::fail(folder, ": the demo's sample pictures are missing");
    std::sort(paths.begin(), paths.end());
    return paths;
}

/// Runs the network into y, and returns the microseconds that one pass takes.
double timeForward(const Mlp& net, const Tensorf<2>& x, const Tensorf<2>& y, Kernel kernel) {
    const auto pass = [&] {
        net.forward(x, y, {.kernel = kernel});
        y.copyToCpu();  // on a GPU, this is also what waits for the result
    };
    return detail::race({detail::onWallClock("", pass)}, 0.05).front().microseconds;
}

bool readDigits(const detail::Settings& settings, bool onGpu) {
    detail::Model model = detail::loadChosenModel(settings);
    Mlp& net = model.net;

    // One row of 784 pixels for each picture.
    const auto pictures = samplePictures();
    const Index batch = std::ssize(pictures);
    const Tensorf<2> x(batch, net.inputs());
    for (Index row = 0; row < batch; ++row) x.slice(row).copyFrom(readDigit(pictures[row], model));

    // An operation runs where its inputs are, so this line is all that the GPU needs.
    if (onGpu && x.copyToDevice()) net.copyToDevice();

    // Layer by layer is the code in models/mlp.h and ops.h, and the answers below come from it.
    const Tensorf<2> scores(batch, net.outputs()), fusedScores(batch, net.outputs());
    const double layersTime = timeForward(net, x, scores, Kernel::Layers);
    const double fusedTime = timeForward(net, x, fusedScores, Kernel::Fused);
    x.copyToCpu();

    const Tensorf<2> probabilities(scores.shape());
    const Tensor<Index, 1> labels(batch);
    softmax(scores, probabilities);
    argmax(scores, labels);

    const Index shown = std::min<Index>(3, batch - 1);
    std::cout << "What the network sees in " << pictures[shown].filename().string() << ":\n"
              << detail::drawDigit(x.slice(shown), probabilities.slice(shown));
    bool allRight = true;
    for (Index row = 0; row < batch; ++row) {
        const std::string name = pictures[row].filename();
        const bool right = name[0] == '0' + labels[row];
        std::cout << format("  %-28s %d %-5s", name.c_str(), int(labels[row]),
                            right ? "ok" : "WRONG")
                  << (row % 2 == 1 || row + 1 == batch ? "\n" : "");
        allRight = allRight && right;
    }

    float difference = 0;
    for (Index row = 0; row < batch; ++row)
        for (Index i = 0; i < net.outputs(); ++i) {
            const float gap = std::abs(scores(row, i) - fusedScores(row, i));
            if (gap > difference || std::isnan(gap)) difference = gap;
        }
    if (onGpu && detail::gpu::emulated())
        std::cout << format("\n%d pictures on the emulated GPU.\n", int(batch));
    else
        std::cout
            << format("\n%d pictures on the %s: %.1f us layer by layer, %.1f us fused (%.1fx).\n",
                      int(batch), onGpu ? "GPU" : "CPU", layersTime, fusedTime,
                      layersTime / fusedTime)
            << format("The two differ by at most %.1e in any output.\n", difference);
    return allRight;
}

/// Two antennas hear one source, the second `delay` samples later, and each adds noise of its own
/// that is twice as strong. A delay turns the phase of channel f by -2π·f·delay / channels.
Tensor<Ci8, 3> simulateAntennas(Index times, Index channels, Index delay) {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    const auto noise = [&](float size) { return size * Cf32{normal(random), normal(random)}; };
    const auto toByte = [](float value) {
        return std::int8_t(std::lround(std::clamp(value, -128.f, 127.f)));
    };

    const Tensor<Ci8, 3> x(times, channels, 2);
    for (Index time = 0; time < times; ++time)
        for (Index f = 0; f < channels; ++f) {
            const float turn = -2 * std::numbers::pi_v<float> * float(f * delay) / float(channels);
            const Cf32 source = noise(10);
            const Cf32 first = source + noise(20),
                       second = source * std::polar(1.f, turn) + noise(20);
            x(time, f, 0) = {toByte(first.real()), toByte(first.imag())};
            x(time, f, 1) = {toByte(second.real()), toByte(second.imag())};
        }
    return x;
}

bool findDelay(bool onGpu) {
    constexpr Index kTimes = 256, kChannels = 64, kDelay = 11;
    const Tensor<Ci8, 3> x = simulateAntennas(kTimes, kChannels, kDelay);
    const Tensor<Cf32, 3> c(kChannels, 2, 2);
    if (onGpu && x.copyToDevice()) c.copyToDevice();

    // Summed over time, the antennas' own noise cancels, and c(f, 1, 0) keeps the source's phase.
    correlate(x, c);
    c.copyToCpu();

    // The right delay is the one that turns all the channels back into line.
    Index found = 0;
    float strongest = 0;
    for (Index delay = 0; delay < kChannels; ++delay) {
        Cf32 sum = 0;
        for (Index f = 0; f < kChannels; ++f)
            sum += c(f, 1, 0) *
                   std::polar(1.f, -2 * std::numbers::pi_v<float> * float(f * delay) / kChannels);
        if (std::abs(sum) > strongest) strongest = std::abs(sum), found = delay;
    }
    std::cout << "Two antennas hear a faint source " << kDelay
              << " samples apart. The correlator finds " << found << ".\n";
    return found == kDelay;
}

int demo(const detail::Settings& settings) {
    // Starting a GPU takes longer than this whole demo, so it runs there only on request.
    const bool onGpu = settings.device == detail::Device::Cuda;
    const bool digitsRight = readDigits(settings, onGpu), delayRight = findDelay(onGpu);
    return digitsRight && delayRight ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
    const int status = detail::runCommandLine(argc, argv, demo);
    if (!std::cout.flush()) detail::fail("cannot write the results to standard output");
    return status;
} catch (const std::exception& error) {
    detail::complain(error.what());
    return 1;
}
