// PSRDADA: HDR_SIZE bytes of "KEY value  # comment" lines, padded with zeros, then the samples.
// The header gives their sizes but often not their order, which may be the instrument's own.
#include "io/recording_formats.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kMostDadaHeaderBytes = 1 << 20;
constexpr Index kHeapTimes = 256;  // of MeerKAT's beamformer

struct Counts {
    Index channels, antennas, polarisations, sampleBytes;
    Index bytesPerTime() const { return channels * antennas * polarisations * sampleBytes; }
};

TextHeader parseLines(std::string_view lines) {
    TextHeader header;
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
                 ? "add a line such as ORDER TFAP"
                 : "add ORDER TFP (as DSPSR reads) or ORDER TPF (as baseband writes)");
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

/// FILE_SIZE is often stale, so it only says where a second header would be.
void requireOneHeader(const InputFile& file, const TextHeader& header, Index headerBytes) {
    const double stated = header.number("FILE_SIZE").value_or(0);
    if (stated <= 0 || stated >= double(file.size())) return;
    for (const Index offset : {Index(stated) + headerBytes, Index(stated)})
        if (offset >= headerBytes && looksLikeDada(file.peek(offset, headerBytes)))
            fail("another header stands at byte ", offset, ", so several files were joined; ",
                 "give them one at a time");
}

}  // namespace

bool looksLikeDada(std::string_view head) {
    head = head.substr(0, head.find('\0'));
    return head.find("HDR_SIZE") != head.npos || head.find("HDR_VERSION") != head.npos;
}

Recording openDada(const InputFile& file) {
    const Index headerBytes =
        parseLines(file.peek(0, kMostDadaHeaderBytes)).integer("HDR_SIZE", 1, kMostDadaHeaderBytes);
    if (headerBytes > file.size())
        fail("the header is cut short: HDR_SIZE is ", headerBytes, ", but the file has ",
             file.size(), " bytes");
    const TextHeader header = parseLines(file.peek(0, headerBytes));
    requireOneHeader(file, header, headerBytes);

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
    const Index bytes = file.size() - headerBytes;

    if (hasHeaps(header, counts)) {  // each is [polarisation][channel][256 times]
        const Index row = kHeapTimes * counts.sampleBytes;
        const Index heapBytes = kHeapTimes * counts.bytesPerTime();
        const SampleLayout heap{counts.sampleBytes,
                                counts.sampleBytes,
                                row,
                                {{counts.polarisations, counts.channels * row}}};
        recording.format = "PSRDADA (MKBF)";
        recording.times = kHeapTimes * wholeUnits(recording, bytes, heapBytes, "heap");
        recording.fill = [=](const Window& window, std::byte* samples) {
            heap.readBlocks(file, kHeapTimes, window, samples,
                            [&](Index block) { return headerBytes + block * heapBytes; });
        };
        return recording;
    }

    const SampleLayout layout = orderedLayout(header, counts);
    const bool swapped = recording.type == SampleType::Ci16 && isBigEndian(header);
    if (header.word("ORDER").empty() && recording.inputs * counts.channels > 1 &&
        header.number("RESOLUTION").value_or(0) > double(counts.bytesPerTime()))
        recording.warnings.push_back("RESOLUTION is " + header.word("RESOLUTION") +
                                     ", which may mean packets, but there is no ORDER; "
                                     "the samples are read one time after another");
    recording.format = "PSRDADA";
    recording.times = wholeUnits(recording, bytes, counts.bytesPerTime(), "time sample");
    recording.fill = [=](const Window& window, std::byte* samples) {
        layout.read(file, headerBytes, window, samples);
        if (swapped)
            swapBytes({samples, samples + window.times * layout.bytesPerTime(window.channels)}, 2);
    };
    return recording;
}

}  // namespace tensorf::inline linked::detail
