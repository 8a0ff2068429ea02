// tensorf bench lessons: chooses ladders, has them timed or counted, and puts the results into
// their pages. Read ladder.h first.
#include <filesystem>
#include <set>

#include "commands/batches.h"
#include "commands/bench/ladder.h"
#include "commands/chart.h"
#include "commands/demo.h"
#include "fast/threads.h"

namespace tensorf::inline linked::detail {

namespace {

// ---- The choice of ladders ----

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

// ---- Tables in Markdown, and their places in a page ----

using Row = std::vector<std::string>;

std::string lineOf(const Row& cells) {
    std::string line = "|";
    for (const std::string& cell : cells) line += " " + cell + " |";
    return line + "\n";
}

/// The columns for a step and its kernel, and then these, which hold numbers.
std::string headingOf(Row columns) {
    std::string rule = "|---|---|";
    for (std::size_t i = 0; i < columns.size(); ++i) rule += "---:|";
    columns.insert(columns.begin(), {"step", "kernel"});
    return lineOf(columns) + rule + "\n";
}

std::string rowOf(const Rung& rung, Row cells) {
    const std::string link = "[" + rung.title + "](../../" + rung.file + ")";
    cells.insert(cells.begin(),
                 {rung.file.empty() ? rung.title : link, "`" + rung.kernel->name + "`"});
    return lineOf(cells);
}

std::vector<RungTime> everyone(const Climb& climb) {
    std::vector<RungTime> all = climb.rungs;
    all.insert(all.end(), climb.peers.begin(), climb.peers.end());
    return all;
}

/// To three digits, or to a whole number if that has more.
std::string rounded(double value) {
    if (value >= 99.95) return withCommas(std::llround(value));
    return format("%.*f", 2 - int(std::floor(std::log10(std::max(value, 1e-6) / 0.9995))), value);
}

std::string networkTable(const std::vector<Climb>& batches) {
    Row columns;
    for (const Climb& climb : batches)
        columns.insert(columns.end(), {climb.trial + ", µs", "over step 1"});
    std::string table = headingOf(columns);
    const std::vector<RungTime> rows = everyone(batches.front());
    for (std::size_t i = 0; i < rows.size(); ++i) {
        Row cells;
        for (const Climb& climb : batches) {
            const double time = everyone(climb)[i].microseconds;
            cells.insert(cells.end(),
                         {rounded(time),
                          i == 0 ? "" : rounded(climb.rungs.front().microseconds / time) + "×"});
        }
        table += rowOf(rows[i].rung, cells);
    }
    return table;
}

std::string timesTable(const Ladder& ladder, const Climb& climb) {
    const bool onGpu = ladder.side == Side::Gpu;
    const auto [unit, inMicrosecond] = ladder.does<TextEntry>()      ? std::pair("tokens/s", 1e-6)
                                       : !ladder.does<MatmulEntry>() ? std::pair("TOP/s", 1e6)
                                       : onGpu                       ? std::pair("TFLOP/s", 1e6)
                                                                     : std::pair("GFLOP/s", 1e3);
    std::string table = headingOf({"ms", unit, "over the step before", "share of the peer"});
    double before = 0;
    for (const auto& [rung, time, peerTime] : everyone(climb)) {
        const bool follows = before > 0 && !rung.file.empty();  // a library is no step
        table +=
            rowOf(rung, {rounded(time / 1e3), rounded(climb.operations / time / inMicrosecond),
                         follows ? rounded(before / time) + "×" : "",
                         format("%.*f %%", peerTime < time / 10 ? 1 : 0, 100 * peerTime / time)});
        before = time;
    }
    return table;
}

std::string countsTable(const std::vector<std::pair<Rung, Counts>>& steps) {
    std::string table =
        headingOf({"launches", "global loads", "their sectors", "sectors a load", "sectors stored",
                   "shared requests", "their passes", "bank conflicts"});
    for (const auto& [rung, counts] : steps) {
        const double each = double(counts.loadSectors) / double(std::max<Index>(counts.loads, 1));
        table += rowOf(rung, {withCommas(counts.launches), withCommas(counts.loads),
                              withCommas(counts.loadSectors), format("%.1f", each),
                              withCommas(counts.storeSectors), withCommas(counts.sharedRequests),
                              withCommas(counts.passes), withCommas(counts.conflicts)});
    }
    return table;
}

/// The same table for a terminal: without links, and in straight columns.
std::string asColumns(const std::string& table) {
    std::vector<Row> rows;
    std::vector<int> widths;
    std::istringstream lines(table);
    for (std::string line; std::getline(lines, line);) {
        if (line.starts_with("|---")) continue;
        Row& cells = rows.emplace_back();
        std::istringstream row(line.substr(1));
        for (std::string cell; std::getline(row, cell, '|');) {
            if (cell.starts_with(" [")) cell = " " + cell.substr(2, cell.find("](") - 2) + " ";
            std::erase(cell, '`');
            if (widths.size() == cells.size()) widths.push_back(0);
            widths[cells.size()] = std::max(widths[cells.size()], int(cell.size()));
            cells.push_back(cell);
        }
    }
    std::string columns;
    for (const Row& cells : rows) {
        for (std::size_t i = 0; i < cells.size(); ++i)
            columns += format("%*s", i < 2 ? -widths[i] : widths[i], cells[i].c_str());
        columns += '\n';
    }
    return columns;
}

/// The page's text, with `content` between each line <!-- MARKER --> and the next <!-- end -->.
std::string pageWith(const std::string& path, const std::string& marker,
                     const std::string& content) {
    constexpr std::string_view kBlank = " \t\r\n", kByteOrderMark = "\xef\xbb\xbf";
    const std::string opening = "<!-- " + marker + " -->";
    const Bytes bytes = readFile(path, 16 << 20);
    const std::string old(bytes.begin(), bytes.end());

    std::string page;
    Index number = 0, openedAt = 0;  // of lines, from 1
    bool found = false;
    for (std::size_t start = 0, end = 0; start < old.size(); start = end, ++number) {
        end = std::min(old.find('\n', start), old.size() - 1) + 1;
        const std::string line = old.substr(start, end - start);
        std::string words = line.substr(line.starts_with(kByteOrderMark) ? 3 : 0);
        words.erase(words.find_last_not_of(kBlank) + 1).erase(0, words.find_first_not_of(kBlank));
        if (words == "<!-- end -->") openedAt = 0;
        // Another table's end is not this one's: the prose between the two would be lost.
        if (openedAt > 0 && words.starts_with("<!--")) break;
        if (openedAt == 0) page += line;
        if (words != opening) continue;
        found = true, openedAt = number + 1;
        for (const char letter : "\n" + content + "\n")
            page += letter == '\n' && line.ends_with("\r\n") ? "\r\n" : std::string(1, letter);
    }
    if (!found) fail(path, ": there is no line ", opening, " to put the table after");
    if (openedAt > 0)
        fail(path, ", line ", openedAt, ": ", opening, " is not closed by a line <!-- end -->");
    return page;
}

const char* wordFor(Side side) { return side == Side::Gpu ? "gpu" : "cpu"; }

/// Where a generated table stands.
struct Slot {
    std::string path, marker;

    /// Fails now, and not after the work, if the table could not be put there.
    Slot(const std::string& folder, const Ladder& ladder, std::string words)
        : path(std::filesystem::path(folder) / (ladder.folder + ".md")), marker(std::move(words)) {
        pageWith(path, marker, "");
        checkOutput(path, {});
    }
    void fill(const std::string& table) const { writeFile(path, {pageWith(path, marker, table)}); }
};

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

/// The tables of a ladder, each with a line that says what was timed, and where.
std::string timesOf(const Ladder& ladder, const std::vector<Climb>& climbs,
                    const std::string& machine, const Digits* digits) {
    const auto caption = [&](const std::string& work) {
        return "\n" + machine + ": " + work +
               (ladder.does<TextEntry>()   ? "; until the logits are on the CPU.\n"
                : ladder.side == Side::Gpu ? "; calls back to back, without a graph.\n"
                                           : "; one thread, unless a row says otherwise.\n");
    };
    if (ladder.does<MlpEntry>())
        return networkTable(climbs) + caption("the shipped network on " + digits->name);
    std::string tables;
    for (const Climb& climb : climbs)
        tables += (tables.empty() ? "" : "\n") + timesTable(ladder, climb) +
                  caption(climb.trial + ", random values");
    return tables;
}

// ---- The roofline of a matmul ladder ----
// A kernel that does f operations for each byte that it asks for can reach no more than f times
// its memory's bytes a second, and no more than the arithmetic's peak: on logarithmic axes, a slope
// and then a flat roof.

constexpr Colour kStep{0, 114, 178}, kPeer{213, 94, 0};

struct Label {
    Point target;
    std::string words;
    Colour colour;
};

/// Each label stands to the right of its target, or lower if another is in the way.
void drawLabels(Canvas& canvas, const std::vector<Label>& labels) {
    constexpr double kGap = 22, kHeight = 22, kSize = 16;
    struct Taken {
        double left, right, y;
    };
    std::vector<Taken> taken;
    std::multimap<double, const Label*> fromTheTop;
    for (const Label& label : labels) fromTheTop.emplace(label.target.y, &label);
    for (const auto& [height, label] : fromTheTop) {
        const auto& [target, words, colour] = *label;
        const double left = target.x + kGap, right = left + canvas.textWidth(words, kSize);
        double y = height;
        for (const Taken& other : taken)
            if (left < other.right + kGap && other.left - kGap < right)
                y = std::max(y, other.y + kHeight);
        taken.push_back({left, right, y});
        canvas.fill({int(left - 2), int(y - 10), int(right - left + 5), 21}, kWhite, 0.7);
        canvas.line({target, {left - 4, y}}, colour, 1);
        canvas.text({left, y}, words, {.size = kSize, .align = 0, .colour = colour});
    }
}

/// Wide enough for both corners of the roofs, and for every step with its label.
Panel panelFor(const std::vector<Point>& steps, double fastestPeer, const Roofs& roofs,
               const char* unit) {
    double left = roofs.arithmetic / roofs.cache, right = roofs.arithmetic / roofs.memory;
    double bottom = INFINITY, top = std::max(roofs.arithmetic, fastestPeer);
    for (const auto& [x, y] : steps) {
        left = std::min(left, x), right = std::max(right, 8 * x);
        bottom = std::min(bottom, y), top = std::max(top, y);
    }
    bottom = std::min(bottom, left / 2 * roofs.memory);
    return {
        {120, 120, 800, 560},
        "",
        {"operations for each byte that loads and stores ask for", left / 2, right * 2, Scale::Log},
        {unit, bottom / 2, top * 2, Scale::Log}};
}

void plotRoofline(const Climb& climb, const Roofs& measured, const std::string& title,
                  const std::string& machine, const std::string& path) {
    const bool tera = measured.arithmetic > 1e12;
    const double unit = tera ? 1e12 : 1e9;
    const Roofs roofs{measured.arithmetic / unit, measured.cache / unit, measured.memory / unit};
    const auto rate = [&](const RungTime& one) {
        return climb.operations / (1e-6 * one.microseconds) / unit;
    };
    std::vector<RungTime> steps = climb.rungs;
    std::erase_if(steps,
                  [](const RungTime& one) { return one.rung.kernel->traits.flopsPerByte <= 0; });
    std::vector<Point> points;
    points.reserve(steps.size());
    for (const RungTime& step : steps)
        points.push_back({step.rung.kernel->traits.flopsPerByte, rate(step)});
    const Panel panel =
        panelFor(points, rate(std::ranges::min(climb.peers, {}, &RungTime::microseconds)), roofs,
                 tera ? "TFLOP/s" : "GFLOP/s");

    Canvas canvas(1280, 760, title, climb.trial + ", " + machine);
    drawLines(canvas, panel, {});
    std::vector<Label> labels;
    const auto level = [&](double from, double height, const std::string& name, Colour colour) {
        const Point end = panel.at(panel.x.end, height);
        canvas.line({panel.at(from, height), end}, colour, 2);
        labels.push_back({end, name + ": " + rounded(height), colour});
    };
    const double peak = roofs.arithmetic;
    level(roofs.arithmetic / roofs.cache, peak, "float arithmetic", kInk);
    for (const RungTime& peer : climb.peers)
        level(panel.x.start, rate(peer), peer.rung.title, kPeer);
    for (const auto& [name, bytes] :
         {std::pair("first-level cache", roofs.cache), std::pair("main memory", roofs.memory)}) {
        const double start = panel.x.start, corner = peak / bytes;
        canvas.line({panel.at(start, start * bytes), panel.at(corner, peak)}, kInk, 2);
        const double x = start * std::pow(corner / start, 0.08);  // near the foot of the slope
        labels.push_back({panel.at(x, x * bytes),
                          format("%s: %s %s", name, rounded(bytes).c_str(), tera ? "TB/s" : "GB/s"),
                          kInk});
    }
    for (std::size_t i = 0; i < steps.size(); ++i)
        labels.push_back({panel.at(points[i].x, points[i].y), steps[i].rung.title, kStep});
    drawLabels(canvas, labels);
    for (const auto& [x, y] : points) canvas.line({panel.at(x, y)}, kStep, 11);
    canvas.save(path);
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
