// tensorf bench: gathers the inputs, runs the cases of bench/, and prints a table.
#include <cstdlib>
#include <filesystem>

#include "bench/mlp.h"
#include "commands/bench_lessons.h"
#include "commands/commands.h"
#include "commands/output.h"
#include "commands/pixels.h"
#include "commands/results.h"
#include "commands/terminal.h"
#include "fast/blas.h"
#include "fast/threads.h"
#include "io/idx.h"
#include "io/model.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

namespace {

/// Real digits as the network's inputs; none if MNIST is not to be found.
Tensorf<2> realDigits(std::string path, const Model& model, const std::string& otherwise) {
    if (path.empty()) {
        if (!model.pixels || model.net.inputs() != 28 * 28) return {};  // not for digits
        const char* folder = std::getenv("TENSORF_DATA");
        const std::string name = "/mnist/t10k-images-idx3-ubyte.gz";
        path = folder != nullptr ? folder + name : shippedPath("data" + name);
        if (!std::filesystem::exists(path)) {
            complain("MNIST is missing, so " + otherwise + ": run `make mnist`, or give --images");
            return {};
        }
    }
    const Tensor<std::uint8_t, 2> images = loadIdxImages(path);
    if (images.shape(0) == 0 || images.shape(1) != model.net.inputs())
        fail(path, ": its images are ", text(images.shape()), ", but the model takes ",
             model.net.inputs(), " pixels");
    const auto [scale, offset] = chosenPixels(model);
    const Tensorf<2> inputs(kPoolRows, images.shape(1));
    for (Index row = 0; row < kPoolRows; ++row)
        for (Index i = 0; i < images.shape(1); ++i)
            inputs(row, i) = float(images(row % images.shape(0), i)) * scale + offset;
    return inputs;
}

/// The shipped network on MNIST's digits, or else on those of the sample pictures.
Digits digitsForLessons(const std::string& images, const Settings& settings) {
    const Model model = loadChosenModel(settings);
    const Tensorf<2> real = realDigits(images, model, "the sample pictures stand in");
    if (real.size() == 0) return sampleDigits(model);
    return {images.empty() ? "MNIST's digits" : "the digits of --images", model.net, real};
}

void printHeading() {
    std::cout << format("%-62s%16s %16s %7s %6s %16s  %s\n", "case", "ours us, spread",
                        "peer us, spread", "ratio", "limit", "error, peer's", "fastest peer");
}

void printComparison(const Comparison& result) {
    const auto time = [](const Timing& timing) {
        return format("%10.2f %3.0f %%", timing.microseconds, 100 * timing.spread);
    };
    const std::string share =
        result.shareOfLimit > 0 ? format("%3.0f %%", 100 * result.shareOfLimit) : "";
    std::string errors = result.error >= 0 ? format("%.1e", result.error) : "";
    if (result.peerError >= 0) errors += format(", %.1e", result.peerError);
    std::cout << format("%-62s%s %s %6.2fx %6s %16s  %s\n", result.name.c_str(),
                        time(result.ours).c_str(), time(result.peer()).c_str(), result.ratio(),
                        share.c_str(), errors.c_str(), result.peer().name.c_str())
              << std::flush;
}

void benchEngine(Bench& bench, const BenchRequest& request, const Settings& settings) {
    const auto wanted = [&](const char* name) {
        return request.workload.empty() || request.workload == name;
    };
    const bool mlp = wanted("mlp"), products = wanted("matmul"), sweeps = !request.sweep.empty();
    std::vector<Workload> networks;
    if (mlp) {
        const Model model = loadChosenModel(settings);
        const Tensorf<2> digits =
            sweeps ? Tensorf<2>()
                   : realDigits(request.images, model, "the cases with real digits are skipped");
        networks = mlpWorkloads(model.net, digits, settings.model.empty());
    }
    if (sweeps) {
        setThreadCount(1), setBlasThreads(1);  // here, because nvcc compiles without OpenMP
        const Sweep sweep = sweepMlp(bench, networks);
        return plotSweep(sweep, bench.machine.front().second, request.sweep);
    }
    if (settings.device != Device::Cuda) {
        const int threads = std::max(settings.threads, 1);
        prepareCpu(bench, threads);
        if (products) benchMatmulOnCpu(bench, threads);
        if (mlp) benchMlpOnCpu(bench, networks, threads);
        if (mlp && settings.model.empty()) benchPhoto(bench, settings.program);
        if (wanted("correlate")) benchCorrelateOnCpu(bench, threads);
        if (wanted("beamform")) benchBeamformOnCpu(bench, threads);
    }
    if (settings.device != Device::Cpu && hasGpu() && !gpu::emulated()) {
        if (products) benchMatmulOnGpu(bench);
        if (mlp) benchMlpOnGpu(bench, networks);
        if (wanted("correlate")) benchCorrelateOnGpu(bench);
        if (wanted("beamform")) benchBeamformOnGpu(bench);
    }
}

/// Empty if the options go together.
std::string whyWrong(const BenchRequest& request, const Settings& settings) {
    if (!request.sweep.empty() && request.workload != "mlp")
        return "--sweep needs the workload mlp";
    const bool pages = !request.pages.empty(), oneKernel = !settings.kernel.empty();
    if (request.workload != "lessons")
        return pages || oneKernel ? "--pages and --kernel need the workload lessons" : "";
    if (pages && oneKernel) return "--pages needs whole ladders, so it cannot have --kernel";
    return settings.model.empty() ? "" : "the lessons run the shipped model, so leave out --model";
}

}  // namespace

int bench(const BenchRequest& request, const Settings& settings) {
    if (const std::string wrong = whyWrong(request, settings); !wrong.empty())
        return complain("bench: " + wrong), kWrongCall;
    if (!request.sweep.empty() && (!hasGpu() || gpu::emulated() || settings.device == Device::Cpu))
        fail("bench: --sweep needs a real GPU");
    checkOutputs("", request.sweep, {request.images, settings.model});

    std::vector<Ladder> ladders;
    if (request.workload == "lessons") {
        ladders = chosenLadders(settings);
        if (ladders.empty()) return kWrongCall;
        if (gpu::emulated() && ladders.front().side == Side::Gpu)
            return countLessons(ladders, request.pages, settings), 0;
    }
    if (settings.device == Device::Cuda && gpu::emulated())
        fail("bench: an emulated GPU has no speed to measure; use --device cpu");

    std::vector<Comparison> results;
    Bench bench{.seconds = request.seconds, .machine = {}, .report = [&](const Comparison& result) {
                    if (!settings.json && results.empty()) printHeading();
                    if (!settings.json) printComparison(result);
                    results.push_back(result);
                }};
    if (ladders.empty())
        benchEngine(bench, request, settings);
    else
        timeLessons(bench, ladders, request.pages,
                    [&] { return digitsForLessons(request.images, settings); });

    if (settings.json) {
        std::cout << toJson(bench.machine, results);
    } else {
        std::cout << '\n';
        for (const auto& [name, value] : bench.machine) std::cout << name << ": " << value << '\n';
    }
    return 0;
}

}  // namespace tensorf::inline linked::detail
