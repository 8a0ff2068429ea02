// What each target does with an input: what the commands do, up to the last byte of the file.
#include "fuzz/targets.h"

#include <cstring>

#include "io/exif.h"
#include "io/model.h"
#include "io/recording.h"

namespace fuzz {
namespace {

using namespace tensorf;
using namespace tensorf::detail;

void readExif(const Input& input) { readOrientation(input.bytes); }

/// A network that loads must also run.
void runModel(const Input& input, const LoadOptions& options) {
    const Mlp net = loadMlp(input.bytes.data(), input.bytes.size(), options);
    net.forward(Tensorf<2>(1, net.inputs()), Tensorf<2>(1, net.outputs()));
}

void readModel(const Input& input) { runModel(input, {}); }
void readStateDict(const Input& input) { runModel(input, {.activation = "relu"}); }

/// All of it, and then a window, which must hold the same samples.
void readRecording(const Input& input) {
    const Recording recording = openRecording(input.path);
    const Index times = recording.times, channels = recording.channels;
    const Index cell = recording.inputs * sampleBytes(recording.type);
    require(std::min({times, channels, cell}) > 0, "a recording has samples");
    require(times * channels * cell <= 100 * std::ssize(input.bytes),  // TBX fills gaps with zeros
            "a recording's sizes are bounded by its file's");

    const auto samplesIn = [&](const Window& window) {
        std::vector<std::byte> samples(window.times * window.channels * cell);
        recording.read(window, samples.data());
        return samples;
    };
    const Window window{times / 3, (times + 1) / 2, channels / 3, (channels + 1) / 2};
    const std::vector<std::byte> all = samplesIn({0, times, 0, channels}), part = samplesIn(window);
    const Index row = window.channels * cell;
    for (Index time = 0; time < window.times; ++time) {
        const Index start = ((window.firstTime + time) * channels + window.firstChannel) * cell;
        require(std::memcmp(&part[time * row], &all[start], row) == 0,
                "a window holds the recording's samples");
    }
}

}  // namespace

std::vector<Target> targets() {
    return {
        {"model", readModel, modelSeeds},
        {"state_dict", readStateDict, stateDictSeeds},
        {"exif", readExif, exifSeeds},
        {"recording", readRecording, recordingSeeds},
    };
}

}  // namespace fuzz
