// Small good files of every kind, from the tests' fixtures and generators.
#define DOCTEST_CONFIG_DISABLE  // their helpers come without the test runner
#include <zlib.h>

#include "fuzz/targets.h"
#include "tests/exif_blocks.h"
#include "tests/files.h"
#include "tests/recordings.h"

namespace fuzz {

using Seeds = std::vector<std::string>;

namespace {

std::string fixture(const std::string& name) {
    const detail::Bytes bytes = detail::readFile("tests/fixtures/" + name);
    return {bytes.begin(), bytes.end()};
}

/// At level 0 the content is stored as it is, where the fuzzer can change it.
std::string gzipped(std::string content, int level) {
    constexpr int kGzipFormat = 16 + MAX_WBITS, kSpareBytes = 64;
    std::string file(content.size() + kSpareBytes, '\0');
    z_stream stream{};
    deflateInit2(&stream, level, Z_DEFLATED, kGzipFormat, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY);
    stream.next_in = reinterpret_cast<Bytef*>(content.data());
    stream.avail_in = content.size();
    stream.next_out = reinterpret_cast<Bytef*>(file.data());
    stream.avail_out = file.size();
    deflate(&stream, Z_FINISH);
    deflateEnd(&stream);
    return file.substr(0, stream.total_out);
}

std::string utf16(const std::string& ascii, bool bigEndian) {
    std::string file = numberBytes(0xfeff, 2, bigEndian);
    for (const char letter : ascii) file += numberBytes(letter, 2, bigEndian);
    return file;
}

}  // namespace

Seeds modelSeeds() {
    return {ModelFile().bytes(), fixture("model_v1.safetensors"),
            fixture("model_v1_every_layer.safetensors")};
}

Seeds stateDictSeeds() {
    ModelFile small;
    small.header = R"({"module.10.weight":{"dtype":"F64","shape":[1,2],"data_offsets":[0,16]},)"
                   R"("module.2.weight":{"dtype":"F16","shape":[2,3],"data_offsets":[16,28]},)"
                   R"("module.2.bias":{"dtype":"F32","shape":[2],"data_offsets":[28,36]},)"
                   R"("module.10.bias":{"dtype":"F32","shape":[1],"data_offsets":[36,40]}})";
    return {small.bytes(), fixture("state_dict.safetensors")};
}

Seeds npySeeds() {
    const std::string floats = npyFile("<f4", "2, 3", asReals<float>("abcdef"));
    return {floats,
            gzipped(floats, 0),
            npyFile("<f8", "2, 3", asReals<double>("abcdef"), true),
            npyFile(">f2", "1, 3", "<a<b<c"),
            npyFile("|u1", "2, 1, 3", "abcdef"),
            npyFile("|b1", "2,", "\1\1"),
            npyFile(">i8", "1,", numberBytes(7, 8, true)),
            npyFile("<c16", "1, 1, 2", asReals<double>("abcd")),
            fixture("npy/version2.npy"),
            fixture("npy/version3.npy")};
}

Seeds idxSeeds() {
    constexpr char kInt16 = 0x0B, kFloat32 = 0x0D;
    const std::string images = idxFile({2, 1, 3}, "abcdef");
    return {images,
            idxFile({4}, "\1\2\3\4"),
            idxFile({1, 3}, "abcdef", kInt16),
            idxFile({1, 3}, "@abc@def@ghi", kFloat32),
            gzipped(images, 0),
            gzipped(idxFile({40, 3}, std::string(120, 'x')), 9),
            gzipped(images.substr(0, 9), 0) + gzipped(images.substr(9), 6)};
}

Seeds csvSeeds() {
    const std::string plain = "a,b,c\n1,2.5,-3e2\n4,5,6\n";
    return {plain,
            gzipped(plain, 0),
            utf16("a\tb\tc\r\n1\t2\t3\r\n", false),
            utf16(plain, true),
            "\xef\xbb\xbfMy measurements\r\n\r\nx;y;z\r\n1,5;2,25;3\r\n\r\n4;5;6,5\r\n",
            "sep=;\n\"a\"\"b\";\"c;d\";e\n\"1\";\"2\";\"3\"\n",
            ",0,1,2\n0,1.0,2.0,3.0\n1,4.0,5.0,6.0\n",
            "# a comment\n1 2  3\n4 5 6",
            "label,pixel0,pixel1,pixel2\n7,0,255,3\n1,9,8,7\n",
            "7\n2\n1\n",
            "input,east_m,north_m,up_m,delay_ns,pol,good\n1,1.5,2,0,30,X,1\n0,-4,2,0,31,Y,no\n"};
}

Seeds exifSeeds() {
    Seeds seeds;
    for (const std::string& block : {bigEndianBlock(6), littleEndianBlock(3)})
        seeds.insert(seeds.end(), {jpegWith(block), pngWith(block)});
    return seeds;
}

Seeds recordingSeeds() {
    const Cube cube{4, 3, 1, 2};
    const std::string bytes = cube.bytes("TFAP"), shorts = Cube{4, 3, 1, 2, 16}.bytes("TFAP");
    const auto dada = [](const std::string& lines, const std::string& samples) {
        std::string header = "HDR_SIZE 256\nNDIM 2\nNPOL 2\n" + lines;  // few bytes are padding
        header.resize(256, '\0');
        return header + samples;
    };
    const auto guppi = [&](const std::string& words, bool padded = false) {
        const std::string block = guppiHeader("BLOCSIZE=48 NPOL=4 " + words, padded) + bytes;
        return block + block + block;
    };
    return {
        dada("NBIT 8\nNCHAN 3\nORDER TPF\nBW 16\nFREQ 1400\nFILE_SIZE 48\nNBEAM 1\n", bytes),
        dada("NBIT 16\nNANT 3\nORDER TAP\nENDIAN BIG\nSTATE Analytic # so complex\n", shorts),
        dada("NBIT 8\nRESOLUTION 16\nENCODING TWOSCOMPLEMENT\n", bytes),
        dada("NBIT 8\nINSTRUMENT MKBF\n", Cube{256, 1, 1, 2}.bytes("APFT")),
        guppi("OBSNCHAN=3 NBITS=8 OVERLAP=1 OBSFREQ=1400 OBSBW='-3' PKTIDX=0"),
        guppi("OBSNCHAN=6 NBITS=4 NANTS=2 DIRECTIO=1 CHAN_BW=2 DATATYPE='INTEGER'", true),
        guppi("OBSNCHAN=1 NBITS=16 PKTFMT='SIMPLE' TBIN=1e-6 OBSBW=1"),
        tbxFrame(0, 0) + tbxFrame(0, 1) + tbxFrame(1, 0) + tbxFrame(1, 1),
        tbxFrame(3, 1) + tbxFrame(0, 0) + tbxFrame(1, 2) + tbxFrame(0, 0),
        npyFile("|i1", "4, 3, 2, 2", bytes),
        npyFile(">i2", "4, 3, 2, 2", shorts, true),
        npyFile("<i4", "1, 3, 2, 2", std::string(48, '\0')),
        npyFile("<c8", "4, 3, 2", asReals<float>(bytes)),
        npyFile("<c16", "4, 3, 2", asReals<double>(bytes), true),
    };
}

}  // namespace fuzz
