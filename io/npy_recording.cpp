// A .npy file as a recording: complex (times, channels, inputs), or integers with one more axis,
// of 2, for the real and the imaginary part.
#include <cmath>
#include <cstring>

#include "io/recording_formats.h"
#include "io/sample_layout.h"

namespace tensorf::inline linked::detail {

namespace {

void requireSamples(const NpyHeader& header) {
    const std::vector<Index>& shape = header.shape;
    const std::string found = "it holds " + text(shape) + " of " + header.type.name();
    if (header.type.kind == NumberType::Complex) {
        if (shape.size() != 3)
            fail(found, ", but samples are (times, channels, inputs)",
                 shape.size() == 2 ? "; for one channel, save x[:, None, :]" : "");
    } else if (header.type.kind == NumberType::Signed) {
        if (shape.size() != 4 || shape[3] != 2)
            fail(found, ", but integer samples are (times, channels, inputs, 2)");
    } else if (header.type.kind == NumberType::Unsigned) {
        fail(found, ", which may be packed or offset; save signed pairs, or complex64");
    } else {
        fail(found, ", which is not complex; save complex64, or integers with a last axis of 2");
    }
    if (std::count(shape.begin(), shape.end(), 0) > 0) fail(found, ", so there are no samples");
}

SampleLayout layoutOf(const NpyHeader& header, Index bytesInFile) {
    std::vector<Index> shape = header.shape, steps(shape.size());
    if (header.fortranOrder) std::reverse(shape.begin(), shape.end());
    const Index needed = rowMajorStrides(shape, header.type.bytes, steps);
    if (header.fortranOrder) std::reverse(steps.begin(), steps.end());
    if (bytesInFile != needed)
        fail(bytesInFile < needed ? "the file is cut short: " : "more follows the array: ",
             text(header.shape), " of ", header.type.name(), " takes ", needed,
             " bytes, but there are ", bytesInFile);

    for (Index& step : steps) step *= header.type.bytes;
    SampleLayout layout{header.type.bytes, steps[0], steps[1], {}};
    for (std::size_t axis = 2; axis < steps.size(); ++axis)
        layout.inputAxes.push_back({header.shape[axis], steps[axis]});
    return layout;
}

template <class Wide, class Narrow>
void narrow(std::span<const std::byte> from, std::byte* to) {
    for (std::size_t i = 0; i < from.size() / sizeof(Wide); ++i) {
        Wide value;
        std::memcpy(&value, &from[i * sizeof(Wide)], sizeof value);
        const auto result = Narrow(value);
        if constexpr (std::is_integral_v<Wide>) {
            if (result != value)
                fail("it holds the value ", value, ", but integer samples must fit 16 bits; ",
                     "scale them, or save complex64");
        } else if (std::isinf(result) && !std::isinf(value)) {
            fail("it holds the value ", value, ", which complex64 cannot hold");
        }
        std::memcpy(to + i * sizeof result, &result, sizeof result);
    }
}

}  // namespace

NpyHeader peekNpyHeader(const InputFile& file) {
    constexpr Index kMostHeaderBytes = 1 << 17;  // a plain array's takes 128
    return parseNpyHeader(file.peek(0, kMostHeaderBytes));
}

Recording openNpyRecording(const InputFile& file) {
    const NpyHeader header = peekNpyHeader(file);
    requireSamples(header);
    const SampleLayout layout = layoutOf(header, file.size() - header.dataStart);
    const bool complex = header.type.kind == NumberType::Complex;
    const Index partBytes = header.type.bytes / (complex ? 2 : 1);

    Recording recording;
    recording.format = ".npy";
    recording.type = complex          ? SampleType::Cf32
                     : partBytes == 1 ? SampleType::Ci8
                                      : SampleType::Ci16;
    recording.times = header.shape[0];
    recording.channels = header.shape[1];
    recording.inputs = header.shape[2];
    const bool wide = 2 * partBytes > sampleBytes(recording.type);
    if (wide && complex) recording.warnings.emplace_back("complex128 is rounded to complex64");

    recording.fill = [=](const Window& window, std::byte* samples) {
        const Index bytes = window.times * layout.bytesPerTime(window.channels);
        std::vector<std::byte> staging(wide ? bytes : 0);
        const std::span stored(wide ? staging.data() : samples, bytes);
        layout.read(file, header.dataStart, window, stored.data());
        if (header.bigEndian) swapBytes(stored, partBytes);
        if (!wide) return;
        if (complex) return narrow<double, float>(stored, samples);
        if (partBytes == 4) return narrow<std::int32_t, std::int16_t>(stored, samples);
        narrow<std::int64_t, std::int16_t>(stored, samples);
    };
    return recording;
}

}  // namespace tensorf::inline linked::detail
