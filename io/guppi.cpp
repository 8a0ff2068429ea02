// GUPPI raw: blocks of [antenna][channel][time][polarisation], each behind a header of its own,
// which is 80-byte cards such as "NBITS   =    8" or "NBITS   = '8   '", up to one that says END.
// A block begins by repeating the last OVERLAP times of the one before.
#include <cmath>
#include <map>

#include "io/recording_formats.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kCardBytes = 80, kKeyBytes = 8, kMostCards = 4096;
constexpr Index kSector = 512;  // with DIRECTIO, what is written is padded to whole sectors

struct BlockHeader {
    TextHeader cards;
    bool padded = false;
    Index dataStart = 0;
};

void addCard(TextHeader& cards, std::string_view card) {
    if (card[kKeyBytes] != '=') return;  // a comment
    std::string_view value = card.substr(kKeyBytes + 1);
    value.remove_prefix(std::min(value.find_first_not_of(' '), value.size()));
    const bool quoted = value.starts_with('\'');
    if (quoted) value.remove_prefix(1);
    cards.add(card.substr(0, kKeyBytes), value.substr(0, value.find(quoted ? '\'' : '/')));
}

/// Nothing if the file ends before the header does.
std::optional<BlockHeader> readHeader(const InputFile& file, Index start) {
    constexpr Index kCardsAtOnce = 128;  // most headers have fewer
    BlockHeader header;
    std::string cards;
    for (Index count = 0; count < kMostCards; ++count) {
        if (count % kCardsAtOnce == 0)
            cards = file.peek(start + count * kCardBytes, kCardsAtOnce * kCardBytes);
        const auto card =
            std::string_view(cards).substr(count % kCardsAtOnce * kCardBytes, kCardBytes);
        if (std::ssize(card) < kCardBytes) return std::nullopt;
        if (count == 0 && !looksLikeGuppi(card))
            fail("there is no header at byte ", start, ", where BLOCSIZE puts the next one");
        if (card.starts_with("END     ")) {
            header.padded = header.cards.integer("DIRECTIO", 0, INT32_MAX, 0) != 0;
            header.dataStart =
                start + roundUp((count + 1) * kCardBytes, header.padded ? kSector : 1);
            return header;
        }
        addCard(header.cards, card);
    }
    fail("the header at byte ", start, " has no END within the limit of ", kMostCards, " cards");
}

/// What a header says of its block. All of a file's must say the same.
struct Block {
    SampleType type;
    Index bytes, antennas, channels, polarisations, times, overlap;
    bool timeFirst;

    bool operator==(const Block&) const = default;
};

void requireComplexIntegers(const TextHeader& cards) {
    const std::string packets = cards.word("PKTFMT"), numbers = cards.word("DATATYPE");
    const std::array known{"", "1SFA", "SIMPLE", "GUPPI", "ATASNAPV", "SPEAD"};
    if (std::find(known.begin(), known.end(), packets) == known.end())
        fail("PKTFMT is ", packets, ", a layout that we do not know");
    if (!numbers.empty() && numbers != "INTEGER")
        fail("DATATYPE is ", numbers, ", but we read only INTEGER");
    // No key says so, but a lone channel is real unless it is sampled once for each 1/bandwidth.
    const double step = cards.number("TBIN").value_or(0) * cards.number("OBSBW").value_or(0) * 1e6;
    if (cards.number("OBSNCHAN") == 1 && std::abs(step) < 0.75)
        fail("OBSNCHAN is 1 and TBIN is not 1/OBSBW, so the samples are real and not complex");
}

Block blockOf(const TextHeader& cards) {
    requireComplexIntegers(cards);
    const Index bits = cards.integer("NBITS", 1, 64, 8), streams = cards.integer("NPOL", 1, 4);
    if (bits != 4 && bits != 8 && bits != 16) fail("NBITS is ", bits, ", but we read 4, 8 and 16");
    if (streams == 3) fail("NPOL is 3, but must be 1, 2 or 4");
    const Index rows = cards.integer("OBSNCHAN", 1, kMostChannels);  // of all antennas together

    Block block{};
    block.type = bits == 4 ? SampleType::Ci4 : bits == 8 ? SampleType::Ci8 : SampleType::Ci16;
    block.bytes = cards.integer("BLOCSIZE", 1, Index{1} << 40);
    block.antennas = cards.integer("NANTS", 1, kMostAntennas, 1);
    block.channels = rows / block.antennas;
    block.polarisations = std::min<Index>(streams, 2);  // 4 counts their real and imaginary parts
    block.timeFirst = cards.word("PKTFMT") == "SIMPLE";
    const Index bytesPerTime = rows * block.polarisations * sampleBytes(block.type);
    if (rows % block.antennas != 0)
        fail("OBSNCHAN is ", rows, ", which NANTS (", block.antennas, ") does not divide");
    if (block.bytes % bytesPerTime != 0)
        fail("BLOCSIZE is ", block.bytes, ", which is no whole number of times of ", bytesPerTime,
             " bytes");
    if (block.timeFirst && block.antennas > 1)
        fail("PKTFMT is SIMPLE, which we know only for one antenna");
    block.times = block.bytes / bytesPerTime;
    block.overlap = cards.integer("OVERLAP", 0, block.times - 1, 0);
    return block;
}

SampleLayout layoutOf(const Block& block) {
    const Index sample = sampleBytes(block.type), pair = block.polarisations * sample;
    if (block.timeFirst)
        return {sample, block.channels * pair, pair, {{block.polarisations, sample}}};
    const Index row = block.times * pair;
    return {
        sample, pair, row, {{block.antennas, block.channels * row}, {block.polarisations, sample}}};
}

/// Where each block's samples begin. Headers seldom change their length, so a few runs of evenly
/// spaced blocks describe a file of any size.
class BlockStarts {
public:
    Index count() const { return count_; }

    void add(Index start) {
        if (count_ == 0 || (*this)(count_) != start) runs_[count_] = {start, start - last_};
        last_ = start;
        ++count_;
    }

    Index operator()(Index block) const {
        const auto& [firstBlock, run] = *std::prev(runs_.upper_bound(block));
        return run.start + (block - firstBlock) * run.step;
    }

private:
    struct Run {
        Index start, step;
    };
    std::map<Index, Run> runs_;
    Index count_ = 0, last_ = 0;
};

/// Walks from header to header.
BlockStarts findBlocks(const InputFile& file, const Block& first, Recording& recording) {
    BlockStarts starts;
    std::optional<double> packet, packetStep;  // PKTIDX, which rises evenly unless blocks are lost
    std::optional<double> band;
    bool even = true;
    for (Index at = 0; at < file.size();) {
        const std::optional<BlockHeader> header = readHeader(file, at);
        if (header && blockOf(header->cards) != first)
            fail("block ", starts.count(), " has other sizes or another layout than the first");
        if (header && at == 0) band = header->cards.number("OBSFREQ");
        if (header && header->cards.number("OBSFREQ") != band)
            fail("block ", starts.count(), " has another OBSFREQ than the first");
        if (!header || file.size() - header->dataStart < first.bytes) {
            const Index left = header ? std::max<Index>(0, file.size() - header->dataStart) : 0;
            if (starts.count() == 0) wholeUnits(recording, left, first.bytes, "block");  // throws
            recording.warnings.push_back("the last block is cut short (" + std::to_string(left) +
                                         " of " + std::to_string(first.bytes) +
                                         " bytes) and is left out");
            break;
        }
        starts.add(header->dataStart);
        const std::optional<double> next = header->cards.number("PKTIDX");
        if (packet && next) {
            even = even && packetStep.value_or(*next - *packet) == *next - *packet;
            packetStep = *next - *packet;
        }
        packet = next;
        at = header->dataStart + first.bytes;
        if (header->padded && !looksLikeGuppi(file.peek(at, kCardBytes)))  // some pad blocks too
            at = header->dataStart + roundUp(first.bytes, kSector);
    }
    if (!even)
        recording.warnings.emplace_back(
            "PKTIDX rises unevenly, so blocks were lost; the others are joined without a gap");
    return starts;
}

}  // namespace

bool looksLikeGuppi(std::string_view head) {
    const std::string_view card = head.substr(0, kCardBytes);
    return std::ssize(card) == kCardBytes && card[kKeyBytes] == '=' &&
           std::all_of(card.begin(), card.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

Recording openGuppi(const InputFile& file) {
    const std::optional<BlockHeader> header = readHeader(file, 0);
    if (!header) fail("there is no whole block: the first header is cut short, before its END");
    const TextHeader& cards = header->cards;
    if (cards.word("SIMPLE") == "T") fail("this is a FITS file, and not GUPPI raw");
    const Block block = blockOf(cards);

    Recording recording;
    const BlockStarts starts = findBlocks(file, block, recording);
    const Index fresh = block.times - block.overlap;
    recording.format = "GUPPI raw";
    recording.type = block.type;
    recording.times = block.overlap + starts.count() * fresh;
    recording.channels = block.channels;
    recording.inputs = block.antennas * block.polarisations;
    std::optional<double> stepMHz = cards.number("CHAN_BW");
    if (const auto width = cards.number("OBSBW"); width && !stepMHz)
        stepMHz = *width / double(block.channels);
    setBand(recording, cards.number("OBSFREQ"), stepMHz);

    // The first block's overlap repeats nothing. After it, every block gives `fresh` times.
    recording.fill = [=, layout = layoutOf(block)](Window window, std::byte* samples) {
        Window lead = window;
        lead.times = std::clamp<Index>(block.overlap - window.firstTime, 0, window.times);
        if (lead.times > 0) layout.read(file, starts(0), lead, samples);
        window.firstTime += lead.times - block.overlap;
        window.times -= lead.times;
        layout.readBlocks(file, fresh, window,
                          samples + lead.times * layout.bytesPerTime(window.channels),
                          [&](Index i) { return starts(i) + block.overlap * layout.timeStep; });
    };
    return recording;
}

}  // namespace tensorf::inline linked::detail
