// The readers of recordings: each format's layouts, its damage, and what it refuses.
#include "io/recording.h"

#include "tests/recordings.h"

namespace {

using detail::openRecording;
using detail::Recording;
using detail::RecordingOptions;
using detail::Repeats;
using detail::SampleType;
using detail::Window;

/// The file is gone on return, and the recording still reads it.
Recording opened(const std::string& bytes, const RecordingOptions& options = {}) {
    return openRecording(TempFolder().write("x", bytes), options);
}

RecordingOptions with(const std::string& key, const std::string& value) { return {{{key, value}}}; }

std::string samplesOf(const Recording& recording, const Window& window) {
    std::string samples(
        window.times * window.channels * recording.inputs * sampleBytes(recording.type), '?');
    recording.read(window, reinterpret_cast<std::byte*>(samples.data()));
    return samples;
}

std::string samplesOf(const Recording& recording) {
    return samplesOf(recording, {0, recording.times, 0, recording.channels});
}

/// The whole, and windows that start and end anywhere.
void checkHolds(const Recording& recording, const Cube& cube) {
    REQUIRE(recording.times == cube.times);
    REQUIRE(recording.channels == cube.channels);
    REQUIRE(recording.inputs == cube.antennas * cube.polarisations);
    const Index times = cube.times, channels = cube.channels;
    for (const Window window :
         {Window{0, times, 0, channels}, Window{1, times - 2, channels / 2, 1},
          Window{times / 2, 1, 0, channels},
          Window{times / 3, times / 2, channels / 3, channels - channels / 3}}) {
        const std::string expected =
            Cube{window.times, window.channels,  cube.antennas,      cube.polarisations,
                 cube.bits,    window.firstTime, window.firstChannel}
                .bytes("TFAP");
        const bool floats = recording.type == SampleType::Cf32;
        CHECK((samplesOf(recording, window) == (floats ? asReals<float>(expected) : expected)));
    }
}

std::string warningsOf(const Recording& recording) {
    std::string all;
    for (const std::string& warning : recording.warnings) all += warning + "\n";
    return all;
}

void checkRefused(const std::string& bytes, const std::string& words) {
    const std::string error = errorOf([&] { samplesOf(opened(bytes)); });
    CHECK_CONTAINS(error, "/x: ");
    CHECK_CONTAINS(error, words);
}

/// 16-bit numbers as wider ones.
std::string widened(const std::string& parts, int bytes, bool bigEndian) {
    std::string result;
    for (std::size_t i = 0; i < parts.size(); i += 2)
        result +=
            numberBytes(std::int8_t(parts[i + 1]) * 256 + std::uint8_t(parts[i]), bytes, bigEndian);
    return result;
}

/// Three blocks of 10 times, with an overlap of 3: 24 times in all.
std::string guppiFile(const std::string& words, Cube block, const std::string& order = "AFTP",
                      bool padded = false) {
    std::string file;
    for (block.times = 10; block.firstTime < 21; block.firstTime += 7) {
        const std::string samples = block.bytes(order);
        file +=
            guppiHeader(words + " OVERLAP=3 BLOCSIZE=" + std::to_string(samples.size()), padded);
        file += samples;
    }
    return file;
}

/// Blocks of 10 times in 2 channels, with an overlap of 3, at places whose PKTIDX are `rise` apart.
std::string guppiBlocks(const std::vector<Index>& places, Index rise,
                        const std::string& words = "") {
    std::string file;
    for (const Index place : places)
        file += guppiHeader("OBSNCHAN=2 NPOL=4 OVERLAP=3 BLOCSIZE=80 " + words +
                            " PKTIDX=" + std::to_string(1000 + place * rise)) +
                Cube{10, 2, 1, 2, 8, 7 * place}.bytes("FTP");
    return file;
}

std::string tbxFile(const std::vector<std::pair<Index, Index>>& frames) {
    std::string file;
    for (const auto& [time, band] : frames) file += tbxFrame(time, band);
    return file;
}

}  // namespace

TEST_CASE("a .npy recording may have any signed or complex type, byte order and axis order") {
    const Cube bytes{37, 5, 3, 1}, words{37, 5, 3, 1, 16};
    const std::string pairs = "37, 5, 3, 2", parts = bytes.bytes("TFA");
    checkHolds(opened(npyFile("|i1", pairs, parts)), bytes);
    checkHolds(opened(npyFile("<i2", pairs, words.bytes("TFA"))), words);
    checkHolds(opened(npyFile(">i2", pairs, words.bytes("TFA", true))), words);
    checkHolds(opened(npyFile(">i4", pairs, widened(words.bytes("TFA"), 4, true))), words);
    checkHolds(opened(npyFile("<i8", pairs, widened(words.bytes("TFA"), 8, false))), words);
    checkHolds(opened(npyFile("<c8", "37, 5, 3", asReals<float>(parts))), bytes);
    checkHolds(opened(npyFile("<c8", "37, 5, 3", asReals<float>(bytes.bytes("AFT")), true)), bytes);

    const Recording doubles = opened(npyFile("<c16", "37, 5, 3", asReals<double>(parts)));
    checkHolds(doubles, bytes);
    CHECK(warningsOf(doubles) == "complex128 is rounded to complex64\n");

    std::array<std::string, 2> planes;  // in Fortran's order, all real parts come first
    int count = 0;
    for (const char part : bytes.bytes("AFT")) planes[count++ % 2] += part;
    checkHolds(opened(npyFile("|i1", pairs, planes[0] + planes[1], true)), bytes);
}

TEST_CASE("long gaps are skipped, and a window may be large enough for several threads") {
    const Cube wide{5, 3, 2500, 1};
    checkHolds(opened(npyFile("|i1", "5, 3, 2500, 2", wide.bytes("TFA"))), wide);

    const std::string period = Cube{1009, 2, 5, 1}.bytes("TFA");
    const std::string second = Cube{1009, 1, 5, 1, 8, 0, 1}.bytes("TFA");
    std::string both, expected;
    for (int i = 0; i < 299; ++i) both += period, expected += second;
    const Recording recording = opened(npyFile("|i1", "301691, 2, 5, 2", both));
    CHECK((samplesOf(recording, {0, recording.times, 1, 1}) == expected));
}

TEST_CASE("a .npy file that does not hold samples is refused, with what it holds") {
    const std::string eight(8, '\1');
    checkRefused(npyFile("<c8", "1, 1", eight), "(1, 1) of complex64, but samples are");
    checkRefused(npyFile("|i1", "2, 2, 2", eight), "(times, channels, inputs, 2)");
    checkRefused(npyFile("<f4", "1, 1, 2", eight), "float32, which is not complex");
    checkRefused(npyFile("|u1", "1, 2, 2, 2", eight), "uint8, which may be packed or offset");
    checkRefused(npyFile("<c8", "0, 1, 1", ""), "there are no samples");
    checkRefused(npyFile("<c8", "999999999999, 1, 1", eight), "the file is cut short");
    checkRefused(npyFile("<c8", "99999999999, 99999999999, 9", eight), "overflows");
    checkRefused(npyFile("<c8", "1, 1, 1", eight + eight), "more follows the array");
    checkRefused(npyFile("<i4", "1, 1, 1, 2", numberBytes(32768, 8)), "the value 32768");
    checkRefused(npyFile("<c16", "1, 1, 1", std::string(16, '\x7e')), "complex64 cannot hold");
}

TEST_CASE("PSRDADA is read in the order that its header names") {
    const std::string keys = "NDIM 2\nNPOL\t2 # two\r\n";
    const Cube one{50, 1, 1, 2}, many{50, 4, 1, 2}, array{50, 4, 3, 2}, wide{50, 4, 1, 2, 16};
    checkHolds(opened(dadaFile(keys + "NBIT 8", one.bytes("TP"))), one);
    checkHolds(opened(dadaFile(keys + "NBIT 8\nORDER FTP", one.bytes("TP"))), one);
    const std::string band = keys + "NCHAN 4\nNBIT 8\nORDER ", antennas = "NANT 3\n" + band;
    for (const std::string order : {"TFP", "TPF"})
        checkHolds(opened(dadaFile(band + order, many.bytes(order))), many);
    for (const std::string order : {"TFAP", "TAFP", "TPFA"})
        checkHolds(opened(dadaFile(antennas + order, array.bytes(order))), array);
    const std::string words = keys + "NCHAN 4\nORDER TFP\nNBIT 16\nFREQ 100\nBW -8\n";
    checkHolds(opened(dadaFile(words + "ENDIAN BIG", wide.bytes("TFP", true))), wide);

    const Recording cut = opened(dadaFile(words, wide.bytes("TFP") + "abc"));
    checkHolds(cut, wide);
    CHECK_CONTAINS(warningsOf(cut), "the last time sample is cut short (3 of 32 bytes)");
    CHECK(cut.firstHz == 103e6);
    CHECK(cut.stepHz == -2e6);
}

TEST_CASE("given keys settle a PSRDADA order, and one that nothing reads is an error") {
    const Cube cube{50, 4, 1, 2}, pair{50, 1, 1, 2};
    const std::string keys = "NDIM 2\nNPOL 2\nNBIT 8\n";
    const std::string file = dadaFile(keys + "NCHAN 4", cube.bytes("TPF"));
    checkRefused(file, "--header ORDER=TPF");
    checkHolds(opened(file, with("ORDER", "TPF")), cube);
    const std::string packets = dadaFile(keys + "RESOLUTION 8192", pair.bytes("TP"));
    checkRefused(packets, "may be in packets");
    checkHolds(opened(packets, with("ORDER", "TFAP")), pair);
    CHECK_FAILS(opened(dadaFile(keys, "abcd"), with("NPOLS", "1")), "--header gives NPOLS");
    CHECK_FAILS(opened(tbxFrame(0, 0), with("NPOL", "1")), "no part in reading this LWA TBX");
}

TEST_CASE("a second PSRDADA header is found wherever it stands, whatever FILE_SIZE says") {
    const std::string keys = "NDIM 2\nNPOL 2\nNBIT 8\n";
    for (const char* size : {"", "FILE_SIZE 64", "FILE_SIZE 99999999"})
        for (const Index bytes : {0, 64, 1001, (1 << 18) - 20, 5 << 20})
            checkRefused(dadaFile(keys + size, std::string(bytes, '\1')) + dadaFile(keys, "abcd"),
                         "another header stands at byte " + std::to_string(4096 + bytes));
}

TEST_CASE("joined PSRDADA files are one recording if each goes on from the one before") {
    const auto part = [](Index offset, Index firstTime, Index times, const std::string& more = "") {
        return dadaFile("NDIM 2\nNPOL 2\nNBIT 8\nOBS_OFFSET " + std::to_string(offset) + more,
                        Cube{times, 1, 1, 2, 8, firstTime}.bytes("TP"));
    };
    const Cube whole{50, 1, 1, 2};
    checkHolds(opened(part(900, 0, 20) + part(980, 20, 7) + part(1008, 27, 23)), whole);
    const std::string apart = part(0, 0, 20) + part(0, 20, 30);
    checkRefused(apart, "--header OBS_OFFSET=0");
    checkHolds(opened(apart, with("OBS_OFFSET", "0")), whole);
    checkRefused(part(0, 0, 20) + part(80, 20, 30, "\nFREQ 5"), "is unlike the first");
    checkRefused(part(0, 0, 20) + "a" + part(81, 20, 30), "was cut within a time sample");
}

TEST_CASE("padding at the end costs no samples, and adds none") {
    const Cube pair{50, 1, 1, 2};
    const std::string keys = "NDIM 2\nNPOL 2\nNBIT 8\nFILE_SIZE ";
    const std::string frames = tbxFile({{0, 0}, {1, 0}, {2, 0}}), blocks = guppiBlocks({0, 1}, 1);
    for (const Index bytes : {1, 58, 80, 200'000})
        for (const auto& [file, cube] : std::vector<std::pair<std::string, Cube>>{
                 {npyFile("|i1", "50, 1, 2, 2", pair.bytes("TP")), pair},
                 {dadaFile(keys + "200", pair.bytes("TP")), pair},
                 {blocks, {17, 2, 1, 2}},
                 {frames, {3, 3, 5, 2, 4}}}) {
            const Recording recording = opened(file + std::string(bytes, '\0'));
            checkHolds(recording, cube);
            CHECK_CONTAINS(warningsOf(recording), std::to_string(bytes) + " bytes are padding");
        }
    checkHolds(opened(frames + std::string(500, '\xff')), {3, 3, 5, 2, 4});
    checkHolds(opened(blocks + blocks.substr(0, 100) + std::string(500, '\0')), {17, 2, 1, 2});
    checkHolds(opened(dadaFile(keys + "8", pair.bytes("TP"))), pair);  // it is only stale
    CHECK(opened(frames + tbxFrame(3, 0).replace(28, 30, 30, '\0')).times == 4);  // silence
}

TEST_CASE("MeerKAT's heaps are put in order, and a cut one is left out") {
    const Recording recording = opened(
        dadaFile("INSTRUMENT MKBF\nNDIM 2\nNPOL 2\nNBIT 8\nNCHAN 3\nFILE_SIZE 99",
                 Cube{256, 3, 1, 2}.bytes("PFT") + Cube{256, 3, 1, 2, 8, 256}.bytes("PFT") + "ab"));
    checkHolds(recording, {512, 3, 1, 2});
    CHECK_CONTAINS(warningsOf(recording), "the last heap is cut short");
}

TEST_CASE("a PSRDADA layout that we do not know is refused by name") {
    const std::string samples(64, '\1'), plain = "NDIM 2\nNPOL 2\nNBIT 8\n";
    for (const auto& [lines, words] : std::vector<std::pair<std::string, std::string>>{
             {"NDIM 1\nNPOL 2\nNBIT 8", "NDIM is 1, so the samples are not complex"},
             {"NDIM 2\nNPOL 2\nNBIT 4", "NBIT is 4"},
             {"NDIM 2\nNBIT 8", "the header has no NPOL"},
             {"NDIM 2\nNPOL 2\nNBIT 16\nINSTRUMENT MKBF", "MKBF, which we know only with NBIT 8"},
             {plain + "NCHAN 2", "the header has no ORDER"},
             {plain + "NCHAN 2\nORDER FTP", "ORDER is FTP"},
             {plain + "NCHAN 2\nORDER TF", "ORDER is TF"},
             {plain + "ORDER TFPT", "ORDER is TFPT"},
             {plain + "INSTRUMENT MKBFRo", "INSTRUMENT is MKBFRo"},
             {plain + "INSTRUMENT UWB", "INSTRUMENT is UWB"},
             {plain + "ENCODING OFFSETBINARY", "ENCODING is OFFSETBINARY"},
             {plain + "NBEAM 3", "NBEAM is 3"},
             {plain + "STATE PPQQ", "STATE is PPQQ"},
             {plain + "NPOL 1", "gives NPOL twice"},
             {plain + "NCHAN 0", "NCHAN is '0'"},
             {plain + "NCHAN 1,024", "NCHAN is '1,024'"},
             {plain + "NCHAN 16777216\nNANT 65536\nORDER TFAP", "there is no whole time sample"}})
        checkRefused(dadaFile(lines, samples), words);
    const std::string file = dadaFile(plain + "FILE_SIZE 64", samples);
    checkRefused(file.substr(0, 1000), "the header is cut short");
}

TEST_CASE("GUPPI's blocks are joined without their overlap, whatever their bits and antennas") {
    const Cube plain{24, 4, 1, 2}, array{24, 4, 3, 2, 4}, single{24, 4, 1, 1, 16};
    checkHolds(opened(guppiFile("OBSNCHAN=4 NPOL=4 NBITS=8", plain)), plain);
    checkHolds(opened(guppiFile("OBSNCHAN=4 NPOL=4 PKTFMT='SIMPLE'", plain, "TFP")), plain);
    checkHolds(opened(guppiFile("OBSNCHAN=4 NPOL=1 NBITS=16/comment", single)), single);
    checkHolds(opened(guppiFile("OBSNCHAN='4' NPOL='4' DIRECTIO='1'", plain, "FTP", true)), plain);
    const Recording recording =
        opened(guppiFile("OBSNCHAN=12 NANTS=3 NPOL=2 NBITS=4 OBSFREQ='100.' OBSBW=-8", array));
    checkHolds(recording, array);
    CHECK(recording.warnings.empty());
    CHECK(recording.firstHz == 103e6);
    CHECK(recording.stepHz == -2e6);
}

TEST_CASE("GUPPI's headers may change their length, and a cut block gets a warning") {
    std::string file, padded;
    for (Index block = 0; block < 6; ++block) {
        const std::string words = "OBSNCHAN=2 NPOL=4 BLOCSIZE=32 PKTIDX=" + std::to_string(block);
        const std::string samples = Cube{4, 2, 1, 2, 8, 4 * block}.bytes("FTP");
        file += guppiHeader(block == 2 || block == 3 ? words + " NDROP=0" : words);
        file += samples;
        padded.append(guppiHeader(words + " DIRECTIO=1", true)).append(samples).append(480, '\0');
    }
    checkHolds(opened(file), {24, 2, 1, 2});
    checkHolds(opened(padded), {24, 2, 1, 2});
    for (const std::size_t lost : {1, 32, 150}) {
        const Recording cut = opened(file.substr(0, file.size() - lost));
        checkHolds(cut, {20, 2, 1, 2});
        CHECK_CONTAINS(warningsOf(cut), "the last block is cut short");
    }
}

TEST_CASE("GUPPI's NPOL 2 is read as the user says, unless the file is an array's") {
    const Cube one{24, 4, 1, 1}, two{24, 4, 1, 2};
    checkRefused(guppiFile("OBSNCHAN=4 NPOL=2", one), "one polarisation to baseband and two to");
    checkHolds(opened(guppiFile("OBSNCHAN=4 NPOL=2", one), with("NPOL", "1")), one);
    checkHolds(opened(guppiFile("OBSNCHAN=4 NPOL=2", two), with("NPOL", "2")), two);
    checkHolds(opened(guppiFile("OBSNCHAN=4 NPOL=2 PKTFMT='SPEAD'", two)), two);
}

TEST_CASE("missing GUPPI blocks are zeros, but for what their neighbours overlap") {
    // Blocks 1, 4 and 5 are lost, which alone held the times 10 to 13 and 31 to 41.
    const std::string expected =
        Cube{59, 2, 1, 2}.bytes("TFP").replace(80, 32, 32, '\0').replace(248, 88, 88, '\0');
    for (const char* words : {"", "PIPERBLK=14", "PKTSIZE=4"}) {
        const Recording recording = opened(guppiBlocks({0, 2, 3, 6, 7}, 14, words));
        CHECK_CONTAINS(warningsOf(recording), "blocks are missing (3 of 8)");
        REQUIRE(recording.times == 59);
        for (Index time = 0; time < 59; ++time)
            CHECK((samplesOf(recording, {time, 59 - time, 0, 2}) == expected.substr(8 * time)));
    }
    CHECK(opened(guppiBlocks({0, 2}, 14, "PIPERBLK=14")).times == 24);
    checkHolds(opened(guppiBlocks({0, 1, 2}, 0)), {24, 2, 1, 2});
    checkHolds(opened(guppiBlocks({0, 1, 2}, 7, "PKTSIZE=56")), {24, 2, 1, 2});  // it counts times
}

TEST_CASE("a PKTIDX that does not place the blocks is refused, with the key that settles it") {
    const std::string everyOther = guppiBlocks({0, 2}, 14, "PKTSIZE=4");
    checkRefused(everyOther, "--header PIPERBLK=14 if blocks were lost, or --header PIPERBLK=28");
    CHECK(opened(everyOther, with("PIPERBLK", "14")).times == 24);
    CHECK(opened(everyOther, with("PIPERBLK", "28")).times == 17);
    for (const auto& [places, words] : std::vector<std::pair<std::vector<Index>, std::string>>{
             {{0, 1, 0}, "PKTIDX changes by -14 at block 2"},
             {{0, 1, 1}, "PKTIDX changes by 0 at block 2"},
             {{0, 2, 5}, "does not rise by whole blocks of 28"},
             {{0, 1, 9999}, "fill less than 1 %"}}) {
        checkRefused(guppiBlocks(places, 14), words);
        CHECK(opened(guppiBlocks(places, 14), with("PKTIDX", "0")).times == 24);
    }
}

TEST_CASE("a GUPPI layout that we do not know is refused by name") {
    const std::string samples(32, '\1'), plain = "OBSNCHAN=2 NPOL=4 BLOCSIZE=32 ";
    for (const auto& [cards, words] : std::vector<std::pair<std::string, std::string>>{
             {plain + "NBITS=2", "NBITS is 2"},
             {plain + "PKTFMT='VDIF'", "PKTFMT is VDIF"},
             {plain + "NBITS=16 DATATYPE='FLOAT'", "DATATYPE is FLOAT"},
             {plain + "OVERLAP=4", "OVERLAP is '4'"},
             {plain + "NBEAMS=2", "--header NANTS=2 for beams"},
             {plain + "NANTS=3", "NANTS (3) does not divide"},
             {"OBSNCHAN=1 NPOL=4 BLOCSIZE=32 TBIN=5e-7 OBSBW=1", "real and not complex"},
             {"OBSNCHAN=2 NPOL=4 BLOCSIZE=30", "BLOCSIZE is 30"},
             {"OBSNCHAN=2 NPOL=4 BLOCSIZE=999999999992", "there is no whole block"},
             {"SIMPLE=T", "a FITS file"}})
        checkRefused(guppiHeader(cards) + samples, words);
    const std::string block = guppiHeader(plain) + samples;
    checkRefused(block.substr(0, 200), "there is no whole block");
    checkRefused(block + guppiHeader(plain + "NBITS=4") + samples, "block 1 has other sizes");
    checkRefused(block + guppiHeader(plain + "OBSFREQ=900") + samples, "another OBSFREQ");
    checkRefused(block + samples + block, "there is no header at byte 352");
    const std::string longer =
        guppiHeader("A=1 OBSNCHAN=2 NPOL=4 BLOCSIZE=96") + std::string(96, 1);
    checkRefused(longer.substr(0, longer.size() - 80) + longer, "there is no header at byte 496");
}

TEST_CASE("TBX frames go where their headers say, in whatever order they come") {
    std::vector<std::pair<Index, Index>> frames;
    frames.reserve(21);
    for (Index i = 0; i < 21; ++i) frames.emplace_back(i / 3, i % 3);
    const Recording sorted = opened(tbxFile(frames));
    checkHolds(sorted, {7, 9, 5, 2, 4});
    CHECK(sorted.type == SampleType::Ci4);
    CHECK(sorted.firstHz == 52'062'500);
    CHECK(sorted.stepHz == 23'925.78125);

    for (Index i = 0; i < 21; ++i) frames[i] = {(i * 8 + 5) % 21 / 3, (i * 8 + 5) % 3};
    const Recording shuffled = opened(tbxFile(frames));
    checkHolds(shuffled, {7, 9, 5, 2, 4});
    CHECK(shuffled.warnings.empty());
}

TEST_CASE("a TBX file of more frames than its index has entries is read all the same") {
    const std::array frames{tbxFrame(0, 0), tbxFrame(1, 0), tbxFrame(2, 0)};
    std::string file, expected;
    for (Index time = 0; time < 66'000; ++time) {
        const Index tag = time ^ 3;  // each four come backwards
        file.append(frames[tag % 3]).replace(file.size() - 38, 8, numberBytes(tag, 8, true));
        if (time >= 65'001) expected += frames[time % 3].substr(28);
    }
    const Recording recording = opened(file);
    CHECK(recording.warnings.empty());
    CHECK((samplesOf(recording, {65'001, 999, 0, 3}) == expected));
}

TEST_CASE("missing TBX frames are zeros, repeated ones count once, and both get a warning") {
    const Recording recording = opened(tbxFile({{0, 0}, {0, 1}, {1, 1}, {0, 1}, {3, 0}, {3, 1}}) +
                                       tbxFrame(4, 0).substr(0, 40));
    CHECK((samplesOf(recording) ==
           Cube{4, 6, 5, 2, 4}.bytes("TFAP").replace(60, 30, 30, '\0').replace(120, 60, 60, '\0')));
    CHECK_CONTAINS(warningsOf(recording), "the last frame is cut short (40 of 58 bytes)");
    CHECK_CONTAINS(warningsOf(recording), "missing (3 of 8)");
    CHECK_CONTAINS(warningsOf(recording), "repeated (1 too many)");
}

TEST_CASE(
    "TBX times that are lost regularly keep their place, and far snapshots follow each other") {
    const Recording lossy = opened(tbxFile({{0, 0}, {2, 0}}));
    CHECK((samplesOf(lossy) == Cube{3, 3, 5, 2, 4}.bytes("TFAP").replace(30, 30, 30, '\0')));
    CHECK(opened(tbxFile({{0, 0}, {24'000, 0}, {48'000, 0}})).times == 3);
}

TEST_CASE("of TBX frames that differ and claim one place, the user chooses") {
    const std::string other(30, '\x11');
    const std::string file = tbxFrame(0, 0) + tbxFrame(0, 0).replace(28, 30, other);
    checkRefused(file, "two frames differ that both claim time 0 and channel 0");
    CHECK(samplesOf(opened(file, {.repeats = Repeats::First})) == tbxFrame(0, 0).substr(28));
    CHECK(samplesOf(opened(file, {.repeats = Repeats::Last})) == other);
}

TEST_CASE("a damaged TBX file, and the LWA's other formats, are refused") {
    const auto changed = [](std::size_t at, char value) {
        return tbxFile({{0, 0}, {1, 0}, {2, 0}}).replace(at, 1, 1, value);
    };
    checkRefused(changed(4, 1), "frame ID 1");
    checkRefused(changed(17, 0), "0 stands");
    checkRefused(changed(16, 99), "there is no whole frame");
    checkRefused(changed(58, 0), "frame 1, at byte 58, has no valid TBX header");
    checkRefused(changed(58 + 19, 4), "frame 1 has 5 stands and 4 channels");
    checkRefused(changed(58 + 15, '\x81'), "not whole frames of 3 apart");
    checkRefused(changed(58 + 21, 0), "fill less than 1 %");
}

TEST_CASE("what is no recording is named, and so is a read that does not fit") {
    checkRefused("", "the file is empty");
    checkRefused("time,channel\n", "not a recording that we read");
    checkRefused("\x1f\x8b\x08", "gzipped");
    checkRefused("PK\3\4", "zip archive");
    CHECK_FAILS(openRecording("/"), "/: this is a folder");
    CHECK_FAILS(openRecording("/dev/null"), "a pipe or a device");

    const Recording recording = opened(tbxFrame(0, 0));
    CHECK_FAILS(samplesOf(recording, {0, 1, 2, 2}), "cannot read past its 1 times and 3 channels");
}

TEST_CASE("telescopes' recordings give the samples that baseband's reader gives") {
    const auto radio = needData("radio");
    if (!radio) return;
    const auto path = [&](const std::string& name) { return *radio + "/" + name; };
    for (const std::string name : {"sample.dada", "sample_mkbf.dada", "sample_puppi.raw"}) {
        const Recording recording = openRecording(path(name));
        const std::string expected = textOf(path(name.substr(0, name.find('.')) + ".samples.npy"));
        CHECK_MESSAGE((samplesOf(recording) == expected.substr(128)), name);
        CHECK(warningsOf(recording) == "");
    }
    CHECK_FAILS(openRecording(path("sample_meerkat.dada")), "not complex");
    CHECK_FAILS(openRecording(path("sample_blc.raw")), "no whole block");
    CHECK_FAILS(openRecording(path("sample_vegas.raw")), "no whole block");
}

TEST_CASE("an error quotes a header's value briefly, and without its control characters") {
    checkRefused(dadaFile("NDIM \x1b[2J\n", "...."), "NDIM is '?[2J', but");
    checkRefused(dadaFile("NDIM " + std::string(3000, 'x'), "...."),
                 "'" + std::string(100, 'x') + "...', but");
}

TEST_CASE("a TBX frame past the limit is refused by its header alone") {
    checkRefused(tbxFrame(0, 0).replace(16, 4, "\xff\xff\xff\xff"), "limit of 256 MiB");
}
