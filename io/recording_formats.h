// The formats behind openRecording, and what they share. Errors name the cause, but not the file.
#pragma once

#include <set>

#include "io/file.h"
#include "io/npy.h"
#include "io/recording.h"

namespace tensorf::inline linked::detail {

// Far above any telescope's, and low enough that no product of a header's sizes overflows.
constexpr Index kMostChannels = 1 << 24, kMostAntennas = 1 << 16;

// Missing blocks and frames are zeros. Without a limit, one damaged header could ask for years.
constexpr Index kMostPlacesPerPiece = 100;

bool looksLikeDada(std::string_view head);
bool looksLikeGuppi(std::string_view head);
bool looksLikeTbx(std::string_view head);

/// The values of --header. It notes which are asked for, so that a misspelt key is not passed over.
struct GivenKeys {
    std::map<std::string, std::string> values;
    std::set<std::string> asked{};
};

Recording openDada(const InputFile& file, GivenKeys& given);
Recording openGuppi(const InputFile& file, GivenKeys& given);
Recording openTbx(const InputFile& file, Repeats repeats);

NpyHeader peekNpyHeader(const InputFile& file);

/// The number of whole `units` (a "frame") in so many bytes. Warns of a cut one; throws for none.
Index wholeUnits(Recording& recording, Index bytes, Index unitBytes, const std::string& unit);

/// A recorder that sets space aside leaves the rest of it filled with one byte, mostly zero. This
/// is where the file's last run of one byte begins, or `from` if that is later.
Index startOfLastRun(const InputFile& file, Index from);

/// Whether the file goes on past `end`, and with zeros alone.
bool onlyZerosFollow(const InputFile& file, Index end);

/// Warns that the bytes from `end` on are left out.
void notePadding(Recording& recording, const InputFile& file, Index end);

/// Warns if fewer `pieces` ("frames") are present than there are places for.
void noteMissing(Recording& recording, const std::string& pieces, Index present, Index places);

/// Calls work(begin, end) for ranges that cover 0 to `count`, on as many threads as so many bytes
/// of reading are worth. Throws the error of the earliest range that has one.
void shareReading(Index count, Index bytes, const std::function<void(Index, Index)>& work);

/// Throws if one time's samples, the least that can be read, are past the limit.
void requireTimeFits(Index channels, Index inputs, SampleType type);

/// Sets the frequencies from the middle of the band, as headers give it.
void setBand(Recording& recording, std::optional<double> centreMHz, std::optional<double> stepMHz);

/// Where a block of a file keeps its samples. Formats differ mostly in the order of their axes, so
/// each only gives its strides, and one function brings them all into [time][channel][input].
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

/// The keys and values of a PSRDADA or GUPPI header.
class TextHeader {
public:
    /// The given keys take the place of the header's own.
    explicit TextHeader(GivenKeys& given) : given_(&given) {}
    bool isGiven(const std::string& key) const { return given_->values.contains(key); }

    /// Both lose the blanks at their ends.
    void add(std::string_view key, std::string_view value);

    /// Empty if the key is absent. Throws if the key stands twice with different values.
    std::string word(std::string_view key) const;

    /// A whole number from `least` to `most`. Without a default, the key must be there.
    Index integer(std::string_view key, Index least, Index most,
                  std::optional<Index> absent = {}) const;

    /// Nothing unless the value is a finite number: real headers say "unset" or "None".
    std::optional<double> number(std::string_view key) const;

private:
    GivenKeys* given_;
    std::vector<std::pair<std::string, std::string>> entries_;
};

}  // namespace tensorf::inline linked::detail
