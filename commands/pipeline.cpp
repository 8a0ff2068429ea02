// The functions of commands/pipeline.h.
#include "commands/pipeline.h"

#include <unistd.h>

#include <bit>

#include "commands/kernel_choice.h"
#include "commands/terminal.h"
#include "commands/timing.h"
#include "fast/gpu.h"
#include "fast/threads.h"
#include "io/file.h"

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

Pipeline::Pipeline(const std::string& path, const ChannelRange& range, const Settings& settings)
    : recording_(openRecording(path)), widens_(!settings.kernel.empty()) {
    if (const KernelEntry* kernel = chosenKernel(settings)) useKernel(*kernel);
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

}  // namespace tensorf::inline linked::detail
