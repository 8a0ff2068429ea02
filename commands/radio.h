// What correlate, beamform and sky share: a pipeline, and the words and pictures for its results.
//
// The pipeline takes a recording through an operation a chunk at a time, so that its length costs
// no memory. On a GPU, chunks take turns in two slots, each with a pinned buffer and a stream:
//
//     CPU      read 0 | read 1 | finish 0, read 2 | finish 1, read 3 | ...
//     slot 0            copy 0, kernel 0          | copy 2 ... kernel 2
//     slot 1                   | copy 1 ... kernel 1                 | copy 3 ...
#pragma once

#include "commands/chart.h"
#include "commands/commands.h"
#include "commands/results.h"
#include "io/recording.h"

namespace tensorf::inline linked::detail {

/// Some times of the selected channels, on the side where the work is done.
struct Chunk {
    Index firstTime, times;
    int slot;       // 0 or 1; on the CPU always 0
    Stream stream;  // null on the CPU
    const std::byte* samples;
};

class Pipeline {
public:
    using Step = std::function<void(const Chunk&)>;

    /// Opens the recording, and checks the channels and the chosen kernel against it.
    Pipeline(const std::string& path, const Reading& reading, const Settings& settings);

    const Recording& recording() const { return recording_; }
    const RadioRun& facts() const { return facts_; }

    /// Of a chunk. The registry's kernels take Ci8, so Ci4 is widened for them.
    SampleType sampleType() const { return widens_ ? SampleType::Ci8 : recording_.type; }
    Index bytesPerTime() const;

    struct Needs {
        double productsPerSample;  // complex multiply-adds
        Index chunkTimes;          // unless --chunk says otherwise
        double bytes;              // of memory for results that stay
        double bytesPerTime;       // and for those of each time of a chunk
    };

    /// Chooses the side and the size of a chunk, and checks that they fit the memory.
    void plan(const Needs& needs, const Settings& settings);
    Index chunkTimes() const { return chunkTimes_; }
    int slots() const { return facts_.onGpu ? 2 : 1; }
    Place place() const { return facts_.onGpu ? Place::Device : Place::Cpu; }

    /// For each chunk in order: start() queues its work on its stream, once the work of the chunk
    /// before is done, so both may add to the same sums. finish() follows when its own is done.
    void run(const Step& start, const Step& finish);

    /// A chunk's samples: (times, channels, inputs).
    template <class T>
    Tensor<T, 3> samples(const Chunk& chunk) const {
        return Tensor<T, 3>::wrap(reinterpret_cast<const T*>(chunk.samples),
                                  {chunk.times, facts_.channels, facts_.inputs}, place());
    }

private:
    Tensor<std::byte, 1> newBuffer(Place where) const;
    Index read(Index firstTime, std::byte* buffer) const;  // returns the number of times
    void runOnCpu(const Step& start, const Step& finish) const;
    void runOnGpu(const Step& start, const Step& finish) const;

    Recording recording_;
    bool widens_;
    RadioRun facts_;
    Index chunkTimes_ = 1;
};

/// What is read or written in one go: enough to hide the cost of starting a chunk.
constexpr Index kChunkBytes = 1 << 24;

/// Correlates a whole recording, in correlate.cpp: (channels, inputs, inputs), full Hermitian.
/// Warnings and progress go to standard error.
Tensor<Cf64, 3> integrate(Pipeline& pipeline, const Settings& settings);

/// Results and recordings may both be .npy files, and `-o *.npy` would name the first recording as
/// the output. Throws if a file is there that is shaped like this recording and not like the
/// result.
void requireNoRecordingAt(const std::string& output, const Recording& recording,
                          const std::vector<Index>& resultShape);

// ---- Words ----

std::string describe(const RadioRun& run);  // the first lines of a summary
void warnUnlessFinite(const RadioRun& run, const std::vector<double>& power);

/// "312 channels from 52.06 to 59.5 MHz"
std::string bandOf(Index channels, std::optional<double> firstHz, std::optional<double> stepHz);

// ---- Parts of the plots ----

constexpr int kPlotWidth = 1360;

inline std::span<double> valuesOf(const Tensor<double, 2>& table) {  // which is contiguous
    return {table.data(), std::size_t(table.size())};
}

/// In MHz where the frequencies are known.
Axis channelAxis(const RadioRun& run);

/// Row 0 at the top, as a matrix is written.
Axis rowAxis(const std::string& label, Index rows);

/// A line for each row of a table whose columns divide the panel's x axis equally.
void drawRows(Canvas& canvas, const Panel& panel, const Tensor<double, 2>& table,
              const std::vector<std::string>& names);

/// On a linear axis, since the eye compares bars by their length.
void drawPowers(Canvas& canvas, Box box, const std::string& whose,
                const std::vector<double>& power);

std::string noteOnGrey(std::span<const double> values);

}  // namespace tensorf::inline linked::detail
