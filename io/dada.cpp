// PSRDADA: HDR_SIZE bytes of "KEY value  # comment" lines, padded with zeros, then the samples.
// The header gives their sizes but often not their order, which may be the instrument's own.
#include <cstring>
#include <mutex>

#include "io/recording_formats.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kMostDadaHeaderBytes = 1 << 20;
constexpr Index kHeapTimes = 256;  // of MeerKAT's beamformer

struct Counts {
    Index channels, antennas, polarisations, sampleBytes;
    Index bytesPerTime() const { return channels * antennas * polarisations * sampleBytes; }
};

TextHeader parseLines(std::string_view lines, GivenKeys& given) {
    TextHeader header(given);
    lines = lines.substr(0, lines.find('\0'));
    if (lines.starts_with("\xef\xbb\xbf")) lines.remove_prefix(3);  // an editor's byte order mark
    for (std::size_t begin = 0, end = 0; begin < lines.size(); begin = end + 1) {
        end = std::min(lines.find_first_of("\r\n", begin), lines.size());
        std::string_view line = lines.substr(begin, end - begin);
        line = line.substr(0, line.find('#'));
        const std::size_t gap = line.find_first_of(" \t", line.find_first_not_of(" \t"));
        if (gap != line.npos) header.add(line.substr(0, gap), line.substr(gap));
    }
    return header;
}

std::string upperCase(std::string word) {
    for (char& letter : word) letter = char(std::toupper(static_cast<unsigned char>(letter)));
    return word;
}

SampleType sampleTypeOf(const TextHeader& header) {
    if (header.integer("NDIM", 1, 4) != 2)
        fail("NDIM is ", header.word("NDIM"), ", so the samples are not complex; ",
             "real voltages must go through a filter bank first");
    const std::string state = upperCase(header.word("STATE"));
    if (!state.empty() && state != "ANALYTIC")
        fail("STATE is ", header.word("STATE"), ", so the samples are not complex voltages");
    const std::string encoding = upperCase(header.word("ENCODING"));
    if (!encoding.empty() && encoding != "TWOSCOMPLEMENT")
        fail("ENCODING is ", header.word("ENCODING"), ", but we read only TWOSCOMPLEMENT");
    const Index bits = header.integer("NBIT", -64, 64);
    if (bits != 8 && bits != 16)
        fail("NBIT is ", bits, ", but we read 8 and 16: PSRDADA does not say how others are coded");
    return bits == 8 ? SampleType::Ci8 : SampleType::Ci16;
}

bool isBigEndian(const TextHeader& header) {
    const std::string endian = upperCase(header.word("ENDIAN"));
    if (!endian.empty() && endian != "LITTLE" && endian != "BIG")
        fail("ENDIAN is ", header.word("ENDIAN"), ", but must be LITTLE or BIG");
    return endian == "BIG";
}

/// Whether the samples are in MeerKAT's heaps. Throws for other instruments with their own ways.
bool hasHeaps(const TextHeader& header, const Counts& counts) {
    const std::string instrument = upperCase(header.word("INSTRUMENT"));
    if (instrument == "MKBF" && counts.antennas == 1 && counts.sampleBytes == 2) return true;
    if (instrument == "MKBF") fail("INSTRUMENT is MKBF, which we know only with NBIT 8 and NANT 1");
    for (const char* own : {"APOLLO", "APSR", "BPSR", "CASPSR", "CPSR", "DSPSR", "LOWCBF", "LUMP",
                            "MEDUSA", "MIDCBF", "MKBF", "MOPSR", "UWB"})
        if (instrument.starts_with(own))
            fail("INSTRUMENT is ", header.word("INSTRUMENT"),
                 ", which has a layout of its own that we do not know");
    return false;
}

/// ORDER names the axes, the slowest first: Time, Frequency, Antenna (or Signal), Polarisation.
SampleLayout orderedLayout(const TextHeader& header, const Counts& counts) {
    std::string order = upperCase(header.word("ORDER"));
    if (order.empty() &&
        (counts.channels > 1) + (counts.antennas > 1) + (counts.polarisations > 1) > 1)
        fail("the header has no ORDER, and writers differ on which axis comes first; ",
             counts.antennas > 1
                 ? "name the axes, the slowest first, as in --header ORDER=TFAP"
                 : "give --header ORDER=TFP (as DSPSR reads) or --header ORDER=TPF (as baseband "
                   "writes)");
    if (order.empty() && counts.bytesPerTime() > counts.sampleBytes &&
        header.number("RESOLUTION").value_or(0) > double(counts.bytesPerTime()))
        fail("RESOLUTION is ", header.word("RESOLUTION"), " and there is no ORDER, so the samples ",
             "may be in packets, which we do not read; if they come one time after another, give ",
             "--header ORDER=TFAP");
    if (order.empty()) order = "TFAP";

    std::replace(order.begin(), order.end(), 'S', 'A');

    const auto countOf = [&](char letter) {
        return letter == 'F'   ? counts.channels
               : letter == 'A' ? counts.antennas
               : letter == 'P' ? counts.polarisations
                               : 1;
    };
    const auto stepOf = [&](char letter) {
        Index step = counts.sampleBytes;
        for (const char later : std::string_view("FAP"))
            if (order.find(later) != order.npos && order.find(later) > order.find(letter))
                step *= countOf(later);
        return step;
    };
    // Time must be the slowest axis: otherwise it comes in blocks, of a length that no key gives.
    const auto once = [&](char letter) { return order.find(letter) == order.rfind(letter); };
    if (order.find_first_not_of("TFAP") != order.npos || order.find('T') == order.npos ||
        !std::all_of(order.begin(), order.end(), once) || stepOf('T') != counts.bytesPerTime())
        fail("ORDER is ", header.word("ORDER"), ", but we read only orders that start with T and ",
             "name every axis, such as TFP, TPF and TFAP");
    return {counts.sampleBytes,
            stepOf('T'),
            stepOf('F'),
            {{counts.antennas, stepOf('A')}, {counts.polarisations, stepOf('P')}}};
}

// ---- Files that were joined, headers and all ----

constexpr std::string_view kSizeKey = "HDR_SIZE";  // noise spells it once in 2⁶⁴ bytes

/// FILE_SIZE is often stale or absent, and a file may have been cut before the next was joined to
/// it, so a header may stand anywhere.
std::set<Index> findSizeKeys(const InputFile& file, Index from) {
    constexpr Index kPiece = 1 << 18;  // stays in the cache
    constexpr std::size_t kMostHeaders = 1 << 16;
    std::set<Index> places;
    std::mutex adding;
    const Index bytes = file.size() - from;
    shareReading(ceilDiv(bytes, kPiece), bytes, [&](Index begin, Index end) {
        std::vector<char> piece(kPiece + kSizeKey.size());  // a key may lie across two pieces
        for (Index i = begin; i < end; ++i) {
            const Index at = from + i * kPiece,
                        size = std::min(std::ssize(piece), file.size() - at);
            file.read(at, size, piece.data());
            for (Index done = 0; const void* key = memmem(&piece[done], size - done,
                                                          kSizeKey.data(), kSizeKey.size());
                 ++done) {
                done = static_cast<const char*>(key) - piece.data();
                const std::lock_guard lock(adding);
                places.insert(at + done);
                if (places.size() > kMostHeaders)
                    fail("it has more headers than the limit of ", kMostHeaders);
            }
        }
    });
    return places;
}

bool describeOneStream(const TextHeader& a, const TextHeader& b) {
    return std::ranges::all_of(
        std::array{"HDR_SIZE", "NDIM", "NBIT", "NPOL", "NCHAN", "NANT", "NBEAM", "ORDER", "ENDIAN",
                   "ENCODING", "STATE", "INSTRUMENT", "FREQ", "BW", "TSAMP"},
        [&](const char* key) { return a.word(key) == b.word(key); });
}

/// The samples behind one header.
struct Part {
    Index start, bytes, firstTime = 0;
};

/// A recorder starts a new file every so often. Joined again, they are one recording if their
/// headers agree and each goes on where the one before ended.
std::vector<Part> findParts(const InputFile& file, Index headerBytes, GivenKeys& given,
                            Recording& recording) {
    const std::string first = file.peek(0, headerBytes);
    const Index keyAt = Index(std::min(first.find(kSizeKey), first.size()));
    TextHeader header = parseLines(first, given);
    std::vector<Part> parts;
    Index start = headerBytes;
    for (const Index key : findSizeKeys(file, headerBytes)) {
        if (key < start) continue;  // a header may mention it twice
        const Index at = key - keyAt;
        const std::string lines = file.peek(at, headerBytes);
        const TextHeader next = parseLines(lines, given);
        if (at < start || lines.size() < first.size() ||
            !lines.starts_with(first.substr(0, keyAt)) || !describeOneStream(header, next))
            fail("another header has its HDR_SIZE at byte ", key, ", and is unlike the first, so ",
                 "several recordings were joined; give them one at a time");
        const std::optional<double> offset = header.number("OBS_OFFSET");
        const bool goesOn = offset && next.number("OBS_OFFSET") == *offset + double(at - start) &&
                            next.word("UTC_START") == header.word("UTC_START");
        if (!goesOn && !header.isGiven("OBS_OFFSET"))
            fail("another header stands at byte ", at, ", and its OBS_OFFSET does not go on from ",
                 "the one before; give the files one at a time, or join them as they come with ",
                 "--header OBS_OFFSET=0");
        parts.push_back({start, at - start});
        header = next, start = at + headerBytes;
    }
    const double stated = header.number("FILE_SIZE").value_or(0);
    const bool padded = stated >= 1 && stated < double(file.size()) &&
                        onlyZerosFollow(file, start + Index(stated));  // or else it is stale
    if (padded) notePadding(recording, file, start + Index(stated));
    parts.push_back({start, padded ? Index(stated) : file.size() - start});
    return parts;
}

/// What the samples come in: MeerKAT's heaps, or single times.
struct Unit {
    std::string name;
    Index times, bytes;
};

/// Gives each part its place in time, and returns the count of all times.
Index placeParts(std::vector<Part>& parts, const Unit& unit, Recording& recording) {
    Index bytes = 0;
    for (Part& part : parts) {
        if (bytes % unit.bytes != 0)
            fail("a file was cut within a ", unit.name, " and another joined to it, whose samples ",
                 "start at byte ", part.start, "; give them one at a time");
        part.firstTime = bytes / unit.bytes * unit.times;
        bytes += part.bytes;
    }
    return unit.times * wholeUnits(recording, bytes, unit.bytes, unit.name);
}

SampleLayout heapLayout(const Counts& counts) {  // [polarisation][channel][256 times]
    const Index row = kHeapTimes * counts.sampleBytes;
    return {counts.sampleBytes,
            counts.sampleBytes,
            row,
            {{counts.polarisations, counts.channels * row}}};
}

}  // namespace

bool looksLikeDada(std::string_view head) {
    head = head.substr(0, head.find('\0'));
    return head.find("HDR_SIZE") != head.npos || head.find("HDR_VERSION") != head.npos;
}

Recording openDada(const InputFile& file, GivenKeys& given) {
    const Index headerBytes = parseLines(file.peek(0, kMostDadaHeaderBytes), given)
                                  .integer("HDR_SIZE", 1, kMostDadaHeaderBytes);
    if (headerBytes > file.size())
        fail("the header is cut short: HDR_SIZE is ", headerBytes, ", but the file has ",
             file.size(), " bytes");
    const TextHeader header = parseLines(file.peek(0, headerBytes), given);

    Recording recording;
    recording.type = sampleTypeOf(header);
    if (header.number("NBEAM").value_or(1) > 1)
        fail("NBEAM is ", header.word("NBEAM"), ", but we know only the layout of one beam");
    const Counts counts{header.integer("NCHAN", 1, kMostChannels, 1),
                        header.integer("NANT", 1, kMostAntennas, 1),
                        header.integer("NPOL", 1, kMostAntennas), sampleBytes(recording.type)};
    recording.channels = counts.channels;
    recording.inputs = counts.antennas * counts.polarisations;
    if (const std::optional<double> width = header.number("BW"))
        setBand(recording, header.number("FREQ"), *width / double(counts.channels));
    const bool heaps = hasHeaps(header, counts);
    const SampleLayout layout = heaps ? heapLayout(counts) : orderedLayout(header, counts);
    const Index unitTimes = heaps ? kHeapTimes : 1;
    const Unit unit{heaps ? "heap" : "time sample", unitTimes, unitTimes * counts.bytesPerTime()};
    const bool swapped = recording.type == SampleType::Ci16 && isBigEndian(header);

    std::vector<Part> parts = findParts(file, headerBytes, given, recording);  // reads all the file
    recording.format = heaps ? "PSRDADA (MKBF)" : "PSRDADA";
    recording.times = placeParts(parts, unit, recording);
    recording.fill = [=](const Window& window, std::byte* samples) {
        const Index end = window.firstTime + window.times;
        for (Index time = window.firstTime; time < end;) {
            const auto next = std::ranges::upper_bound(parts, time, {}, &Part::firstTime);
            const Part& part = *std::prev(next);
            const Index times = std::min(end, next == parts.end() ? end : next->firstTime) - time;
            const Window piece{time - part.firstTime, times, window.firstChannel, window.channels};
            const std::span to(samples, times * layout.bytesPerTime(window.channels));
            if (heaps)
                layout.readBlocks(file, kHeapTimes, piece, samples,
                                  [&](Index heap) { return part.start + heap * unit.bytes; });
            else
                layout.read(file, part.start, piece, samples);
            if (swapped) swapBytes(to, 2);
            time += times, samples += to.size();
        }
    };
    return recording;
}

}  // namespace tensorf::inline linked::detail
