// The demo, told top to bottom: pictures become digits, and antennas' noise becomes a sky.
// With a command on the command line, main hands over to commands/ instead.
#include <filesystem>

#include "commands/commands.h"
#include "commands/simulation.h"
#include "commands/sky.h"
#include "commands/terminal.h"
#include "commands/timing.h"
#include "io/model.h"

namespace {

using namespace tensorf;
using detail::format;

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
    const auto pictures = detail::samplePictures();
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

/// The mean power that the array hears from each direction. A beam is the sum of the antennas,
/// each turned in phase so that a wave from its direction adds up.
std::vector<double> listen(const detail::Telescope& telescope, const Tensor<Ci8, 3>& x,
                           const std::vector<detail::Direction>& directions) {
    const auto [times, channels, inputs] = x.shape();
    const Index beams = std::ssize(directions);
    const Tensor<Cf32, 3> w(beams, channels, inputs), y(channels, beams, times);
    for (Index b = 0; b < beams; ++b)
        for (Index f = 0; f < channels; ++f)
            for (Index i = 0; i < inputs; ++i) w(b, f, i) = telescope.weight(directions[b], f, i);

    if (x.onDevice()) w.copyToDevice();
    beamform(w, x, y);
    y.copyToCpu();

    std::vector<double> power(beams);
    for (Index f = 0; f < channels; ++f)
        for (Index b = 0; b < beams; ++b)
            for (Index time = 0; time < times; ++time)
                power[b] += std::norm(y(f, b, time)) / double(channels * times);
    return power;
}

bool findSources(bool onGpu) {
    // Each antenna hears three faint sources, under louder noise of its own.
    const detail::Simulation sky = detail::simulateSky();
    const Tensor<Ci8, 3>& x = sky.samples;
    const auto [times, channels, inputs] = x.shape();
    const Tensor<Cf64, 3> c(channels, inputs, inputs);
    if (onGpu && x.copyToDevice()) c.copyToDevice();

    // Summed over time, the antennas' own noise cancels, and c(f, i, j) keeps what i and j share.
    // Its phase tells where that came from.
    correlate(x, c);
    c.copyToCpu();
    const detail::SkyImage image = detail::imageSky(c, sky.telescope);
    const std::vector<detail::Peak> found = detail::findPeaks(image);

    // The correlator sees the whole sky at once. The beamformer listens to chosen places.
    const std::vector<detail::Direction> sweep = sky.sweep();
    const std::vector<double> power = listen(sky.telescope, x, sweep);

    std::cout << format("\nThe sky over %d antennas, by the correlator.   ", int(inputs))
              << "A beam at (east, north), and its power.\n"
              << detail::drawSky(image, sweep, power) << "Sources planted at "
              << detail::listed(sky.sources) << '\n'
              << "      and found at " << detail::listed(found) << '\n';
    return sky.isFoundIn(found) && sky.isHeardIn(power);
}

int demo(const detail::Settings& settings) {
    // Starting a GPU takes longer than this whole demo, so it runs there only on request.
    const bool onGpu = settings.device == detail::Device::Cuda;
    const bool digitsRight = readDigits(settings, onGpu), skyRight = findSources(onGpu);
    return digitsRight && skyRight ? 0 : 1;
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
