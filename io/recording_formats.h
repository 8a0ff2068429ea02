// The formats behind openRecording, one a file. Their errors name the cause, but not the file.
#pragma once

#include "io/input_file.h"
#include "io/npy_header.h"
#include "io/recording.h"

namespace tensorf::inline linked::detail {

// Far above any telescope's, and low enough that no product of a header's sizes overflows.
constexpr Index kMostChannels = 1 << 24, kMostAntennas = 1 << 16;

bool looksLikeDada(std::string_view head);
bool looksLikeGuppi(std::string_view head);
bool looksLikeTbx(std::string_view head);

Recording openDada(const InputFile& file);
Recording openGuppi(const InputFile& file);
Recording openTbx(const InputFile& file);
Recording openNpyRecording(const InputFile& file);

NpyHeader peekNpyHeader(const InputFile& file);

/// The number of whole `units` (a "frame") in so many bytes. Warns of a cut one; throws for none.
Index wholeUnits(Recording& recording, Index bytes, Index unitBytes, const std::string& unit);

/// Throws if one time's samples, the least that can be read, are past the limit.
void requireTimeFits(Index channels, Index inputs, SampleType type);

/// Sets the frequencies from the middle of the band, as headers give it.
void setBand(Recording& recording, std::optional<double> centreMHz, std::optional<double> stepMHz);

}  // namespace tensorf::inline linked::detail
