// tensorf bench lessons: chooses ladders, and has them timed or counted.
// Read ladder.h first.
#include <filesystem>
#include <set>

#include "commands/batches.h"
#include "commands/bench/pages.h"
#include "commands/demo.h"
#include "fast/threads.h"

namespace tensorf::inline linked::detail {

namespace {

/// The ladders without the rungs that cannot run here. If a peer is one, the rung below stands in.
std::vector<Ladder> runnable(std::vector<Ladder> ladders) {
    for (Ladder& ladder : ladders)
        std::erase_if(ladder.rungs, [](const Rung& rung) {
            const std::string why = whyCannotRun(*rung.kernel);
            if (!why.empty()) complain("leaving out " + rung.kernel->name + ": " + why);
            return !why.empty();
        });
    std::erase_if(ladders, [](const Ladder& ladder) { return ladder.rungs.size() < 2; });
    if (ladders.empty()) fail("bench: no kernel is left to compare");
    return ladders;
}

/// The kernel and a peer alone, as a ladder. It has no rungs if that kind of work has no peer.
Ladder besidePeer(const KernelEntry& kernel, const Settings& settings) {
    Ladder pair{"", kernel.side, {}};
    Rung own{&kernel, kernel.name, kernel.file, true};
    for (const Ladder& ladder : allLadders(threadCount())) {
        if (ladder.peer().kernel->function.index() != kernel.function.index()) continue;
        for (const Rung& rung : ladder.rungs)
            if (rung.kernel == &kernel) own.threads = rung.threads;
        if (kernel.side == Side::Cpu && settings.threads > 0) own.threads = settings.threads;
        if (ladder.side == kernel.side) pair.rungs = {own, ladder.peer()};
    }
    // The correlator has no ladder on the CPU, but it has a peer there.
    if (kernel.side == Side::Cpu && std::holds_alternative<CorrelateEntry>(kernel.function))
        pair.rungs = {own, {kernelNamed("correlate-cpu-simd"), "the engine"}};
    return pair;
}

std::vector<Ladder> laddersForKernel(const Settings& settings) {
    const Kernels selected = kernelsSelectedBy(settings.kernel);
    std::vector<Ladder> pairs;
    for (const KernelEntry* kernel : selected) {
        const Ladder pair = besidePeer(*kernel, settings);
        if (pair.rungs.empty() || !allows(settings.device, kernel->side)) continue;
        if (const std::string why = whyCannotRun(*kernel); !why.empty())
            fail("bench: ", kernel->name, " cannot run here: ", why);
        pairs.push_back(pair);
    }
    if (gpu::emulated() && std::ranges::count(pairs, Side::Gpu, &Ladder::side) > 0)
        std::erase_if(pairs, [](const Ladder& pair) { return pair.side == Side::Cpu; });
    if (!pairs.empty()) return runnable(pairs);

    Kernels possible = Registered::all();
    std::erase_if(possible, [&](const KernelEntry* kernel) {
        return besidePeer(*kernel, settings).rungs.empty() ||
               !allows(settings.device, kernel->side);
    });
    complainAndList(
        "bench: '" + settings.kernel + "' " +
            (selected.empty() ? kSelectsNothing : "has no peer on a ladder, for this --device"),
        possible);
    return {};
}

const char* wordFor(Side side) { return side == Side::Gpu ? "gpu" : "cpu"; }

std::string machineOf(const Bench& bench, Side side) {
    const auto fact = [&](const std::string& name) {
        return std::ranges::find(bench.machine, name, &Machine::value_type::first)->second;
    };
    if (side == Side::Gpu) return fact("gpu");
    const std::string blas = fact("blas");  // a name and a version, then how it was built
    return fact("cpu") + ", " + fact("vector_bits") + "-bit vectors, " +
           (blas.starts_with("OpenBLAS") ? blas.substr(0, blas.find(' ', blas.find(' ') + 1))
                                         : blas);
}

}  // namespace

std::vector<Ladder> chosenLadders(const Settings& settings) {
    if (!settings.kernel.empty()) return laddersForKernel(settings);
    const bool onGpu = settings.device != Device::Cpu && hasGpu();
    const bool onCpu = settings.device != Device::Cuda && !(onGpu && gpu::emulated());
    if (settings.device == Device::Auto && !onGpu)
        complain("leaving out the GPU's ladders: " + whyNoGpu());
    std::vector<Ladder> ladders = allLadders(threadCount());
    std::erase_if(ladders,
                  [&](const Ladder& ladder) { return ladder.side == Side::Gpu ? !onGpu : !onCpu; });
    return runnable(ladders);
}

Digits sampleDigits(const Model& model) {
    std::vector<Tensorf<1>> digits;
    const std::string folder = shippedPath("models/samples");
    std::set<std::string> pictures;
    std::error_code missing;
    for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder, missing))
        if (path.extension() == ".png" || path.extension() == ".jpg") pictures.insert(path);
    if (pictures.empty()) fail(folder, ": the sample pictures are missing");
    // Whole pixels, as in MNIST: which of them are zero must not depend on a processor's rounding.
    const auto [scale, offset] = chosenPixels(model);
    for (const std::string& path : pictures) {
        const Tensorf<1> digit = digits.emplace_back(digitIn(path).reshape(-1));
        for (float& value : std::span(digit.data(), digit.size()))
            value = std::round(value) * scale + offset;
    }
    const Tensorf<2> pool(kPoolRows, model.net.inputs());
    for (Index row = 0; row < kPoolRows; ++row)
        pool.slice(row).copyFrom(digits[row % digits.size()]);
    return {"the digits of the sample pictures", model.net, pool};
}

void timeLessons(Bench& bench, const std::vector<Ladder>& ladders, const std::string& folder,
                 const std::function<Digits()>& loadDigits) {
    std::vector<Slot> slots;
    std::unique_ptr<Digits> digits;
    for (const Ladder& ladder : ladders) {
        if (!folder.empty())
            slots.emplace_back(folder, ladder,
                               "times " + ladder.folder + " " + wordFor(ladder.side));
        if (ladder.does<MlpEntry>() && !digits) digits = std::make_unique<Digits>(loadDigits());
    }
    if (std::ranges::count(ladders, Side::Cpu, &Ladder::side) > 0) prepareCpu(bench, 1);
    if (std::ranges::count(ladders, Side::Gpu, &Ladder::side) > 0) gpuBench().describe(bench);

    for (std::size_t i = 0; i < ladders.size(); ++i) {
        const Ladder& ladder = ladders[i];
        const bool onGpu = ladder.side == Side::Gpu;
        std::vector<Climb> climbs;
        for (const Trial& trial : trialsOf(ladder, bench.seconds == 0, digits.get()))
            climbs.push_back(climb(bench, ladder, trial));
        if (slots.empty()) continue;

        const std::string machine = machineOf(bench, ladder.side);
        slots[i].fill(timesOf(ladder, climbs, machine, digits.get()));
        if (ladder.does<MatmulEntry>())
            plotRoofline(climbs[0], (onGpu ? gpuBench().roofs : roofsOfCore)(bench.seconds / 2),
                         onGpu ? "Matmul on the GPU" : "Matmul on the CPU, under one core's roofs",
                         machine, folder + "/roofline_" + wordFor(ladder.side) + ".png");
    }
}

void countLessons(const std::vector<Ladder>& ladders, const std::string& folder,
                  const Settings& settings) {
    if (settings.json)
        fail("bench: an emulated GPU has no speed to measure; `check --json` gives its counts");
    std::vector<Slot> slots;
    for (const Ladder& ladder : ladders)
        if (!folder.empty()) slots.emplace_back(folder, ladder, "counts " + ladder.folder);
    const Digits digits = sampleDigits(loadChosenModel(settings));  // every machine has these

    for (std::size_t i = 0; i < ladders.size(); ++i) {
        const Ladder& ladder = ladders[i];
        const Trial trial = trialsOf(ladder, true, &digits).front();
        std::vector<std::pair<Rung, Counts>> steps;
        for (const Rung& rung : ladder.rungs)
            if (rung.isStep) steps.emplace_back(rung, countsOf(*rung.kernel, trial));
        const std::string table = countsTable(steps);
        const std::string caption =
            "\nThe emulator's counts for one call: " + trial.name +
            (ladder.does<MlpEntry>() ? ", the shipped network on " + digits.name : "") + ".\n";
        std::cout << (i > 0 ? "\n" : "") << asColumns(table) << caption << std::flush;
        if (!slots.empty()) slots[i].fill(table + caption);
    }
}

}  // namespace tensorf::inline linked::detail
