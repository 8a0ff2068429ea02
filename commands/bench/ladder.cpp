// Finds the ladders' rungs in the registry, gives them work, and times or counts them.
#include "commands/bench/ladder.h"

#include <filesystem>
#include <numeric>

#include "commands/bench/operands.h"
#include "emulator/inspection.h"
#include "models/gpt2.h"

namespace tensorf::inline linked::detail {

namespace {

namespace fs = std::filesystem;

Rung engineRung(const std::string& name, const char* title, const char* file = "") {
    if (const KernelEntry* kernel = kernelNamed(name)) return {kernel, title, file};
    fail("bench: there is no kernel named ", name);
}

/// "3_register_tile" becomes "3. register tile".
std::string titleOf(std::string stem) {
    const std::size_t digits = stem.find_first_not_of("0123456789");
    std::ranges::replace(stem, '_', ' ');
    return digits > 0 && digits != stem.npos && stem[digits] == ' ' ? stem.insert(digits, ".")
                                                                    : stem;
}

/// The kernels in the folder that do the peer's work on its side. A file without a number is last.
auto stepsIn(const std::string& folder, const KernelEntry& peer) {
    std::multimap<std::pair<long, std::string>, Rung> steps;  // by number, and then by file
    for (const KernelEntry* kernel : Registered::all()) {
        const fs::path path = fs::path(kernel->file).lexically_normal();
        const std::string file = "lessons/" + folder + "/" + path.filename().string();
        if (!("/" + path.string()).ends_with("/" + file) || kernel->side != peer.side ||
            kernel->function.index() != peer.function.index())
            continue;
        const std::string title = titleOf(path.stem());
        const bool numbered = std::isdigit(static_cast<unsigned char>(title[0])) != 0;
        const long number = numbered ? std::strtol(title.c_str(), nullptr, 10) : LONG_MAX;
        steps.insert({{number, file}, {kernel, title, file, true}});
    }
    return steps;
}

Ladder ladderOf(const std::string& folder, std::vector<Rung> rungs, const std::vector<Rung>& after,
                int threads) {
    const KernelEntry& peer = *after.back().kernel;
    bool threaded = false;
    for (auto& [order, step] : stepsIn(folder, peer)) {
        threaded |= peer.side == Side::Cpu && step.title.find("threads") != std::string::npos;
        step.threads = threaded ? threads : 1;
        rungs.push_back(step);
    }
    for (Rung rung : after) {
        if (threaded && rung.kernel != &peer) rung.threads = threads;
        rungs.push_back(rung);
    }
    return {folder, peer.side, rungs};
}

}  // namespace

std::vector<Ladder> allLadders(int threads) {
    return {
        ladderOf("cpu_matmul", {engineRung("matmul-cpu-plain", "0. the plain loop", "ops.h")},
                 {engineRung("matmul-cpu-tuned", "the engine", "fast/cpu_product.cpp"),
                  engineRung("matmul-cpu-blas", "BLAS")},
                 threads),
        ladderOf("mlp", {}, {engineRung("mlp-cpu-fused", "the engine", "fast/cpu_mlp.cpp")},
                 threads),
        ladderOf("gpu_matmul", {}, {engineRung("matmul-gpu-cublas", "cuBLAS")}, 1),
        ladderOf("mlp", {},
                 {engineRung("mlp-gpu-mma", "tensor cores", "fast/mlp/strips.cu"),
                  engineRung("mlp-gpu-fused", "the engine", "fast/mlp/choice.cu")},
                 1),
        ladderOf("correlator", {},
                 {engineRung("correlate-gpu-mma", "the engine", "fast/radio/correlate.cu")}, 1),
        ladderOf("language", {},
                 {engineRung("generate-gpu-tuned-f16", "the engine", "fast/language/gpu.cu")}, 1)};
}

// ---- The work: a product, a network, a correlation or a token ----

namespace {

/// cuBLAS at its best: F16 operands are stored as such beforehand, so nothing is converted.
Trial::Call narrowCublas(const Tensorf<2>& a, const Tensorf<2>& b, Precision precision,
                         const Tensorf<2>& right) {
    const auto checked = [&]<class T>(const Tensor<T, 2>& left, const Tensor<T, 2>& other,
                                      Precision allowed) -> Trial::Call {
        const Tensor<T, 2> c(right.shape(), Place::Device);
        auto call = [=] { matmul(left, other, c, {.precision = allowed}); };
        call();
        if (const double error = relativeError(c, right); !(error <= 1e-2))
            fail("bench: cuBLAS's result in less precision differs by ", error);
        return call;
    };
    if (precision == Precision::TF32) return checked(a, b, precision);
    return checked(randomOperand<F16, 2>(a.shape(), Place::Device, 1),
                   randomOperand<F16, 2>(b.shape(), Place::Device, 2), Precision::F32);
}

Trial product(Index m, Index n, Index k, Place place) {
    const auto a = randomOperand<float, 2>({m, k}, place, 1),
               b = randomOperand<float, 2>({k, n}, place, 2);
    const Tensorf<2> c({m, n}, place);
    Trial trial{m == n && n == k ? cubed(m) : "(m, n, k) = " + text(std::array{m, n, k}),
                2 * double(m * n * k), c, [=](const KernelEntry& kernel) -> Trial::Call {
                    if (const HalfMatmulFunction onHalves = kernel.traits.onHalves)
                        return [=, left = randomOperand<F16, 2>({m, k}, place, 1),
                                right = randomOperand<F16, 2>({k, n}, place, 2)] {
                            onHalves(view(left), view(right), c.data());
                        };
                    return [=, entry = std::get<MatmulEntry>(kernel.function)] {
                        requireTaken(entry(view(a), view(b), view(c), {}));
                    };
                }};
    if (place == Place::Device)
        trial.narrowPeer = [=](Precision precision, const Tensorf<2>& right) {
            return narrowCublas(a, b, precision, right);
        };
    return trial;
}

std::vector<Trial> networks(const Digits& digits, const std::vector<Index>& batches, Place place) {
    const Tensorf<2> pool = copyTo(place, digits.pool);
    const std::vector<Layer> layers = copiesOf(digits.net.layers(), place, 4);
    const double operations = Workload{"", digits.net, pool}.operationsPerRow();

    std::vector<Trial> trials;
    for (const Index batch : batches) {
        const Tensorf<2> y({batch, digits.net.outputs()}, place);
        const auto prepare = [=](const KernelEntry& kernel) -> Trial::Call {
            const Forward forward = prepared(std::get<MlpEntry>(kernel.function), viewsOf(layers));
            return [forward, layers, pool, y, x = view(pool), out = view(y),
                    rows = Rotation{batch}]() mutable {
                forward(contiguous(&x(rows.next(), 0), rows.batch, x.shape[1]), out);
            };
        };
        trials.push_back(
            {"batch " + std::to_string(batch), operations * double(batch), y, prepare});
    }
    return trials;
}

Trial correlation(Index inputs, Index times, Index channels, Place place) {
    const Tensor<Ci8, 3> x = copyTo(place, randomSamples(times, channels, inputs));
    const Tensorf<2> parts({channels * inputs, inputs * 2}, place);
    const Results c{.floats = {reinterpret_cast<Complex<float>*>(parts.data()),
                               {channels, inputs, inputs},
                               {inputs * inputs, inputs, 1}}};
    std::ostringstream name;
    name << "ci8, N " << inputs << ", T " << times << ", F " << channels;
    return {name.str(), 4 * double(inputs * (inputs + 1) * times * channels), parts,
            [=](const KernelEntry& kernel) -> Trial::Call {
                return [=, entry = std::get<CorrelateEntry>(kernel.function)] {
                    requireTaken(entry(view(x), c, nullptr));
                };
            }};
}

/// The same new token again and again, until its logits are on the CPU.
Trial nextToken(bool small, Place place) {
    std::map<std::string, std::string> settings;  // the defaults are GPT-2's
    if (small)
        settings = {{"vocab_size", "16"}, {"n_positions", "16"}, {"n_layer", "1"},
                    {"n_embd", "64"},     {"n_inner", "64"},     {"n_head", "2"}};
    const auto modelIn = [&](WeightType type) {
        RandomCheckpoint file(settings, {type, place});
        return std::make_shared<const Gpt2>(file);
    };
    const auto floats = modelIn(WeightType::Float32), halves = modelIn(WeightType::Float16);
    const Index known = small ? 7 : 128;
    std::vector<Index> ids(known + 1);
    std::iota(ids.begin(), ids.end(), 0);
    const Tensorf<2> logits({1, floats->size.vocabulary}, Place::Pinned);
    return {format("a token after %d others, %s", int(known),
                   small ? "GPT-2 with one layer of width 64" : "GPT-2's shapes"),
            1, logits, [=](const KernelEntry& kernel) -> Trial::Call {
                const auto model = isNarrow(kernel) ? halves : floats;
                const ReadText read = std::get<TextEntry>(kernel.function)(*model, known + 1);
                read(std::span(ids).first(known), 0, 1);
                return [model, read, ids, known, logits] { logits.copyFrom(read(ids, known, 1)); };
            }};
}

}  // namespace

std::vector<Trial> trialsOf(const Ladder& ladder, bool small, const Digits* digits) {
    const Place place = ladder.side == Side::Gpu ? Place::Device : Place::Cpu;
    if (ladder.does<MlpEntry>())
        return networks(*digits, small ? std::vector<Index>{4} : std::vector<Index>{1, 64, 1024},
                        place);
    if (ladder.does<TextEntry>()) return {nextToken(small, place)};
    if (ladder.does<CorrelateEntry>() && small) return {correlation(64, 64, 1, place)};
    // Many inputs, and so few that a row of pairs is one warp.
    if (ladder.does<CorrelateEntry>())
        return {correlation(512, 4096, 16, place), correlation(32, 4096, 512, place)};
    const Index side = place == Place::Device ? 4096 : 1024;
    return {small ? product(256, 128, 64, place) : product(side, side, side, place)};
}

// ---- The measurements ----

namespace {

/// One call, from an output of zeros, so that no kernel can pass on the result of another.
void callAfresh(const Trial& trial, const Trial::Call& call) {
    trial.output.zero();
    call();
    if (trial.output.onDevice()) gpuMemory().wait(nullptr);
}

void requireRight(const KernelEntry& kernel, const KernelEntry& peer, const Trial& trial,
                  const Tensorf<2>& right) {
    const double error = relativeError(trial.output, right);
    const bool inFloats = kernel.traits.precision == Precision::F32 && !isNarrow(peer);
    if (!(error <= (inFloats ? 1e-5 : 1e-2)))
        fail("bench: on ", trial.name, ", ", kernel.name, " differs from its peer by ", error,
             " of the result; `tensorf check ", kernel.name, "` may tell where");
}

/// What a rung's peer must have in common with it.
struct Terms {
    int threads;
    Precision precision;

    bool operator==(const Terms&) const = default;
};

Terms termsOf(const Rung& rung, const Trial& trial) {
    return {rung.threads, trial.narrowPeer ? rung.kernel->traits.precision : Precision::F32};
}

/// Races rungs on equal terms with their peer, and adds them to the result.
void raceWithPeer(Bench& bench, const std::vector<Rung>& rungs, Rung peer, const Trial& trial,
                  const Tensorf<2>& right, Climb& result) {
    const int threads = rungs.front().threads;
    const Precision precision = termsOf(rungs.front(), trial).precision;
    const std::string withThreads = threads > 1 ? " (" + std::to_string(threads) + " threads)" : "";
    const std::string narrow = precision == Precision::F32    ? ""
                               : precision == Precision::TF32 ? " (TF32)"
                                                              : " (F16)";
    useThreads(threads);
    std::vector<Contestant> all;
    const auto enter = [&](const std::string& name, const Trial::Call& call) {
        all.push_back(trial.output.onDevice() ? gpuBench().onStreamClock(name, call)
                                              : onWallClock(name, call));
        if (threads > 1 && bench.seconds > 0) all.back() = afterPause(all.back());
    };
    for (const Rung& rung : rungs) {
        const Trial::Call call = trial.prepare(*rung.kernel);
        callAfresh(trial, call);
        requireRight(*rung.kernel, *peer.kernel, trial, right);
        enter(rung.kernel->name, call);
    }
    enter(peer.kernel->name + narrow,
          narrow.empty() ? trial.prepare(*peer.kernel) : trial.narrowPeer(precision, right));

    // The pauses between threaded turns are long, so there are fewer of those.
    const std::vector<Timing> timings = raceTheQuick(all, bench.seconds / (threads > 1 ? 4 : 1));
    const double peerTime = timings.back().microseconds;
    for (std::size_t i = 0; i < rungs.size(); ++i) {
        bench.report({(timings[i].name + ", ").append(trial.name + withThreads),
                      {timings[i], timings.back()}});
        result.rungs.push_back({rungs[i], timings[i].microseconds, peerTime});
        result.rungs.back().rung.title += withThreads;
    }
    peer.title += narrow + withThreads;
    result.peers.push_back({peer, peerTime, peerTime});
}

}  // namespace

Climb climb(Bench& bench, const Ladder& ladder, const Trial& trial) {
    useThreads(1);
    callAfresh(trial, trial.prepare(*ladder.peer().kernel));
    const Tensorf<2> right = trial.output.clone();

    Climb result{trial.name, trial.operations};
    std::vector<Rung> left(ladder.rungs.begin(), ladder.rungs.end() - 1);
    while (!left.empty()) {
        const Terms terms = termsOf(left.front(), trial);
        const auto alike = [&](const Rung& rung) { return termsOf(rung, trial) == terms; };
        std::vector<Rung> together;
        std::ranges::copy_if(left, std::back_inserter(together), alike);
        std::erase_if(left, alike);
        raceWithPeer(bench, together, ladder.peer(), trial, right, result);
    }
    std::ranges::sort(result.rungs, {}, [&](const RungTime& one) {
        return std::ranges::find(ladder.rungs, one.rung.kernel, &Rung::kernel);
    });
    return result;
}

Counts countsOf(const KernelEntry& kernel, const Trial& trial) {
    const Trial::Call call = trial.prepare(kernel);
    const emulator::Findings findings = emulator::inspect(call);
    if (!findings.problems.empty()) fail(kernel.name, ": ", findings.problems.front().message);
    Counts counts{findings.launches};
    for (const auto& [where, what, requests, cost, least, example, width] : findings.traffic)
        if (what.starts_with("shared"))
            counts.sharedRequests += requests, counts.passes += cost,
                counts.conflicts += cost - least;
        else if (what.ends_with("load"))
            counts.loads += requests, counts.loadSectors += cost;
        else
            counts.storeSectors += cost;
    return counts;
}

}  // namespace tensorf::inline linked::detail
