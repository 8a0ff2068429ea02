// Where a block of a file keeps its samples. Formats differ mostly in the order of their axes, so
// each only gives its strides, and one function brings them all into [time][channel][input].
#pragma once

#include <vector>

#include "io/input_file.h"
#include "io/recording.h"

namespace tensorf::inline linked::detail {

/// Steps are in bytes. GUPPI's [channel][time][polarisation], with 1,000 times of ci8, is
///     {.elementBytes = 2, .timeStep = 4, .channelStep = 4000, .inputAxes = {{2, 2}}}
struct SampleLayout {
    struct Axis {
        Index count, step;
    };

    Index elementBytes, timeStep, channelStep;
    std::vector<Axis> inputAxes;  // such as antenna and polarisation; the last counts fastest

    /// The bytes that read() writes for one time of so many channels.
    Index bytesPerTime(Index channels) const;

    /// Reads a window of the block that begins at byte `start`, skipping what it can.
    void read(const InputFile& file, Index start, const Window& window, std::byte* samples) const;

    /// The same for a row of blocks that have `blockTimes` each, and begin at startOf(block).
    void readBlocks(const InputFile& file, Index blockTimes, const Window& window,
                    std::byte* samples, const std::function<Index(Index)>& startOf) const;
};

/// Reverses the bytes of each number.
void swapBytes(std::span<std::byte> numbers, Index numberBytes);

}  // namespace tensorf::inline linked::detail
