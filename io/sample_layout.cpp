// A window is read in two steps: its bytes are gathered in the file's order, with few and long
// reads, and then transposed in memory, unless that order is ours already.
#include "io/sample_layout.h"

#include <cstring>

namespace tensorf::inline linked::detail {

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

void swapBytes(std::span<std::byte> numbers, Index numberBytes) {
    for (auto number = numbers.begin(); number != numbers.end(); number += numberBytes)
        std::reverse(number, number + numberBytes);
}

}  // namespace tensorf::inline linked::detail
