// A telescope's recording, opened for reading a piece at a time. docs/inputs.md has the formats.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/recording_options.h"
#include "ops.h"

namespace tensorf::inline linked::detail {

enum class SampleType { Ci4, Ci8, Ci16, Cf32 };

/// Calls action(T{}) with the C++ type T that `type` stands for.
template <class Action>
auto withSampleType(SampleType type, const Action& action) {
    if (type == SampleType::Ci4) return action(Ci4{});
    if (type == SampleType::Ci8) return action(Ci8{});
    if (type == SampleType::Ci16) return action(Ci16{});
    return action(Cf32{});
}

Index sampleBytes(SampleType type);
const char* sampleName(SampleType type);  // "ci8"

/// A part of a recording: every input, at some times, in some channels.
struct Window {
    Index firstTime, times, firstChannel, channels;
};

struct Recording {
    std::string path;
    std::string format;  // "PSRDADA"
    SampleType type = SampleType::Ci8;
    Index times = 0, channels = 0, inputs = 0;
    std::optional<double> firstHz, stepHz;  // channel c is centred on firstHz + c·stepHz
    std::string bandInDoubt;  // why those two may be wrong, if the header contradicts itself
    std::vector<std::string> warnings;  // they do not name the file

    /// The format's own part of read(). Several threads may call it at once.
    std::function<void(const Window&, std::byte* samples)> fill;

    /// Any window may be read, into (times, channels, inputs) samples in row-major order.
    void read(const Window& window, std::byte* samples) const;
};

/// Knows the format by the file's content. Throws "PATH: CAUSE" for a file that it cannot read.
Recording openRecording(const std::string& path, const RecordingOptions& options = {});

}  // namespace tensorf::inline linked::detail
