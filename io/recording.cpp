// What all recordings share: telling the formats apart, and reading with several threads.
#include "io/recording.h"

#include <exception>

#include "fast/threads.h"
#include "io/file.h"
#include "io/recording_formats.h"

namespace tensorf::inline linked::detail {

namespace {

Recording openByContent(const InputFile& file) {
    constexpr Index kHeadBytes = 1 << 16;
    const std::string head = file.peek(0, kHeadBytes);
    if (head.starts_with("\x93NUMPY") || head.starts_with("PK\3\4")) return openNpyRecording(file);
    if (looksLikeTbx(head)) return openTbx(file);
    if (looksLikeGuppi(head)) return openGuppi(file);
    if (looksLikeDada(head)) return openDada(file);
    if (head.starts_with("\x1f\x8b")) fail("the file is gzipped; unpack it first");
    if (head.find("HEADER_START") == 4)
        fail("this is a SIGPROC filterbank, which holds powers and not complex samples");
    fail("this is not a recording that we read: .npy, PSRDADA, GUPPI raw or LWA TBX");
}

}  // namespace

Index sampleBytes(SampleType type) {
    return withSampleType(type, [](auto sample) { return Index{sizeof sample}; });
}

const char* sampleName(SampleType type) {
    return std::array{"ci4", "ci8", "ci16", "cf32"}[std::size_t(type)];
}

Index wholeUnits(Recording& recording, Index bytes, Index unitBytes, const std::string& unit) {
    if (bytes < unitBytes)
        fail("there is no whole ", unit, ": one takes ", unitBytes, " bytes, but there are ",
             bytes);
    if (bytes % unitBytes != 0)
        recording.warnings.push_back("the last " + unit + " is cut short (" +
                                     std::to_string(bytes % unitBytes) + " of " +
                                     std::to_string(unitBytes) + " bytes) and is left out");
    return bytes / unitBytes;
}

void requireTimeFits(Index channels, Index inputs, SampleType type) {
    constexpr Index kMostBytesPerTime = 1 << 28;
    if (channels * inputs * sampleBytes(type) > kMostBytesPerTime)
        fail("one time of ", channels, " channels and ", inputs,
             " inputs is larger than the limit of 256 MiB");
}

void setBand(Recording& recording, std::optional<double> centreMHz, std::optional<double> stepMHz) {
    if (!centreMHz || !stepMHz) return;
    recording.stepHz = *stepMHz * 1e6;
    recording.firstHz = (*centreMHz - *stepMHz * double(recording.channels - 1) / 2) * 1e6;
}

Recording openRecording(const std::string& path) {
    return naming(path, [&] {
        Recording recording = openByContent(InputFile(path));
        recording.path = path;
        requireTimeFits(recording.channels, recording.inputs, recording.type);
        return recording;
    });
}

void Recording::requireFit(const Strided& x) const {
    if (x.elementBytes != sampleBytes(type) || x.shape[2] != inputs || x.storage->onDevice ||
        !isContiguous(x))
        fail(path, ": reading needs a contiguous tensor on the CPU, with ", inputs, " inputs of ",
             sampleName(type));
}

void Recording::read(const Window& window, std::byte* samples) const {
    if (std::min({window.firstTime, window.times, window.firstChannel, window.channels}) < 0 ||
        window.times > times - window.firstTime || window.channels > channels - window.firstChannel)
        fail(path, ": cannot read past its ", times, " times and ", channels, " channels");
    const Index bytesPerTime = window.channels * inputs * sampleBytes(type);
    if (window.times * bytesPerTime == 0) return;

    // One core copies from the page cache more slowly than a GPU correlates.
    constexpr Index kBytesPerThread = 1 << 21;
    const Index parts = std::min({Index{threadCount()}, window.times,
                                  ceilDiv(window.times * bytesPerTime, kBytesPerThread)});
    std::vector<std::exception_ptr> errors(parts);  // none may leave a parallel loop
    parallelFor(parts, int(parts), [&](Index part, int /*thread*/) {
        const Index begin = window.times * part / parts, end = window.times * (part + 1) / parts;
        try {
            naming(path, [&] {
                fill({window.firstTime + begin, end - begin, window.firstChannel, window.channels},
                     samples + begin * bytesPerTime);
            });
        } catch (...) {
            errors[part] = std::current_exception();
        }
    });
    for (const std::exception_ptr& error : errors)
        if (error) std::rethrow_exception(error);
}

}  // namespace tensorf::inline linked::detail
