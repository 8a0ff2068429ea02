// The readers that libFuzzer feeds; docs/building.md says how to run them. One program holds every
// target, and TENSORF_FUZZ names the one to run; without it, the program lists them.
#define DOCTEST_CONFIG_DISABLE  // the tests' helpers come without the test runner
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <cmath>
#include <cstdlib>
#include <cstring>

#include "fast/language/decoder.h"
#include "io/array.h"
#include "io/idx.h"
#include "io/language_model.h"
#include "io/model.h"
#include "io/named_tensors.h"
#include "io/npy.h"
#include "io/picture.h"
#include "io/quotes.h"
#include "io/recording.h"
#include "io/rows.h"
#include "io/text_file.h"
#include "io/text_stream.h"
#include "io/tokenizer.h"
#include "library/engine.h"
#include "tests/exif_blocks.h"
#include "tests/files.h"
#include "tests/recordings.h"

using namespace tensorf::detail;

namespace {

// ---- Seeds: small good files of every kind, from the tests' fixtures and generators ----

using Seeds = std::vector<std::string>;

std::string fixture(const std::string& name) {
    const Bytes bytes = readFile("tests/fixtures/" + name);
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
        dada("NBIT 8\nRESOLUTION 4\nENCODING TWOSCOMPLEMENT\n", bytes),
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

Seeds tokenizerSeeds() {
    const std::string byteLevel = R"({"type":"ByteLevel","add_prefix_space":true})";
    const auto file = [&](const std::string& preTokenizer, const std::string& merges) {
        return R"({"added_tokens":[{"id":7,"content":"<s>","normalized":false,"lstrip":false,)"
               R"("rstrip":false,"single_word":false}],"pre_tokenizer":)" +
               preTokenizer + R"(,"decoder":)" + byteLevel +
               R"(,"model":{"vocab":{"a":0,"b":1,"1":2,"Ġ":3,"ab":4,"Ġab":5,"11":6},"merges":)" +
               merges + "}}";
    };
    const std::string digits = R"({"type":"Digits","individual_digits":false})";
    return {file(byteLevel, R"(["a b","Ġ ab","1 1"])"),
            file(R"({"type":"Sequence","pretokenizers":[)" + digits + "," + byteLevel + "]}",
                 R"([["a","b"],["1","1"]])")};
}

Seeds configSeeds() {
    return {R"({"model_type":"gpt2","vocab_size":5,"n_positions":4,"n_embd":4,"n_head":2,)"
            R"("n_layer":1,"n_inner":null,"eos_token_id":[1,2],"attn_pdrop":0.1})",
            R"({"model_type":"llama","vocab_size":5,"hidden_size":8,"intermediate_size":3,)"
            R"("num_hidden_layers":1,"num_attention_heads":2,"num_key_value_heads":1,)"
            R"("rope_parameters":{"rope_theta":1e2,"rope_type":"default"}})"};
}

Seeds textSeeds() { return {"caf\xc3\xa9\r\n\x1b[2J", utf16("a\rb", true), "\xef\xbb\xbfx"}; }

// ---- What each target does with an input: what the commands do, up to the last byte ----

/// The same bytes twice: in memory that ends where they do, and as a file.
struct Case {
    std::string_view bytes;
    std::string path;
};

/// One way to read an input. It may throw tensorf::Error, and nothing else.
using Reading = std::function<void(const Case&)>;

struct Target {
    std::string_view name;
    std::vector<Reading> readings;  // each gets every input
    Seeds (*seeds)();               // good files, for the fuzzer to damage
};

/// For what must hold of any input. A failure is a finding.
void require(bool holds, std::string_view what) {
    if (holds) return;
    std::cerr << "ERROR: it is not true that " << what << '\n';
    std::abort();
}

void readExif(const Case& input) { readOrientation(input.bytes); }

/// A network that loads must also run.
Reading model(const std::string& activation) {
    return [=](const Case& input) {
        const Mlp net = loadMlp(input.bytes.data(), input.bytes.size(), {activation});
        net.forward(Tensorf<2>(1, net.inputs()), Tensorf<2>(1, net.outputs()));
    };
}

Reading rows(const RowRequest& request) {
    constexpr int kEnoughRows = 10'000;  // a small gzip file can hold millions
    return [=](const Case& input) {
        const auto reader = openRows(input.path, request);
        for (int count = 0; count < kEnoughRows; ++count) {
            std::vector<float> row(request.width, NAN);
            if (!reader->next(row.data())) return require(count > 0, "there is a row");
            for (const float value : row)
                require(std::isfinite(value), "a row is whole and finite");
        }
    };
}

template <class T, int N>
void readTensor(const Case& input) {
    loadNpy<T, N>(input.path);
}

void readIdx(const Case& input) { loadIdxImages(input.path); }
void readAntennas(const Case& input) { readArray(input.path); }

/// All of it, and then a window, which must hold the same samples.
void readRecording(const Case& input) {
    const Recording recording = openRecording(input.path);
    const Index times = recording.times, channels = recording.channels;
    const Index cell = recording.inputs * sampleBytes(recording.type);
    require(std::min({times, channels, cell}) > 0, "a recording has samples");
    require(times * channels * cell <= 100 * std::ssize(input.bytes),  // TBX fills gaps with zeros
            "a recording's sizes are bounded by its file's");

    const auto samplesIn = [&](const Window& window) {
        std::vector<std::byte> samples(window.times * window.channels * cell);
        recording.read(window, samples.data());
        return samples;
    };
    const Window window{times / 3, (times + 1) / 2, channels / 3, (channels + 1) / 2};
    const std::vector<std::byte> all = samplesIn({0, times, 0, channels}), part = samplesIn(window);
    const Index row = window.channels * cell;
    for (Index time = 0; time < window.times; ++time) {
        const Index start = ((window.firstTime + time) * channels + window.firstChannel) * cell;
        require(std::memcmp(&part[time * row], &all[start], row) == 0,
                "a window holds the recording's samples");
    }
}

/// A tokenizer that loads must also work.
void readTokenizer(const Case& input) {
    const Tokenizer tokenizer = Tokenizer::fromJson(input.bytes);
    for (const Index id : tokenizer.encode("ab  aab<s>111 b"))
        require(!tokenizer.decode({&id, 1}).empty(), "each id has a token");
}

/// A model whose settings are accepted must also run. As in a file, its tensors are limited.
void readConfig(const Case& input) {
    struct Small : RandomCheckpoint {
        using RandomCheckpoint::RandomCheckpoint;
        Index left = 10'000;
        WeightType storedType(const std::string& name, const std::vector<Index>& shape) override {
            if ((left -= elementCount(shape)) < 0) fail("there is no such tensor");
            return RandomCheckpoint::storedType(name, shape);
        }
    } checkpoint({}, {WeightType::Int8});
    checkpoint.config = parseConfig(input.bytes, "config.json");
    const auto model = buildLanguageModel(checkpoint);
    Decoder(*model, 2).read(std::vector<Index>{0, 0});
}

void readNamedTensors(const Case& input) {
    for (const auto& [name, tensor] : mapSafetensors(input.path))
        tensor.shape.size() == 2 ? void(tensor.floats<2>()) : void(tensor.floats<1>());
}

/// Whatever a model makes of it, a terminal gets only plain text.
void readProse(const Case& input) {
    TextStream stream;
    std::string shown = stream.add(readText(input.path, 1 << 20));
    shown = forTerminal(shown + stream.finish());
    require(shown.find_first_of("\x1b\r\a") == shown.npos, "the text is plain");
}

std::vector<Target> targets() {
    const Reading inputs = rows({.width = 3}), labels = rows({.content = RowRequest::Labels});
    const Reading labelled = rows({.width = 3, .content = RowRequest::LabelledInputs});
    const Reading told =
        rows({.width = 3, .skipColumns = 1, .csv = {.skipLines = 1, .decimalMark = ','}});
    return {
        {"model", {model("")}, modelSeeds},
        {"state_dict", {model("relu"), model("elu:0.5,softmax")}, stateDictSeeds},
        {"npy",
         {inputs, labels, readTensor<float, 2>, readTensor<std::int16_t, 1>, readTensor<Cf32, 3>},
         npySeeds},
        {"idx", {inputs, labels, readIdx}, idxSeeds},
        {"csv", {inputs, labels, labelled, told, readAntennas}, csvSeeds},
        {"exif", {readExif}, exifSeeds},
        {"recording", {readRecording}, recordingSeeds},
        {"tokenizer", {readTokenizer}, tokenizerSeeds},
        {"config", {readConfig}, configSeeds},
        {"tensors", {readNamedTensors}, modelSeeds},
        {"text", {readProse}, textSeeds},
    };
}

// ---- Feeding them ----

Target chosen;

/// Most readers take a path, so the bytes go into a file that lives in memory.
Case inputOf(std::string_view bytes) {
    static const int file = memfd_create("input", 0);
    const auto size = std::ssize(bytes);
    require(ftruncate(file, size) == 0 && pwrite(file, bytes.data(), size, 0) == size,
            "the input can be saved");
    return {bytes, "/proc/self/fd/" + std::to_string(file)};
}

/// A message may quote the file, but not at any length, nor so that it steers a terminal.
void checkMessage(std::string_view message) {
    constexpr std::size_t kLongest = 2000;
    const auto isControl = [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; };
    if (message.size() > kLongest || std::any_of(message.begin(), message.end(), isControl))
        require(false, "this message is short and plain: " + inQuotes(message));
}

/// Returns the messages of the readings that refused the bytes.
std::vector<std::string> feed(std::string_view bytes) {
    const Case input = inputOf(bytes);
    std::vector<std::string> refusals;
    for (const Reading& read : chosen.readings) {
        try {
            read(input);
        } catch (const tensorf::Error& error) {
            checkMessage(refusals.emplace_back(error.what()));
        }
    }
    return refusals;
}

/// A seed that was refused would lead the fuzzer nowhere, so each is read first.
void plantSeeds(const std::string& folder) {
    int number = 0;
    for (const std::string& seed : chosen.seeds()) {
        const std::string path = folder + "/seed-" + std::to_string(number++);
        writeFile(path, {seed});
        const std::vector<std::string> refusals = feed(seed);
        if (refusals.size() == chosen.readings.size()) fail(path, ": ", refusals[0]);
    }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    const char* name = std::getenv("TENSORF_FUZZ");
    for (const Target& target : targets())
        if (name != nullptr && target.name == name) chosen = target;
    if (chosen.name.empty()) {
        for (const Target& target : targets()) std::cout << target.name << '\n';
        std::exit(name == nullptr ? 0 : 2);
    }
    if (const char* folder = std::getenv("TENSORF_FUZZ_SEEDS")) plantSeeds(folder);
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
    feed({bytes, size});
    return 0;
}
