// tensorf bench: gathers the inputs, runs the races of peers/, and prints a table.
#include "commands/bench/bench.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <random>
#include <thread>

#include "commands/batches.h"
#include "commands/bench/ladder.h"
#include "commands/chart.h"
#include "commands/commands.h"
#include "fast/blas.h"
#include "io/idx.h"

namespace tensorf::inline linked::detail {

// ---- The race ----

std::vector<Timing> race(const std::vector<Contestant>& contestants, double seconds) {
    // Many short turns, so that a slow spell of the machine falls on every contestant alike.
    constexpr int kLeastTurns = 21;
    constexpr double kTurnSeconds = 0.01;
    int turns = seconds == 0 ? 1 : std::max(kLeastTurns, int(seconds / kTurnSeconds));
    const double turnSeconds = seconds / turns;

    double longest = turnSeconds;
    std::vector<Index> calls;  // that fill a turn; finding them out is also the warm-up
    for (const Contestant& contestant : contestants) {
        Index count = 1;
        double taken = contestant.time(count);
        while (taken < turnSeconds / 2) taken = contestant.time(count *= 2);
        longest = std::max(longest, taken / double(count));
        calls.push_back(Index(std::max(1.0, std::round(double(count) * turnSeconds / taken))));
    }

    if (seconds > 0) turns = std::max(kLeastTurns, int(seconds / longest));

    std::vector<std::vector<double>> samples(contestants.size());
    for (int turn = 0; turn < turns; ++turn)
        for (std::size_t i = 0; i < contestants.size(); ++i)
            samples[i].push_back(1e6 * contestants[i].time(calls[i]) / double(calls[i]));

    std::vector<Timing> timings;
    for (std::size_t i = 0; i < contestants.size(); ++i) {
        std::vector<double>& times = samples[i];
        std::sort(times.begin(), times.end());
        const double median = times[turns / 2];
        timings.push_back(
            {contestants[i].name, median, (times[turns * 3 / 4] - times[turns / 4]) / median});
    }
    return timings;
}

std::vector<Timing> raceTheQuick(const std::vector<Contestant>& all, double seconds) {
    constexpr double kSlowSeconds = 0.2;
    std::vector<Timing> timings(all.size());
    std::vector<Contestant> quick;
    std::vector<std::size_t> places;
    for (std::size_t i = 0; i < all.size(); ++i) {
        const double first = all[i].time(1);
        if (first < kSlowSeconds) {
            quick.push_back(all[i]), places.push_back(i);
            continue;
        }
        std::array times{first, all[i].time(1), all[i].time(1)};
        std::ranges::sort(times);
        timings[i] = {all[i].name, 1e6 * times[1], (times[2] - times[0]) / times[1]};
    }
    const std::vector<Timing> raced = race(quick, seconds);
    for (std::size_t i = 0; i < raced.size(); ++i) timings[places[i]] = raced[i];
    return timings;
}

Contestant afterPause(const Contestant& contestant) {
    return {contestant.name, [contestant](Index calls) {
                std::this_thread::sleep_for(std::chrono::milliseconds(150));
                contestant.time(1);
                return contestant.time(calls);
            }};
}

// ---- The networks and their inputs ----

bool Workload::hasOnlyRelu() const {
    return std::ranges::all_of(net.layers(), [](const Layer& layer) {
        return layer.type == LayerType::Linear &&
               (layer.activation == Activation::Relu || layer.activation == Activation::None);
    });
}

double Workload::operationsPerRow() const {
    double operations = 0;
    for (const Layer& layer : net.layers()) operations += 2 * double(layer.weight.size());
    return operations;
}

void Workload::check(const std::string& contestant, const Tensorf<2>& y, float tolerance) const {
    const Tensorf<2> found = copyTo(Place::Cpu, y);
    const std::span all(expected.data(), expected.size());
    float largest = 0;
    for (const float value : all) largest = std::max(largest, std::abs(value));
    for (Index i = 0; i < y.size(); ++i)
        if (!(std::abs(found.data()[i] - all[i % all.size()]) <= tolerance * largest))
            fail("bench: ", contestant, " gives ", found.data()[i], " instead of ",
                 all[i % all.size()], " on ", name, ", batch ", y.shape(0));
    y.zero();  // so that the next contestant cannot pass on this one's result
}

namespace {

template <int N>
Tensorf<N> withNoise(const Tensorf<N>& tensor, float deviation, std::mt19937& random) {
    std::normal_distribution<float> normal(0, deviation);
    std::generate_n(tensor.data(), tensor.size(), [&] { return normal(random); });
    return tensor;
}

/// He's initialisation keeps the values' size from layer to layer, and half of the ReLUs open.
/// Only the share `kept` of the weights is not zero.
Mlp randomNetwork(const std::vector<Index>& widths, std::mt19937& random, float kept = 1) {
    std::vector<Layer> layers;
    std::bernoulli_distribution pruned(1 - kept);
    for (std::size_t i = 1; i < widths.size(); ++i) {
        const float deviation = std::sqrt(2 / kept / float(widths[i - 1]));
        layers.push_back({withNoise(Tensorf<2>(widths[i], widths[i - 1]), deviation, random),
                          withNoise(Tensorf<1>(widths[i]), 0.1f, random),
                          i + 1 < widths.size() ? Activation::Relu : Activation::None});
        const Tensorf<2>& weight = layers.back().weight;
        if (kept < 1)
            std::replace_if(
                weight.data(), weight.data() + weight.size(), [&](float) { return pruned(random); },
                0);
    }
    return Mlp(layers);
}

std::string widthsOf(const Mlp& net) {
    std::string name = std::to_string(net.inputs());
    for (const Layer& layer : net.layers())
        if (layer.type == LayerType::Linear) name.append("-") += std::to_string(layer.bias.size());
    return name;
}

enum class Others { None, Two, Grid };

/// Equal widths, as tiny-cuda-nn has them; then narrowing, widening and odd ones.
const std::vector<std::vector<Index>> kGrid{
    {16, 16, 16, 16, 16},         {32, 32, 32, 32, 16},     {64, 64, 64, 64, 16},
    {128, 128, 128, 128, 16},     {256, 256, 256, 256, 16}, {512, 512, 512, 512, 16},
    {1024, 1024, 1024, 1024, 16}, {48, 512, 256, 128, 24},  {1024, 128, 32, 16},
    {16, 64, 256, 1024, 64},      {100, 300, 150, 30}};

/// A network on digits (if there are any) and on noise, and other networks if asked.
std::vector<Workload> mlpWorkloads(const Mlp& net, const Tensorf<2>& digits, Others others) {
    std::mt19937 random(1);
    std::vector<std::pair<Mlp, const char*>> nets{{net, " dense"}};
    if (others == Others::Two)
        nets.insert(nets.end(), {{randomNetwork({48, 512, 256, 128, 24}, random), " dense"},
                                 {randomNetwork({64, 64, 64, 64, 16}, random), " dense"}});
    for (const std::vector<Index>& widths : kGrid)
        if (others == Others::Grid)
            nets.insert(nets.end(), {{randomNetwork(widths, random), " dense"},
                                     {randomNetwork(widths, random, 0.25f), " pruned"}});
    std::vector<Workload> workloads;
    if (digits.size() > 0) workloads.push_back({widthsOf(net) + " digits", net, digits});
    for (const auto& [each, kind] : nets)
        workloads.push_back({widthsOf(each) + kind, each,
                             withNoise(Tensorf<2>(kPoolRows, each.inputs()), 1, random)});
    for (Workload& workload : workloads) {
        workload.expected = Tensorf<2>(kPoolRows, workload.net.outputs());
        workload.net.forward(workload.pool, workload.expected, {.kernel = Kernel::Layers});
    }
    return workloads;
}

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

// ---- The results ----

void summarise(const Sweep& sweep, Machine& facts) {
    double logarithms = 0;
    for (const auto& [ratio, name] : sweep.ratios) logarithms += std::log(ratio);
    const auto& [least, worst] = *sweep.ratios.begin();
    facts.emplace_back(
        "sweep",
        format("%zu cases, a geometric mean of %.2fx, %td below 1x; the worst is %.2fx: %s",
               sweep.ratios.size(), std::exp(logarithms / double(sweep.ratios.size())),
               std::distance(sweep.ratios.begin(), sweep.ratios.lower_bound(1)), least,
               worst.c_str()));
}

void plotSweep(const Sweep& sweep, const std::string& gpu, const std::string& path) {
    const std::vector<double> batches(sweep.batches.begin(), sweep.batches.end());
    const auto linesOf = [&](const std::map<std::string, std::vector<double>>& values) {
        std::vector<Series> lines;
        lines.reserve(values.size());
        for (const auto& [name, y] : values) lines.push_back({name, batches, y});
        return lines;
    };
    double longest = 10;
    for (const auto& [name, times] : sweep.times) longest = std::max(longest, times.back());

    Canvas canvas(1200, 1120, "Time against batch", sweep.name + ", f32, " + gpu);
    const Axis batch{"batch", 1, batches.back(), Scale::Log};
    const Axis time{"microseconds", 1, std::pow(10, std::ceil(std::log10(longest))), Scale::Log};
    drawLines(canvas, {{110, 140, 1040, 520}, "", batch, time}, linesOf(sweep.times));
    drawLines(canvas,
              {{110, 790, 1040, 250},
               "The chain's time over ours, on our worst network",
               batch,
               {"ratio", 0, 4}},
              linesOf(sweep.leastRatios));
    canvas.save(path);
}

void printHeading(bool ofTokens) {
    std::cout << format("%-62s%16s %16s %7s %6s %16s  %s\n", "case", "ours us, spread",
                        "peer us, spread", "ratio", "limit", ofTokens ? "speed" : "error, peer's",
                        "fastest peer");
}

void printComparison(const Comparison& result) {
    const auto time = [](const Timing& timing) {
        return format("%10.2f %3.0f %%", timing.microseconds, 100 * timing.spread);
    };
    const std::string share =
        result.shareOfLimit > 0 ? format("%3.0f %%", 100 * result.shareOfLimit) : "";
    std::string errors = result.error >= 0 ? format("%.1e", result.error) : "";
    if (result.peerError >= 0) errors += format(", %.1e", result.peerError);
    if (result.tokensPerSecond > 0) errors = format("%.1f tokens/s", result.tokensPerSecond);
    std::cout << format("%-62s%s %s %6.2fx %6s %16s  %s\n", result.name.c_str(),
                        time(result.ours).c_str(), time(result.peer()).c_str(), result.ratio(),
                        share.c_str(), errors.c_str(), result.peer().name.c_str())
              << std::flush;
}

// ---- The command ----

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
        networks = mlpWorkloads(model.net, digits,
                                !settings.model.empty() ? Others::None
                                : sweeps                ? Others::Grid
                                                        : Others::Two);
    }
    if (sweeps) {
        useThreads(1);  // here, because nvcc compiles without OpenMP
        const Sweep sweep = gpuBench().sweep(bench, networks);
        summarise(sweep, bench.machine);
        return plotSweep(sweep, bench.machine.front().second, request.sweep);
    }
    if (settings.device != Device::Cuda) {
        const int threads = std::max(settings.threads, 1);
        prepareCpu(bench, threads);
        if (products) benchMatmulOnCpu(bench);
        if (mlp) benchMlpOnCpu(bench, networks, threads);
        if (mlp && settings.model.empty()) benchPhoto(bench, settings.program);
        if (wanted("correlate")) benchCorrelateOnCpu(bench, threads);
        if (wanted("beamform")) benchBeamformOnCpu(bench, threads);
        if (request.workload == "generate") benchGenerate(bench, settings, Place::Cpu);
    }
    if (settings.device != Device::Cpu && hasGpu() && !gpu::emulated()) {
        if (products) gpuBench().matmul(bench);
        if (mlp) gpuBench().mlp(bench, networks);
        if (wanted("correlate")) gpuBench().correlate(bench);
        if (wanted("beamform")) gpuBench().beamform(bench);
        if (request.workload == "generate")
            gpuBench().describe(bench), benchGenerate(bench, settings, Place::Device);
    }
}

/// OpenBLAS chooses its kernels before main starts, so to change them the program starts again.
void requireGoodBlas(char** arguments) {
    const std::string better = betterBlasKernels();
    if (better.empty()) return;
    const char* asked = std::getenv("OPENBLAS_CORETYPE");
    if ((asked == nullptr || asked != better) &&
        setenv("OPENBLAS_CORETYPE", better.c_str(), 1) == 0)
        execvp(arguments[0], arguments);
    fail("bench: a ratio would mislead, since ", blasName(),
         " has older kernels than this processor; install an OpenBLAS that has those for ", better);
}

/// Empty if the options go together.
std::string whyWrong(const BenchRequest& request, const Settings& settings) {
    if (!request.sweep.empty() && request.workload != "mlp")
        return "--sweep needs the workload mlp";
    if (!settings.weights.empty() && request.workload != "generate")
        return "--weights needs the workload generate";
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

    if (settings.device != Device::Cuda && request.workload != "generate")
        requireGoodBlas(request.arguments);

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
                    if (!settings.json && results.empty()) printHeading(result.tokensPerSecond > 0);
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
