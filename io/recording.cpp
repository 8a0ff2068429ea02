// What all recordings share: bringing samples into one order, headers of text, telling the formats
// apart, and reading with several threads. A .npy file needs no more than that, so it is here too.
#include "io/recording.h"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <exception>

#include "fast/threads.h"
#include "io/recording_formats.h"

namespace tensorf::inline linked::detail {

// ---- The order of the samples ----
//
// A window is read in two steps: its bytes are gathered in the file's order, with few and long
// reads, and then transposed in memory, unless that order is ours already.

namespace {

/// One axis of a copy, with its steps in bytes.
struct Walk {
    Index count, from, to;
};

/// A copy of pieces of `width` bytes, the slowest axis first.
struct Copy {
    std::vector<Walk> walks;
    Index width;
};

/// The same copy in fewer and longer pieces: neighbours join if they are contiguous on both sides.
Copy joined(const std::vector<Walk>& walks, Index elementBytes) {
    Copy copy{{}, elementBytes};
    for (auto walk = walks.rbegin(); walk != walks.rend(); ++walk) {
        if (walk->count == 1) continue;
        Walk* inner = copy.walks.empty() ? nullptr : &copy.walks.front();
        if (inner == nullptr && walk->from == copy.width && walk->to == copy.width)
            copy.width *= walk->count;
        else if (inner != nullptr && walk->from == inner->count * inner->from &&
                 walk->to == inner->count * inner->to)
            inner->count *= walk->count;
        else
            copy.walks.insert(copy.walks.begin(), *walk);
    }
    return copy;
}

void gather(const InputFile& file, Index offset, std::span<const Walk> walks, Index width,
            std::byte* to) {
    constexpr Index kShortGap = 4096;  // a disk delivers whole pages: less is not worth skipping
    constexpr Index kSieveBytes = 1 << 18;  // stays in the cache
    if (walks.empty()) return file.read(offset, width, to);
    const Walk walk = walks.front();
    if (walks.size() > 1 || walk.from - width >= kShortGap || walk.from > kSieveBytes) {
        for (Index i = 0; i < walk.count; ++i)
            gather(file, offset + i * walk.from, walks.subspan(1), width, to + i * walk.to);
        return;
    }
    thread_local std::vector<std::byte> sieve(kSieveBytes);
    for (Index first = 0, most = kSieveBytes / walk.from; first < walk.count; first += most) {
        const Index rows = std::min(most, walk.count - first);
        file.read(offset + first * walk.from, (rows - 1) * walk.from + width, sieve.data());
        for (Index i = 0; i < rows; ++i)
            std::memcpy(to + (first + i) * walk.to, &sieve[i * walk.from], width);
    }
}

/// With the width known at compile time, each memcpy is one move. 0 stands for any other.
template <Index kWidth>
void copyPlane(Walk outer, Walk inner, Index width, const std::byte* from, std::byte* to) {
    for (Index i = 0; i < outer.count; ++i)
        for (Index j = 0; j < inner.count; ++j)
            std::memcpy(to + i * outer.to + j * inner.to, from + i * outer.from + j * inner.from,
                        kWidth != 0 ? kWidth : width);
}

/// `tile` is the innermost loop: a few times, so that both sides' cache lines get used up.
void copyTile(std::span<const Walk> walks, Walk tile, Index width, const std::byte* from,
              std::byte* to) {
    const Walk walk = walks.empty() ? Walk{1, 0, 0} : walks.front();
    if (walks.size() > 1) {
        for (Index i = 0; i < walk.count; ++i)
            copyTile(walks.subspan(1), tile, width, from + i * walk.from, to + i * walk.to);
        return;
    }
    const auto copy = width == 2   ? copyPlane<2>
                      : width == 4 ? copyPlane<4>
                      : width == 8 ? copyPlane<8>
                                   : copyPlane<0>;
    copy(walk, tile, width, from, to);
}

void transpose(const Copy& copy, const std::byte* from, std::byte* to) {
    constexpr Index kTile = 32;  // of 2 bytes each, they fill a cache line
    const Walk times = copy.walks.front();
    for (Index first = 0; first < times.count; first += kTile)
        copyTile(std::span(copy.walks).subspan(1),
                 {std::min(kTile, times.count - first), times.from, times.to}, copy.width,
                 from + first * times.from, to + first * times.to);
}

}  // namespace

Index SampleLayout::bytesPerTime(Index channels) const {
    Index bytes = elementBytes * channels;
    for (const Axis& axis : inputAxes) bytes *= axis.count;
    return bytes;
}

void SampleLayout::read(const InputFile& file, Index start, const Window& window,
                        std::byte* samples) const {
    std::vector<Axis> axes{{window.times, timeStep}, {window.channels, channelStep}};
    axes.insert(axes.end(), inputAxes.begin(), inputAxes.end());

    // Between the steps, the window lies without gaps, but with its axes in the file's order.
    std::vector<Walk> gathering, transposing;
    Index ourStep = window.times * bytesPerTime(window.channels);
    const Index bytes = ourStep;
    for (const Axis& axis : axes) {
        Index packedStep = elementBytes;
        for (const Axis& other : axes) packedStep *= other.step < axis.step ? other.count : 1;
        ourStep /= axis.count;
        gathering.push_back({axis.count, axis.step, packedStep});
        transposing.push_back({axis.count, packedStep, ourStep});
    }
    std::sort(gathering.begin(), gathering.end(), [](Walk a, Walk b) { return a.from > b.from; });
    const Copy first = joined(gathering, elementBytes), second = joined(transposing, elementBytes);

    const Index offset = start + window.firstTime * timeStep + window.firstChannel * channelStep;
    if (second.walks.empty()) return gather(file, offset, first.walks, first.width, samples);
    thread_local std::vector<std::byte> packed;
    packed.resize(std::max<Index>(std::ssize(packed), bytes));
    gather(file, offset, first.walks, first.width, packed.data());
    transpose(second, packed.data(), samples);
}

void SampleLayout::readBlocks(const InputFile& file, Index blockTimes, const Window& window,
                              std::byte* samples,
                              const std::function<Index(Index)>& startOf) const {
    for (Index done = 0; done < window.times;) {
        const Index time = window.firstTime + done, skipped = time % blockTimes;
        const Index times = std::min(blockTimes - skipped, window.times - done);
        read(file, startOf(time / blockTimes),
             {skipped, times, window.firstChannel, window.channels},
             samples + done * bytesPerTime(window.channels));
        done += times;
    }
}

// ---- Headers of text ----

namespace {

std::string_view withoutBlanks(std::string_view words) {
    constexpr std::string_view kBlanks = " \t\r";
    words.remove_prefix(std::min(words.find_first_not_of(kBlanks), words.size()));
    return words.substr(0, words.find_last_not_of(kBlanks) + 1);
}

/// Errors quote values, and a damaged header's may hold anything. None that we use is changed.
std::string quotable(std::string_view value) {
    constexpr std::size_t kLongest = 100;
    std::string result(value.substr(0, kLongest));
    std::replace_if(
        result.begin(), result.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
    return value.size() > kLongest ? result + "..." : result;
}

}  // namespace

void TextHeader::add(std::string_view key, std::string_view value) {
    entries_.emplace_back(withoutBlanks(key), quotable(withoutBlanks(value)));
}

std::string TextHeader::word(std::string_view key) const {
    if (const auto given = given_->values.find(std::string(key)); given != given_->values.end()) {
        given_->asked.insert(given->first);
        return quotable(given->second);
    }
    const std::string* found = nullptr;
    for (const auto& [name, value] : entries_) {
        if (name != key) continue;
        if (found != nullptr && *found != value)
            fail("the header gives ", key, " twice, as '", *found, "' and as '", value,
                 "'; say which with --header ", key, "=VALUE");
        found = &value;
    }
    return found != nullptr ? *found : "";
}

std::optional<double> TextHeader::number(std::string_view key) const {
    const std::string value = word(key);
    char* end = nullptr;
    const double result = std::strtod(value.c_str(), &end);
    if (value.empty() || *end != '\0' || !std::isfinite(result)) return std::nullopt;
    return result;
}

Index TextHeader::integer(std::string_view key, Index least, Index most,
                          std::optional<Index> absent) const {
    if (word(key).empty()) {
        if (!absent) fail("the header has no ", key, "; give it with --header ", key, "=VALUE");
        return *absent;
    }
    const std::optional<double> value = number(key);
    if (!value || *value != std::floor(*value) || *value < double(least) || *value > double(most))
        fail(key, " is '", word(key), "', but must be a whole number from ", least, " to ", most);
    return Index(*value);
}

// ---- .npy ----
//
// Complex (times, channels, inputs), or integers with one more axis, of 2, for the real and the
// imaginary part.

NpyHeader peekNpyHeader(const InputFile& file) {
    constexpr Index kMostHeaderBytes = 1 << 17;  // a plain array's takes 128
    return parseNpyHeader(file.peek(0, kMostHeaderBytes));
}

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
    const std::vector<Index> steps = npySteps(header, bytesInFile);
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

Recording openNpyRecording(const InputFile& file) {
    const NpyHeader header = peekNpyHeader(file);
    requireSamples(header);
    auto stated = double(header.type.bytes);  // as an integer, it could overflow
    for (const Index size : header.shape) stated *= double(size);
    const bool padded =
        stated < double(file.size()) && onlyZerosFollow(file, header.dataStart + Index(stated));
    const SampleLayout layout =
        layoutOf(header, padded ? Index(stated) : file.size() - header.dataStart);
    const bool complex = header.type.kind == NumberType::Complex;
    const Index partBytes = header.type.bytes / (complex ? 2 : 1);

    Recording recording;
    if (padded) notePadding(recording, file, header.dataStart + Index(stated));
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

// ---- Any format ----

Recording openByContent(const InputFile& file, GivenKeys& given, Repeats repeats) {
    constexpr Index kHeadBytes = 1 << 16;
    const std::string head = file.peek(0, kHeadBytes);
    if (head.starts_with("\x93NUMPY") || head.starts_with("PK\3\4")) return openNpyRecording(file);
    if (looksLikeTbx(head)) return openTbx(file, repeats);
    if (looksLikeGuppi(head)) return openGuppi(file, given);
    if (looksLikeDada(head)) return openDada(file, given);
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

Index startOfLastRun(const InputFile& file, Index from) {
    constexpr Index kPiece = 1 << 16;
    const char last = file.peek(file.size() - 1, 1).front();
    for (Index end = file.size(); end > from; end -= kPiece) {
        const Index begin = std::max(from, end - kPiece);
        const std::size_t other = file.peek(begin, end - begin).find_last_not_of(last);
        if (other != std::string::npos) return begin + Index(other) + 1;
    }
    return from;
}

bool onlyZerosFollow(const InputFile& file, Index end) {
    return end < file.size() && file.peek(end, 1).front() == '\0' &&
           startOfLastRun(file, end) == end;
}

void notePadding(Recording& recording, const InputFile& file, Index end) {
    recording.warnings.push_back("the last " + std::to_string(file.size() - end) +
                                 " bytes are padding, and are left out");
}

void noteMissing(Recording& recording, const std::string& pieces, Index present, Index places) {
    if (present < places)
        recording.warnings.push_back(pieces + " are missing (" + std::to_string(places - present) +
                                     " of " + std::to_string(places) +
                                     "), and read as zeros, which lower the mean power");
}

void shareReading(Index count, Index bytes, const std::function<void(Index, Index)>& work) {
    // One core copies from the page cache more slowly than a GPU correlates.
    constexpr Index kBytesPerThread = 1 << 21;
    const Index parts = std::min({Index{threadCount()}, count, ceilDiv(bytes, kBytesPerThread)});
    if (parts == 0) return;
    std::vector<std::exception_ptr> errors(parts);  // none may leave a parallel loop
    parallelFor(parts, int(parts), [&](Index part, int /*thread*/) {
        try {
            work(count * part / parts, count * (part + 1) / parts);
        } catch (...) {
            errors[part] = std::current_exception();
        }
    });
    for (const std::exception_ptr& error : errors)
        if (error) std::rethrow_exception(error);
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

Recording openRecording(const std::string& path, const RecordingOptions& options) {
    return naming(path, [&] {
        GivenKeys given{options.header};
        Recording recording = openByContent(InputFile(path), given, options.repeats);
        for (const auto& [key, value] : given.values)
            if (!given.asked.contains(key))
                fail("--header gives ", key, ", which has no part in reading this ",
                     recording.format, " file");
        recording.path = path;
        requireTimeFits(recording.channels, recording.inputs, recording.type);
        return recording;
    });
}

void Recording::read(const Window& window, std::byte* samples) const {
    if (std::min({window.firstTime, window.times, window.firstChannel, window.channels}) < 0 ||
        window.times > times - window.firstTime || window.channels > channels - window.firstChannel)
        fail(path, ": cannot read past its ", times, " times and ", channels, " channels");
    const Index bytesPerTime = window.channels * inputs * sampleBytes(type);
    naming(path, [&] {
        shareReading(window.times, window.times * bytesPerTime, [&](Index begin, Index end) {
            fill({window.firstTime + begin, end - begin, window.firstChannel, window.channels},
                 samples + begin * bytesPerTime);
        });
    });
}

}  // namespace tensorf::inline linked::detail
