// LWA TBX: network packets, saved as they came. Each frame holds a few channels at one time, as
// [channel][stand][polarisation] in ci4, behind a big-endian header:
//
//     byte  0            4   12             16      18        20
//           DE C0 DE 5C  08  first channel  stands  channels  time tag (196 MHz ticks)
//
// Frames may be out of order, missing or repeated, so only their headers say where they belong.
#include <cstring>
#include <numeric>

#include "io/recording_formats.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kHeaderBytes = 28;
constexpr int kTbxId = 8;
constexpr Index kTicks = 8192;  // from one of a channel's samples to the next
constexpr double kChannelHz = 196e6 / kTicks;

Index bigEndian(const char* bytes, int count) {
    std::uint64_t value = 0;
    for (int i = 0; i < count; ++i) value = value << 8 | std::uint8_t(bytes[i]);
    return Index(value);
}

struct Frame {
    Index firstChannel, stands, channels, tag;
    const char* samples;

    explicit Frame(const char* bytes)
        : firstChannel(bigEndian(bytes + 12, 4)),
          stands(bigEndian(bytes + 16, 2)),
          channels(bigEndian(bytes + 18, 2)),
          tag(bigEndian(bytes + 20, 8)),
          samples(bytes + kHeaderBytes) {}
};

/// The least and the most of some numbers, and the largest step that leads to them all.
struct Spread {
    Index least = INT64_MAX, most = -1, step = 0;

    void add(Index value) {
        if (most >= 0) step = std::gcd(step, value - least);
        least = std::min(least, value), most = std::max(most, value);
    }
};

/// The frames of a file. An index of every one would grow with the file, so it is cut into a
/// bounded number of stretches, and only each one's range of time tags is kept.
struct Frames {
    InputFile file;
    Index stands, channels;  // of each frame
    Index count = 0, perStretch = 1;
    std::vector<Spread> stretches{};
    Spread tags{}, firstChannels{};
    bool inOrder = true;  // by time and then by channel, and so without repeats

    Index bytes() const { return kHeaderBytes + channels * stands * 2; }
    Index times() const { return (tags.most - tags.least) / tags.step + 1; }
    Index bands() const { return (firstChannels.most - firstChannels.least) / channels + 1; }

    /// Calls visit(frame, number) for frames begin to end - 1.
    template <class Visit>
    void each(Index begin, Index end, const Visit& visit) const {
        const Index atOnce = ceilDiv(1 << 18, bytes());  // stays in the cache
        std::vector<char> buffer(std::min(atOnce, end - begin) * bytes());
        for (Index first = begin; first < end; first += atOnce) {
            const Index loaded = std::min(atOnce, end - first);
            file.read(first * bytes(), loaded * bytes(), buffer.data());
            for (Index i = 0; i < loaded; ++i)
                visit(checked(&buffer[i * bytes()], first + i), first + i);
        }
    }

    /// Calls visit(frame, time, channel) for the frames of some times, counted from the first.
    template <class Visit>
    void eachAtTimes(Index firstTime, Index timeCount, const Visit& visit) const {
        const Index from = tags.least + firstTime * tags.step;
        const Index to = from + (timeCount - 1) * tags.step;
        const auto wanted = [&](Index i) {
            return i < std::ssize(stretches) && stretches[i].least <= to &&
                   stretches[i].most >= from;
        };
        for (Index begin = 0, end = 0; begin < std::ssize(stretches); begin = ++end) {
            while (wanted(end)) ++end;
            if (end == begin) continue;
            each(begin * perStretch, std::min(count, end * perStretch),
                 [&](const Frame& frame, Index) {
                     if (frame.tag >= from && frame.tag <= to)
                         visit(frame, (frame.tag - from) / tags.step,
                               frame.firstChannel - firstChannels.least);
                 });
        }
    }

    Frame checked(const char* start, Index number) const {
        const Frame frame(start);
        if (!looksLikeTbx({start, kHeaderBytes}) || start[4] != kTbxId || frame.tag < 0 ||
            frame.tag == INT64_MAX)
            fail("frame ", number, ", at byte ", number * bytes(), ", has no valid TBX header");
        if (frame.stands != stands || frame.channels != channels)
            fail("frame ", number, " has ", frame.stands, " stands and ", frame.channels,
                 " channels, but the first has ", stands, " and ", channels);
        return frame;
    }
};

void survey(Frames& frames) {
    constexpr Index kMostStretches = 1 << 16;
    frames.perStretch = ceilDiv(frames.count, kMostStretches);
    frames.stretches.resize(ceilDiv(frames.count, frames.perStretch));
    std::pair<Index, Index> last{-1, -1};
    frames.each(0, frames.count, [&](const Frame& frame, Index number) {
        frames.stretches[number / frames.perStretch].add(frame.tag);
        frames.tags.add(frame.tag);
        frames.firstChannels.add(frame.firstChannel);
        frames.inOrder = frames.inOrder && last < std::pair(frame.tag, frame.firstChannel);
        last = {frame.tag, frame.firstChannel};
    });
    frames.tags.step = std::max<Index>(frames.tags.step, 1);

    if (frames.firstChannels.step % frames.channels != 0)
        fail("the frames' first channels are not whole frames of ", frames.channels, " apart");
    const Index mostTimes = kMostPlacesPerPiece * frames.count / frames.bands();
    // Losses may be regular too. Only times that lie far apart are snapshots, and follow each
    // other.
    if (frames.tags.step % kTicks == 0 &&
        (frames.tags.most - frames.tags.least) / kTicks < mostTimes)
        frames.tags.step = kTicks;
    if (frames.times() > mostTimes)
        fail("its ", frames.count, " frames are scattered over ", frames.times(), " times and ",
             frames.bands() * frames.channels, " channels, and fill less than 1 % of them; ",
             "a header is damaged, or several captures were joined");
}

/// A frame that the network delivered twice leaves one reading, but two that differ do not.
Index distinctFrames(const Frames& frames, Repeats repeats) {
    if (frames.inOrder) return frames.count;
    const Index atOnce = ceilDiv(1 << 20, frames.bands());  // times, for 8 MiB of hashes
    Index distinct = 0;
    for (Index first = 0; first < frames.times(); first += atOnce) {
        const Index times = std::min(atOnce, frames.times() - first);
        std::vector<std::size_t> hashes(times * frames.bands());  // 0: none has come
        frames.eachAtTimes(first, times, [&](const Frame& frame, Index time, Index channel) {
            const std::string_view samples(frame.samples, frames.bytes() - kHeaderBytes);
            const std::size_t hash = std::hash<std::string_view>()(samples) | 1;
            std::size_t& seen = hashes.at(time * frames.bands() + channel / frames.channels);
            if (seen != 0 && seen != hash && repeats == Repeats::Refuse)
                fail("two frames differ that both claim time ", first + time, " and channel ",
                     channel, "; give --repeats first or --repeats last");
            distinct += seen == 0 ? 1 : 0;
            seen = hash;
        });
    }
    return distinct;
}

void readWindow(const Frames& frames, Repeats repeats, const Window& window, std::byte* samples) {
    const Index inputs = 2 * frames.stands;
    std::memset(samples, 0, window.times * window.channels * inputs);
    std::vector<bool> filled(window.times * window.channels);  // by a frame that starts there
    frames.eachAtTimes(
        window.firstTime, window.times, [&](const Frame& frame, Index time, Index channel) {
            const Index begin = std::max(channel, window.firstChannel);
            const Index end =
                std::min(channel + frame.channels, window.firstChannel + window.channels);
            const Index place = time * window.channels + begin - window.firstChannel;
            if (begin >= end || (repeats == Repeats::First && filled[place])) return;
            filled[place] = true;
            std::memcpy(samples + place * inputs, frame.samples + (begin - channel) * inputs,
                        (end - begin) * inputs);
        });
}

/// Where the padding begins, if there is any: after the last frame that has its time tag.
Index endOfFrames(const Frames& frames) {
    constexpr Index kTagAt = 20;
    const Index content = std::max<Index>(startOfLastRun(frames.file, 0) - kTagAt, 1);
    return std::min(frames.file.size(), roundUp(content, frames.bytes()));
}

}  // namespace

bool looksLikeTbx(std::string_view head) { return head.starts_with("\xde\xc0\xde\x5c"); }

Recording openTbx(const InputFile& file, Repeats repeats) {
    const std::string head = file.peek(0, kHeaderBytes);
    if (std::ssize(head) < kHeaderBytes) fail("there is no whole frame: its header is cut short");
    if (head[4] != kTbxId)  // all the LWA's formats start with the same four bytes
        fail("this is an LWA recording with the frame ID ", +std::uint8_t(head[4]),
             ", such as TBF, TBN, DRX or COR, but we read only TBX (ID 8)");
    const Frame first(head.data());
    if (first.stands == 0 || first.channels == 0)
        fail("the first frame has ", first.stands, " stands and ", first.channels, " channels");
    requireTimeFits(first.channels, 2 * first.stands, SampleType::Ci4);  // before a frame is read

    Recording recording;
    Frames frames{file, first.stands, first.channels};
    const Index end = endOfFrames(frames);
    if (end < file.size()) notePadding(recording, file, end);
    frames.count = wholeUnits(recording, end, frames.bytes(), "frame");
    survey(frames);
    const Index distinct = distinctFrames(frames, repeats),
                places = frames.times() * frames.bands();
    noteMissing(recording, "frames", distinct, places);
    if (distinct < frames.count)
        recording.warnings.push_back("frames are repeated (" +
                                     std::to_string(frames.count - distinct) +
                                     " too many); each counts once");
    recording.format = "LWA TBX";
    recording.type = SampleType::Ci4;
    recording.times = frames.times();
    recording.channels = frames.bands() * frames.channels;
    recording.inputs = 2 * frames.stands;
    recording.firstHz = double(frames.firstChannels.least) * kChannelHz;
    recording.stepHz = kChannelHz;
    recording.fill = [frames = std::move(frames), repeats](const Window& window,
                                                           std::byte* samples) {
        readWindow(frames, repeats, window, samples);
    };
    return recording;
}

}  // namespace tensorf::inline linked::detail
