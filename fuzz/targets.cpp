// What each target does with an input: what the commands do, up to the last byte of the file.
#include "fuzz/targets.h"

#include <cmath>
#include <cstring>

#include "io/array.h"
#include "io/exif.h"
#include "io/idx.h"
#include "io/model.h"
#include "io/npy.h"
#include "io/recording.h"
#include "io/rows.h"

namespace fuzz {
namespace {

using namespace tensorf;
using namespace tensorf::detail;

void readExif(const Input& input) { readOrientation(input.bytes); }

/// A network that loads must also run.
Reading model(const std::string& activation) {
    return [=](const Input& input) {
        const Mlp net = loadMlp(input.bytes.data(), input.bytes.size(), {activation});
        net.forward(Tensorf<2>(1, net.inputs()), Tensorf<2>(1, net.outputs()));
    };
}

Reading rows(const RowRequest& request) {
    constexpr int kEnoughRows = 10'000;  // a small gzip file can hold millions
    return [=](const Input& input) {
        const auto reader = openRows(input.path, request);
        for (int count = 0; count < kEnoughRows; ++count) {
            std::vector<float> row(request.width, NAN);
            if (!reader->next(row.data())) return require(count > 0, "there is a row");
            for (const float value : row)
                require(std::isfinite(value), "a row is whole and finite");
        }
    };
}

template <class T, int N>
void readNpy(const Input& input) {
    loadNpy<T, N>(input.path);
}

void readIdx(const Input& input) { loadIdxImages(input.path); }
void readAntennas(const Input& input) { readArray(input.path); }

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
    const Reading inputs = rows({.width = 3}), labels = rows({.content = RowRequest::Labels});
    const Reading labelled = rows({.width = 3, .content = RowRequest::LabelledInputs});
    const Reading told =
        rows({.width = 3, .skipColumns = 1, .csv = {.skipLines = 1, .decimalMark = ','}});
    return {
        {"model", {model("")}, modelSeeds},
        {"state_dict", {model("relu"), model("elu:0.5,softmax")}, stateDictSeeds},
        {"npy",
         {inputs, labels, readNpy<float, 2>, readNpy<std::int16_t, 1>, readNpy<Cf32, 3>},
         npySeeds},
        {"idx", {inputs, labels, readIdx}, idxSeeds},
        {"csv", {inputs, labels, labelled, told, readAntennas}, csvSeeds},
        {"exif", {readExif}, exifSeeds},
        {"recording", {readRecording}, recordingSeeds},
    };
}

}  // namespace fuzz
