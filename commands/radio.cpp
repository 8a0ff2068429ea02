// The functions of commands/radio.h.
#include "commands/radio.h"

#include <unistd.h>

#include <bit>

#include "commands/output.h"
#include "fast/threads.h"
#include "io/recording_formats.h"

namespace tensorf::inline linked::detail {

namespace {

/// Reading takes as long for either side, so only the arithmetic can pay for starting a GPU.
bool gpuPays(double samples, double bytes, double productsPerSample) {
    constexpr double kProductsPerSecond = 8e9;  // of one core
    constexpr double kUnpacking = 2;            // of a sample, counted in products
    constexpr double kBytesPerSecond = 12e9;    // from pinned memory over PCI Express
    const double onCpu =
        samples * (productsPerSample + kUnpacking) / (kProductsPerSecond * threadCount());
    const double onGpu = kGpuStartSeconds + std::max(bytes / kBytesPerSecond, onCpu / kGpuOverCpu);
    return onGpu < onCpu && !gpu::emulated() && hasGpu();  // even asking starts CUDA
}

/// In place, and so from the end.
void widenToCi8(std::byte* buffer, Index count) {
    for (Index i = count - 1; i >= 0; --i) {
        const auto sample = std::bit_cast<Ci4>(buffer[i]);
        reinterpret_cast<Ci8*>(buffer)[i] = {std::int8_t(sample.re()), std::int8_t(sample.im())};
    }
}

}  // namespace

Pipeline::Pipeline(const std::string& path, const Reading& reading, const Settings& settings)
    : recording_(openRecording(path, reading.options)), widens_(!settings.kernel.empty()) {
    const ChannelRange& range = reading.channels;
    if (const KernelEntry* kernel = kernelNamed(settings.kernel)) useKernel(*kernel);
    if (sampleBytes(recording_.type) > sampleBytes(sampleType()))
        fail(path, ": its samples are ", sampleName(recording_.type), ", but ", settings.kernel,
             " takes only ci8 and ci4; leave out --kernel");
    const Index end = range.end.value_or(recording_.channels);
    if (range.begin < 0 || range.begin >= end || end > recording_.channels)
        fail(path, ": --channels asks for ", range.begin, ":", range.end ? std::to_string(end) : "",
             ", but the recording has the channels 0:", recording_.channels);
    facts_ = {.file = path,
              .format = recording_.format,
              .sampleType = sampleName(recording_.type),
              .times = recording_.times,
              .firstChannel = range.begin,
              .channels = end - range.begin,
              .inputs = recording_.inputs,
              .firstHz = recording_.firstHz,
              .stepHz = recording_.stepHz,
              .warnings = recording_.warnings,
              .kernel = settings.kernel};
    if (facts_.firstHz && facts_.stepHz) *facts_.firstHz += double(range.begin) * *facts_.stepHz;
}

Index Pipeline::bytesPerTime() const {
    return facts_.channels * facts_.inputs * sampleBytes(sampleType());
}

void Pipeline::plan(const Needs& needs, const Settings& settings) {
    const Index asked = settings.chunkTimes > 0 ? settings.chunkTimes : needs.chunkTimes;
    chunkTimes_ = std::clamp<Index>(asked, 1, facts_.times);
    const double eachTime = double(bytesPerTime()) + needs.bytesPerTime;
    const double needed = needs.bytes + double(chunkTimes_) * eachTime;
    const double memory = double(sysconf(_SC_PHYS_PAGES)) * double(sysconf(_SC_PAGESIZE));
    if (needed > memory)
        fail(facts_.file, ": ", facts_.channels, " channels of ", facts_.inputs, " inputs need ",
             format("%.1f GB of memory, but this machine has %.1f", needed / 1e9, memory / 1e9),
             "; take fewer with --channels");

    const auto times = double(facts_.times);
    facts_.onGpu =
        settings.device == Device::Cuda ||
        (settings.device == Device::Auto && gpuPays(times * double(facts_.channels * facts_.inputs),
                                                    times * eachTime, needs.productsPerSample));
}

void Pipeline::run(const Step& start, const Step& finish) {
    for (const std::string& warning : facts_.warnings)
        complain(facts_.file + ": warning: " + warning);
    Progress progress(facts_.times);
    const Step finishAndShow = [&](const Chunk& chunk) {
        finish(chunk);
        progress.show(chunk.firstTime + chunk.times);
    };
    const double seconds = secondsOf(
        [&] { facts_.onGpu ? runOnGpu(start, finishAndShow) : runOnCpu(start, finishAndShow); });
    facts_.emulated = facts_.onGpu && gpu::emulated();
    if (!facts_.emulated) facts_.seconds = seconds;
}

Index Pipeline::read(Index firstTime, std::byte* buffer) const {
    const Index times = std::min(chunkTimes_, facts_.times - firstTime);
    recording_.read({firstTime, times, facts_.firstChannel, facts_.channels}, buffer);
    if (sampleType() != recording_.type)
        widenToCi8(buffer, times * facts_.channels * facts_.inputs);
    return times;
}

Tensor<std::byte, 1> Pipeline::newBuffer(Place where) const {
    return naming(facts_.file,
                  [&] { return Tensor<std::byte, 1>({chunkTimes_ * bytesPerTime()}, where); });
}

void Pipeline::runOnCpu(const Step& start, const Step& finish) const {
    const auto buffer = newBuffer(Place::Cpu);
    for (Index first = 0; first < facts_.times; first += chunkTimes_) {
        const Chunk chunk{first, read(first, buffer.data()), 0, nullptr, buffer.data()};
        start(chunk);
        finish(chunk);
    }
}

void Pipeline::runOnGpu(const Step& start, const Step& finish) const {
    const std::array pinned{newBuffer(Place::Pinned), newBuffer(Place::Pinned)};
    const std::array onDevice{newBuffer(Place::Device), newBuffer(Place::Device)};
    const std::array streams{gpu::entries().sharedStream(),
                             gpu::entries().sharedStream()};  // they end first
    std::optional<Chunk> running;
    for (Index first = 0; first < facts_.times; first += chunkTimes_) {
        // This slot is free: its last chunk was awaited and finished in the round before.
        const int slot = int(first / chunkTimes_ % 2);
        const Chunk chunk{first, read(first, pinned[slot].data()), slot, streams[slot].get(),
                          onDevice[slot].data()};
        gpuMemory().copy(onDevice[slot].data(), pinned[slot].data(), chunk.times * bytesPerTime(),
                         chunk.stream);
        if (running) gpuMemory().wait(running->stream);
        start(chunk);
        if (running) finish(*running);
        running = chunk;
    }
    gpuMemory().wait(running->stream);
    finish(*running);
}

void requireNoRecordingAt(const std::string& output, const Recording& recording,
                          const std::vector<Index>& resultShape) {
    const std::optional<NpyHeader> old = npyAt(output);
    if (!old) return;
    const std::vector<Index>& shape = old->shape;
    const bool integers = shape.size() == 4 && shape[3] == 2;
    if (integers || (shape.size() == 3 && shape != resultShape && shape[1] == recording.channels &&
                     shape[2] == recording.inputs))
        fail(output, ": this holds ", text(shape), " of ", old->type.name(), ", as a recording ",
             "does, which the output would replace; choose another name, or remove the file first");
}

// ---- Words ----

std::string describe(const RadioRun& run) {
    std::ostringstream lines;
    lines << printable(run.file) << ": " << run.format << ", " << counted(run.times, "time")
          << " of " << counted(run.inputs, "input") << " in " << run.sampleType << "\nchannels "
          << run.firstChannel << ":" << run.firstChannel + run.channels;
    if (run.firstHz && run.stepHz)
        lines << format(", from %.6f MHz in steps of %.6f", *run.firstHz / 1e6, *run.stepHz / 1e6);
    if (run.seconds)
        lines << format("\n%.3f s on the %s%s, reading included\n", *run.seconds,
                        run.onGpu ? "GPU" : "CPU", withKernel(run.kernel).c_str());
    else
        lines << "\non the emulated GPU" << withKernel(run.kernel) << '\n';
    return lines.str();
}

void warnUnlessFinite(const RadioRun& run, const std::vector<double>& power) {
    if (std::any_of(power.begin(), power.end(), [](double x) { return !std::isfinite(x); }))
        complain(run.file + ": warning: some results are NaN or infinite");
}

std::string bandOf(Index channels, std::optional<double> firstHz, std::optional<double> stepHz) {
    std::string words = counted(channels, "channel");
    if (firstHz && channels == 1) words += format(" at %.6g MHz", *firstHz / 1e6);
    if (firstHz && stepHz && channels > 1)
        words += format(" from %.6g to %.6g MHz", *firstHz / 1e6,
                        (*firstHz + *stepHz * double(channels - 1)) / 1e6);
    return words;
}

// ---- Parts of the plots ----

Axis channelAxis(const RadioRun& run) {
    const std::optional<double> first = run.firstHz, step = run.stepHz;
    if (!first || !step || *first + *step == *first)
        return countingAxis("channel", double(run.channels), double(run.firstChannel));
    return {"frequency (MHz)", (*first - *step / 2) / 1e6,
            (*first + *step * (double(run.channels) - 0.5)) / 1e6};
}

Axis rowAxis(const std::string& label, Index rows) {
    return {label, double(rows) - 0.5, -0.5, Scale::Whole};
}

void drawRows(Canvas& canvas, const Panel& panel, const Tensor<double, 2>& table,
              const std::vector<std::string>& names) {
    std::vector<Series> lines;
    for (Index row = 0; row < table.shape(0); ++row) {
        Series& line = lines.emplace_back(Series{names[row], {}, {}});
        for (Index i = 0; i < table.shape(1); ++i) {
            const double share = (double(i) + 0.5) / double(table.shape(1));
            line.x.push_back(std::lerp(panel.x.start, panel.x.end, share));
            line.y.push_back(table(row, i));
        }
    }
    drawLines(canvas, panel, lines);
}

void drawPowers(Canvas& canvas, Box box, const std::string& whose,
                const std::vector<double>& power) {
    const Axis across = countingAxis(whose, double(power.size()));
    drawBars(canvas, {box, "Mean power of each " + whose, across, amountAxis("power", power, 1e30)},
             power);
}

std::string noteOnGrey(std::span<const double> values) {
    const bool finite =
        std::all_of(values.begin(), values.end(), [](double x) { return std::isfinite(x); });
    return finite ? "" : ". Grey, or a gap: NaN or infinity";
}

}  // namespace tensorf::inline linked::detail
