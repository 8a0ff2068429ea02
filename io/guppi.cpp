// GUPPI raw: blocks of [antenna][channel][time][polarisation], each behind a header of its own,
// which is 80-byte cards such as "NBITS   =    8" or "NBITS   = '8   '", up to one that says END.
// A block begins by repeating the last OVERLAP times of the one before, and PKTIDX gives its place.
#include <cmath>
#include <cstring>
#include <numeric>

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

/// Nothing if the file, or at `end` its content, ends before the header does.
std::optional<BlockHeader> readHeader(const InputFile& file, Index start, Index end,
                                      GivenKeys& given) {
    constexpr Index kCardsAtOnce = 128;  // most headers have fewer
    BlockHeader header{TextHeader(given)};
    std::string cards;
    for (Index count = 0; count < kMostCards; ++count) {
        if (count % kCardsAtOnce == 0)
            cards = file.peek(start + count * kCardBytes, kCardsAtOnce * kCardBytes);
        const auto card =
            std::string_view(cards).substr(count % kCardsAtOnce * kCardBytes, kCardBytes);
        if (std::ssize(card) < kCardBytes) return std::nullopt;
        if (card.starts_with("END     ")) {
            header.padded = header.cards.integer("DIRECTIO", 0, INT32_MAX, 0) != 0;
            header.dataStart =
                start + roundUp((count + 1) * kCardBytes, header.padded ? kSector : 1);
            return header;
        }
        if (start + (count + 1) * kCardBytes > end) return std::nullopt;
        // A card before the first means that a block was cut, and has run on into this header.
        if (count == 0 &&
            (!looksLikeGuppi(card) ||
             (start > 0 && looksLikeGuppi(file.peek(start - kCardBytes, kCardBytes)))))
            fail("there is no header at byte ", start, ", where BLOCSIZE puts the next one");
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

/// NPOL 4 counts the real and the imaginary parts of two polarisations, and so to baseband 2 is
/// one. To rawspec it is two, as it is to the arrays' recorders, whose files baseband does not
/// write.
Index polarisationsOf(const TextHeader& cards, Index antennas) {
    const Index streams = cards.integer("NPOL", 1, 4);
    if (streams == 3) fail("NPOL is 3, but must be 1, 2 or 4");
    const std::string packets = cards.word("PKTFMT");
    const bool ofAnArray = antennas > 1 || packets == "ATASNAPV" || packets == "SPEAD";
    if (streams == 2 && !ofAnArray && !cards.isGiven("NPOL"))
        fail("NPOL is 2, which is one polarisation to baseband and two to rawspec; give the ",
             "number of polarisations with --header NPOL=1 or --header NPOL=2");
    return std::min<Index>(streams, 2);
}

Index antennasOf(const TextHeader& cards) {
    const Index antennas = cards.integer("NANTS", 1, kMostAntennas, 1);
    const Index beams = cards.integer("NBEAMS", -1, kMostAntennas, 0);
    if (beams > 0 && beams != antennas && !cards.isGiven("NANTS"))
        fail("OBSNCHAN may count the channels of NBEAMS or of NANTS; give --header NANTS=", beams,
             " for beams, or --header NANTS=", antennas, " for antennas");
    return antennas;
}

Block blockOf(const TextHeader& cards) {
    requireComplexIntegers(cards);
    const Index bits = cards.integer("NBITS", 1, 64, 8);
    if (bits != 4 && bits != 8 && bits != 16) fail("NBITS is ", bits, ", but we read 4, 8 and 16");
    const Index rows = cards.integer("OBSNCHAN", 1, kMostChannels);  // of all antennas together

    Block block{};
    block.type = bits == 4 ? SampleType::Ci4 : bits == 8 ? SampleType::Ci8 : SampleType::Ci16;
    block.bytes = cards.integer("BLOCSIZE", 1, Index{1} << 40);
    block.antennas = antennasOf(cards);
    block.channels = rows / block.antennas;
    block.polarisations = polarisationsOf(cards, block.antennas);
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

/// Where a block's samples begin in the file, and its PKTIDX, counted from the first block's.
struct BlockPlace {
    Index start, packet;
};

/// Headers seldom change their length, and blocks are seldom lost, so a few runs of evenly spaced
/// blocks describe a file of any size.
class Places {
public:
    Index count() const { return count_; }
    Index lastPacket() const { return last_.packet; }

    /// Their packets must rise.
    void add(BlockPlace place) {
        const BlockPlace step{place.start - last_.start, place.packet - last_.packet};
        Run* run = runs_.empty() ? nullptr : &runs_.back();
        if (run != nullptr && step.start == run->step.start && step.packet == run->step.packet)
            run->lastPacket = place.packet;
        else
            runs_.push_back({place, step, place.packet});
        last_ = place;
        ++count_;
    }

    /// The first block at or after a packet, which is no later than the last.
    BlockPlace from(Index packet) const {
        const Run& run = *std::ranges::lower_bound(runs_, packet, {}, &Run::lastPacket);
        const Index steps =
            packet <= run.first.packet ? 0 : ceilDiv(packet - run.first.packet, run.step.packet);
        return {run.first.start + steps * run.step.start,
                run.first.packet + steps * run.step.packet};
    }

private:
    struct Run {
        BlockPlace first, step;
        Index lastPacket;
    };
    std::vector<Run> runs_;
    BlockPlace last_{0, 0};
    Index count_ = 0;
};

struct Survey {
    Places places;
    bool counts = false;  // whether PKTIDX rises; if not, the places count the blocks instead
    Index leastRise = INT64_MAX, commonRise = 0;

    void add(Index start, Index rise) {
        if (places.count() == 0) return places.add({start, 0});
        if (places.count() == 1) counts = rise > 0;
        if (counts ? rise <= 0 : rise != 0)
            fail("PKTIDX changes by ", rise, " at block ", places.count(), ", so recordings were ",
                 "joined or blocks are out of order; --header PKTIDX=0 takes the blocks as they ",
                 "come, without gaps");
        leastRise = std::min(leastRise, rise), commonRise = std::gcd(commonRise, rise);
        places.add({start, places.lastPacket() + (counts ? rise : 1)});
    }
};

/// Walks from header to header.
Survey findBlocks(const InputFile& file, const Block& first, GivenKeys& given,
                  Recording& recording) {
    constexpr Index kMostPacket = Index{1} << 53;  // a double holds every whole number up to it
    const Index content = startOfLastRun(file, 0);
    Survey survey;
    std::optional<double> band;
    for (Index at = 0, packet = 0; at < file.size();) {
        if (at > 0 && at >= content) {
            notePadding(recording, file, at);
            break;
        }
        const std::optional<BlockHeader> header = readHeader(file, at, content, given);
        const Index count = survey.places.count();
        if (header && blockOf(header->cards) != first)
            fail("block ", count, " has other sizes or another layout than the first");
        if (header && at == 0) band = header->cards.number("OBSFREQ");
        if (header && header->cards.number("OBSFREQ") != band)
            fail("block ", count, " has another OBSFREQ than the first");
        if (!header || file.size() - header->dataStart < first.bytes) {
            const Index left = header ? std::max<Index>(0, file.size() - header->dataStart) : 0;
            if (count == 0) wholeUnits(recording, left, first.bytes, "block");  // throws
            recording.warnings.push_back("the last block is cut short (" + std::to_string(left) +
                                         " of " + std::to_string(first.bytes) +
                                         " bytes) and is left out");
            break;
        }
        const Index next = header->cards.integer("PKTIDX", -kMostPacket, kMostPacket, packet);
        survey.add(header->dataStart, next - packet);
        packet = next;
        at = header->dataStart + first.bytes;
        if (header->padded && !looksLikeGuppi(file.peek(at, kCardBytes)))  // some pad blocks too
            at = header->dataStart + roundUp(first.bytes, kSector);
    }
    return survey;
}

/// By how much PKTIDX rises from one block to the next, if none is lost. Some recorders say so in
/// PIPERBLK. Others count packets of PKTSIZE bytes, and others times, whatever PKTSIZE says.
Index packetsPerBlock(const TextHeader& cards, const Block& block, const Survey& survey) {
    const Index stated = cards.integer("PIPERBLK", 0, Index{1} << 40, 0);
    if (!survey.counts) return 1;
    const Index step = stated > 0 ? stated : survey.leastRise;
    if (survey.commonRise % step != 0)
        fail("PKTIDX does not rise by whole blocks of ", step,
             "; give its rise for one block with ",
             "--header PIPERBLK=N, or take the blocks as they come with --header PKTIDX=0");
    const Index fresh = block.times - block.overlap, freshBytes = block.bytes / block.times * fresh;
    const double packets = double(freshBytes) / cards.number("PKTSIZE").value_or(0);
    if (stated == 0 && step != fresh && packets >= 1 && packets < double(step) &&
        packets == std::floor(packets) && step % Index(packets) == 0)
        fail("PKTIDX rises by ", step, ", but a block holds ", Index(packets), " packets of ",
             "PKTSIZE; give --header PIPERBLK=", Index(packets), " if blocks were lost, or ",
             "--header PIPERBLK=", step, " if PKTIDX counts something else");
    return step;
}

/// Block i holds `block.times` times from i · fresh on, of which a later block repeats the last.
/// What no block holds is zeros.
void readWindow(const InputFile& file, const Block& block, const Places& places, Index step,
                const Window& window, std::byte* samples) {
    const SampleLayout layout = layoutOf(block);
    const Index fresh = block.times - block.overlap, end = window.firstTime + window.times;
    const Index bytesPerTime = layout.bytesPerTime(window.channels);
    for (Index time = window.firstTime; time < end;) {
        const BlockPlace place =
            places.from(std::max<Index>(time - block.overlap, 0) / fresh * step);
        const Index begin = place.packet / step * fresh;
        const Index times = std::min(time < begin ? begin : begin + block.times, end) - time;
        if (time < begin)
            std::memset(samples, 0, times * bytesPerTime);
        else
            layout.read(file, place.start,
                        {time - begin, times, window.firstChannel, window.channels}, samples);
        time += times, samples += times * bytesPerTime;
    }
}

void setFrequencies(Recording& recording, const TextHeader& cards, const Block& block) {
    const std::optional<double> step = cards.number("CHAN_BW"), width = cards.number("OBSBW");
    const auto channels = double(block.channels);
    setBand(recording, cards.number("OBSFREQ"), step || !width ? step : *width / channels);
    const auto spans = [&](double count) {
        return std::abs(*step * count - *width) <= 0.01 * std::abs(*width);
    };
    if (step && width && !spans(channels) && !spans(channels * double(block.antennas)))
        recording.bandInDoubt = "CHAN_BW is " + cards.word("CHAN_BW") + ", but OBSBW is " +
                                cards.word("OBSBW") + " for " + std::to_string(block.channels) +
                                " channels";
}

}  // namespace

bool looksLikeGuppi(std::string_view head) {
    const std::string_view card = head.substr(0, kCardBytes);
    return std::ssize(card) == kCardBytes && card[kKeyBytes] == '=' &&
           std::all_of(card.begin(), card.end(), [](char c) { return c >= ' ' && c <= '~'; });
}

Recording openGuppi(const InputFile& file, GivenKeys& given) {
    const std::optional<BlockHeader> header = readHeader(file, 0, file.size(), given);
    if (!header) fail("there is no whole block: the first header is cut short, before its END");
    const TextHeader& cards = header->cards;
    if (cards.word("SIMPLE") == "T") fail("this is a FITS file, and not GUPPI raw");
    const Block block = blockOf(cards);

    Recording recording;
    const Survey survey = findBlocks(file, block, given, recording);
    const Index step = packetsPerBlock(cards, block, survey);
    const Index present = survey.places.count(), blocks = survey.places.lastPacket() / step + 1;
    if (blocks > kMostPlacesPerPiece * present)
        fail("by PKTIDX its ", present, " blocks are scattered over ", blocks, ", and fill less ",
             "than 1 % of them; --header PKTIDX=0 takes them as they come, without gaps");
    noteMissing(recording, "blocks", present, blocks);
    recording.format = "GUPPI raw";
    recording.type = block.type;
    recording.times = block.overlap + blocks * (block.times - block.overlap);
    recording.channels = block.channels;
    recording.inputs = block.antennas * block.polarisations;
    setFrequencies(recording, cards, block);
    recording.fill = [=, places = survey.places](const Window& window, std::byte* samples) {
        readWindow(file, block, places, step, window, samples);
    };
    return recording;
}

}  // namespace tensorf::inline linked::detail
