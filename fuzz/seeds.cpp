// Small good files of every kind, from the tests' fixtures and generators.
#define DOCTEST_CONFIG_DISABLE  // their helpers come without the test runner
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

Seeds exifSeeds() {
    Seeds seeds;
    for (const std::string& block : {bigEndianBlock(6), littleEndianBlock(3)})
        seeds.insert(seeds.end(), {jpegWith(block), pngWith(block)});
    return seeds;
}

Seeds recordingSeeds() {
    const Box box{4, 3, 1, 2};
    const std::string bytes = box.bytes("TFAP"), shorts = Box{4, 3, 1, 2, 16}.bytes("TFAP");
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
        dada("NBIT 8\nINSTRUMENT MKBF\n", Box{256, 1, 1, 2}.bytes("APFT")),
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
