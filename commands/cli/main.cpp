// From arguments to a command. CLI11 is slow to compile, so no other file includes it.
#include <CLI/CLI.hpp>
#include <charconv>
#include <csignal>
#include <filesystem>

#include "commands/commands.h"
#include "commands/demo.h"
#include "commands/output.h"
#include "io/csv.h"
#include "io/rows.h"

namespace tensorf::inline linked::detail {

namespace {

template <class Value>
void addChoice(CLI::App& app, const std::string& name, Value& value,
               const std::vector<std::pair<std::string, Value>>& choices, const std::string& help) {
    std::vector<std::string> words;
    words.reserve(choices.size());
    for (const auto& choice : choices) words.push_back(choice.first);
    const auto assign = [&value, choices](const std::string& word) {
        for (const auto& choice : choices)
            if (choice.first == word) value = choice.second;
    };
    app.add_option_function<std::string>(name, assign, help)
        ->check(CLI::IsMember(words))
        ->default_str(words.front());
}

/// Makes the option a whole number in a range, which the help gives, or else `word`.
CLI::Option* whole(CLI::Option* option, Index least, Index most, const char* word = nullptr) {
    const auto withoutLeadingZeros = [](const std::string& number) {  // or 010 would be octal
        return number.empty()
                   ? number
                   : number.substr(std::min(number.find_first_not_of('0'), number.size() - 1));
    };
    CLI::Range range(least, most);
    if (word != nullptr) range.description(word);
    return option->transform(withoutLeadingZeros)->check(range);
}

void addCommonOptions(CLI::App& app, Settings& settings) {
    app.set_version_flag("--version", "tensorf 0.2.0");
    addChoice(app, "--device", settings.device,
              {{"auto", Device::Auto}, {"cpu", Device::Cpu}, {"cuda", Device::Cuda}},
              "Where to run; auto picks the faster, counting the GPU's start-up");
    whole(app.add_option("--threads", settings.threads, "CPU threads (default: one for each core)"),
          1, 1024);
}

CLI::App& addCommand(CLI::App& app, const char* name, const char* help, Settings& settings) {
    CLI::App& command = *app.add_subcommand(name, help);
    addCommonOptions(command, settings);
    command.add_flag("--json", settings.json, "Print the results as JSON");
    return command;
}

/// An empty name, as from a shell variable that is not set, must not pass for an absent option.
CLI::Option* addFile(CLI::App& command, const char* name, std::string& path, const char* help) {
    return command.add_option(name, path, help)->check([](const std::string& given) {
        return given.empty() ? "the name is empty" : "";
    });
}

/// `name` is MODEL, which must be given, or --model.
void addModel(CLI::App& command, const char* name, Settings& settings) {
    const bool required = name[0] != '-';
    addFile(command, name, settings.model,
            required ? "A model file, or a bare safetensors state dict"
                     : "A model file or a bare state dict (default: the shipped model)")
        ->required(required);
    addFile(command, "--activation", settings.activation,
            "For a bare state dict: a name, such as relu, or one for each layer: tanh,softmax")
        ->type_name("NAME");
}

void addKernel(CLI::App& command, Settings& settings, const char* help) {
    addFile(command, "--kernel", settings.kernel, help)->type_name("NAME")->default_str("auto");
}

/// "SCALE[,OFFSET]", where each is a number or a fraction.
std::array<float, 2> parsePixels(const std::string& words) {
    const auto wrong = [&] {
        return CLI::ValidationError(
            "--pixels", "'" + words + "' is not SCALE[,OFFSET], such as 1/255 or 2/255,-1");
    };
    const auto number = [&](const std::string& fraction) {
        const std::size_t slash = fraction.find('/');
        const std::optional<double> top = asNumber(fraction.substr(0, slash)),
                                    bottom = slash == fraction.npos
                                                 ? 1
                                                 : asNumber(fraction.substr(slash + 1));
        if (!top || !bottom || !std::isfinite(float(*top / *bottom))) throw wrong();
        return float(*top / *bottom);
    };
    const std::size_t comma = words.find(',');
    const float scale = number(words.substr(0, comma));
    if (scale == 0 || comma != words.rfind(',')) throw wrong();
    return {scale, comma == words.npos ? 0 : number(words.substr(comma + 1))};
}

void addNetworkOptions(CLI::App& command, Settings& settings) {
    command
        .add_option_function<std::string>(
            "--pixels",
            [&settings](const std::string& words) { settings.pixels = parsePixels(words); },
            "An input is pixel * SCALE + OFFSET, as in 1/255 (default: what the model says)")
        ->type_name("SCALE[,OFFSET]");
    addKernel(command, settings,
              "layers, fused, or auto for the faster of them; or a matmul, layer or mlp kernel "
              "that `check` lists, by its name or its source file");
    addChoice(command, "--precision", settings.forward.precision,
              {{"f32", Precision::F32}, {"tf32", Precision::TF32}, {"f16", Precision::F16}},
              "The least precision that a GPU may multiply in");
    command.add_flag("--check-finite", settings.forward.checkFinite,
                     "Stop at the first layer that gives a NaN or an infinity, and name it");
}

void addDecimal(CLI::App& command, CsvOptions& csv) {
    addChoice(command, "--decimal", csv.decimalMark,
              {{"auto", char{0}}, {"point", '.'}, {"comma", ','}},
              "Its decimal mark; given one, the other may group thousands");
}

void addTableOptions(CLI::App& command, RowRequest& table) {
    const auto addCount = [&](const char* name, std::optional<Index>& count, const char* help) {
        whole(command.add_option_function<Index>(
                  name, [&count](Index given) { count = given; }, help),
              0, INT32_MAX, "N");
    };
    addCount("--skip-lines", table.csv.skipLines, "Leave out a CSV file's first lines");
    addCount("--skip-columns", table.skipColumns,
             "Leave out its first columns (default: an index that the header marks)");
    addDecimal(command, table.csv);
    addChoice(
        command, "--hash-lines", table.csv.hashLines,
        {{"auto", HashLines::Auto}, {"comments", HashLines::Comments}, {"rows", HashLines::Rows}},
        "What its lines such as #1002,3,4 are");
    addChoice(command, "--columns", table.order,
              {{"auto", ColumnOrder::Auto},
               {"as-is", ColumnOrder::AsIs},
               {"by-name", ColumnOrder::ByName}},
              "Take its inputs as they stand, whatever their names, or put x2 before x10");
    addFile(command, "--label-column", table.labelColumn,
            "Its column of labels, which is no input: a name, a number from 1, first or last")
        ->type_name("COLUMN");
}

CLI::App& addClassify(CLI::App& app, std::vector<std::string>& pictures, bool& show,
                      Settings& settings) {
    CLI::App& command = addCommand(app, "classify", "Read the digit in each picture", settings);
    command.add_option("PICTURE", pictures, "JPEG, PNG, BMP or GIF files")->required();
    command.add_flag("--show", show, "Draw what the network saw, and a bar for each class");
    addModel(command, "--model", settings);
    addNetworkOptions(command, settings);
    return command;
}

CLI::App& addEval(CLI::App& app, std::string& images, std::string& labels, Index& limit,
                  RowRequest& table, Settings& settings) {
    CLI::App& command = addCommand(app, "eval", "Measure accuracy on labelled images", settings);
    addFile(command, "IMAGES", images, "An IDX, .npy or CSV file, gzipped or not")->required();
    addFile(command, "LABELS", labels, "Their labels, unless IMAGES is CSV with a column of them");
    whole(command.add_option("--limit", limit, "Use only the first so many images"), 1, INT64_MAX,
          "POSITIVE");
    addModel(command, "--model", settings);
    addNetworkOptions(command, settings);
    addTableOptions(command, table);
    return command;
}

CLI::App& addRun(CLI::App& app, std::string& input, std::string& output, RowRequest& table,
                 Settings& settings) {
    CLI::App& command = *app.add_subcommand("run", "Give a model's outputs for each row of a file");
    addCommonOptions(command, settings);
    addModel(command, "MODEL", settings);
    addFile(command, "INPUT", input, "A .npy, IDX or CSV file, gzipped or not; - is standard input")
        ->required();
    addFile(command, "-o,--output", output,
            "A .npy or .csv file (default: CSV on standard output)");
    addNetworkOptions(command, settings);
    addTableOptions(command, table);
    return command;
}

CLI::App& addInfo(CLI::App& app, bool& onlyTensors, Settings& settings) {
    CLI::App& command = addCommand(app, "info", "Print a model's layers and its check", settings);
    addModel(command, "MODEL", settings);
    command.get_option("MODEL")->description(
        "A model file, any safetensors file, or a language model's folder");
    command.add_flag("--tensors", onlyTensors,
                     "List its tensors, as for any other safetensors file");
    return command;
}

CLI::App& addEmbed(CLI::App& app, std::string& output, std::string& name, Settings& settings) {
    CLI::App& command = *app.add_subcommand("embed", "Write a model as a C++ header");
    addModel(command, "MODEL", settings);
    addFile(command, "-o,--output", output, "The header, such as my_model.h")->required();
    addFile(command, "--name", name, "The model's name in C++ (default: from the header's)")
        ->type_name("IDENTIFIER");
    return command;
}

void addWeights(CLI::App& command, Settings& settings, const char* help) {
    command.add_option("--weights", settings.weights, help)
        ->check(CLI::IsMember({"f32", "f16", "bf16", "int8"}));
}

CLI::App& addLanguageCommand(CLI::App& app, const char* name, const char* help,
                             Settings& settings) {
    CLI::App& command = addCommand(app, name, help, settings);
    addFile(command, "--model", settings.model,
            "A GPT-2 or a Llama, as published (default: data/gpt2)")
        ->type_name("FOLDER");
    addWeights(command, settings, "How the weights are kept (default: as they are stored)");
    addKernel(
        command, settings,
        "A generate, matmul or layer kernel that `check` lists, by its name or its source file");
    return command;
}

CLI::App& addGenerate(CLI::App& app, GenerateRequest& request, Settings& settings) {
    CLI::App& command =
        addLanguageCommand(app, "generate", "Continue a text with a language model", settings);
    const auto addCount = [&](const char* name, auto& count, Index most, const char* help) {
        return whole(command.add_option(name, count, help), 0, most, "N");
    };
    const auto addNumber = [&](const char* name, double& number, int most, const char* help) {
        const auto why = [most](const std::string& word) {  // CLI11's own range lets a NaN pass
            const double value = std::strtod(word.c_str(), nullptr);
            return value >= 0 && value <= most ? ""
                                               : word + " is not from 0 to " + std::to_string(most);
        };
        command.add_option(name, number, help)->check(why)->capture_default_str();
    };
    command
        .add_option("PROMPT", request.prompt,
                    "The text's start, which may be empty; -- goes before one like an option")
        ->required();
    addCount("--tokens", request.tokens, INT32_MAX, "The most new tokens")->capture_default_str();
    addNumber("--temperature", request.temperature, 1000,
              "Divides the logits; 0 always takes the likeliest token");
    addCount("--top-k", request.topK, INT32_MAX,
             "Draw only among the so many likeliest (default: 0, for all)");
    addNumber("--top-p", request.topP, 1,
              "And only among the fewest likeliest that have this share together");
    addCount("--seed", request.seed, INT64_MAX,
             "For the same draws again (default: a new one each time)");
    return command;
}

/// "A:B", where either may be left out, as in Python.
ChannelRange parseChannels(const std::string& words) {
    const auto wrong = [&] {
        return CLI::ValidationError("--channels", "'" + words + "' is not A:B with 0 <= A < B");
    };
    const auto number = [&](std::string_view digits) -> std::optional<Index> {
        if (digits.empty()) return std::nullopt;
        Index value = 0;
        const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
        if (error != std::errc() || end != digits.end() || value < 0) throw wrong();
        return value;
    };
    const std::size_t colon = words.find(':');
    if (colon == words.npos) throw wrong();
    const ChannelRange range{number(words.substr(0, colon)).value_or(0),
                             number(words.substr(colon + 1))};
    if (range.end && *range.end <= range.begin) throw wrong();
    return range;
}

std::map<std::string, std::string> parseHeader(const std::vector<std::string>& pairs) {
    std::map<std::string, std::string> header;
    for (const std::string& pair : pairs) {
        const std::size_t equals = pair.find('=');
        if (equals == 0 || equals == pair.npos || equals + 1 == pair.size())
            throw CLI::ValidationError("--header", "'" + pair + "' is not KEY=VALUE");
        if (!header.emplace(pair.substr(0, equals), pair.substr(equals + 1)).second)
            throw CLI::ValidationError("--header", pair.substr(0, equals) + " is given twice");
    }
    return header;
}

CLI::Option* addRecordingOptions(CLI::App& command, std::string& recording, Reading& reading,
                                 Settings& settings) {
    command
        .add_option_function<std::vector<std::string>>(
            "--header",
            [&reading](const auto& pairs) { reading.options.header = parseHeader(pairs); },
            "Add or replace a key of a PSRDADA or GUPPI header, as in ORDER=TFP")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    addChoice(command, "--repeats", reading.options.repeats,
              {{"refuse", Repeats::Refuse}, {"first", Repeats::First}, {"last", Repeats::Last}},
              "Which counts, of TBX frames that claim one place and differ");
    command
        .add_option_function<std::string>(
            "--channels",
            [&reading](const std::string& words) { reading.channels = parseChannels(words); },
            "Only the channels A to B - 1, counted from 0")
        ->type_name("A:B");
    whole(command.add_option("--chunk", settings.chunkTimes,
                             "Times to read at once (default: 16 MiB's)"),
          1, INT32_MAX, "POSITIVE");
    addKernel(command, settings,
              "For ci8 and ci4: a kernel that `check` lists, by its name or its source file");
    return addFile(command, "RECORDING", recording, "A .npy, PSRDADA, GUPPI raw or LWA TBX file");
}

CLI::App& addCorrelate(CLI::App& app, RadioRequest& request, Settings& settings) {
    CLI::App& command = addCommand(app, "correlate", "Correlate a recording's inputs", settings);
    addRecordingOptions(command, request.recording, request.reading, settings)->required();
    addFile(command, "-o,--output", request.output, "A .npy file for (channels, inputs, inputs)");
    addChoice(command, "--dtype", request.complex128, {{"complex64", false}, {"complex128", true}},
              "What the sums are rounded to");
    addFile(command, "--plot", request.plot, "A PNG file for the matrix and the spectra");
    return command;
}

CLI::App& addBeamform(CLI::App& app, RadioRequest& request, Settings& settings) {
    CLI::App& command = addCommand(app, "beamform", "Form beams from a recording", settings);
    addRecordingOptions(command, request.recording, request.reading, settings)->required();
    addFile(command, "--weights", request.weights, "A .npy file of (beams, channels, inputs)")
        ->required();
    addFile(command, "-o,--output", request.output, "A .npy file for (channels, beams, times)");
    addFile(command, "--plot", request.plot, "A PNG file for each beam's power");
    return command;
}

CLI::App& addSky(CLI::App& app, SkyRequest& request, CsvOptions& table, Settings& settings) {
    CLI::App& command =
        addCommand(app, "sky", "Image the sky, from a recording or a simulation", settings);
    addRecordingOptions(command, request.recording, request.reading, settings);
    addFile(command, "--array", request.array, "A CSV file of the inputs' places and delays");
    whole(command.add_option("--skip-lines", table.skipLines, "Leave out that file's first lines"),
          0, INT32_MAX, "N");
    addDecimal(command, table);
    addFile(command, "-o,--output", request.output, "A PNG file (default: draw in the terminal)");
    command.add_option_function<double>(
        "--first-hz", [&request](double hz) { request.firstHz = hz; },
        "The frequency of the recording's channel 0");
    command.add_option_function<double>(
        "--step-hz", [&request](double hz) { request.stepHz = hz; },
        "From one channel to the next; may be negative");
    return command;
}

CLI::App& addCheck(CLI::App& app, std::vector<std::string>& kernels, Index& seed,
                   Settings& settings) {
    CLI::App& command = addCommand(app, "check", "Test kernels on awkward shapes", settings);
    command.add_option("KERNEL", kernels, "Names of kernels, or their source files (default: all)");
    whole(command.add_option("--seed", seed, "Chooses the inputs' values"), 0, UINT32_MAX)
        ->capture_default_str();
    return command;
}

CLI::App& addBench(CLI::App& app, BenchRequest& timing, Settings& settings) {
    CLI::App& command = addCommand(app, "bench", "Time the engine beside its peers", settings);
    command.get_option("--device")->description("What to time; auto is both");
    command.get_option("--threads")->description("CPU threads (default: one; all for lessons)");
    command.add_option("WORKLOAD", timing.workload, "What to time (default: all but the last two)")
        ->check(CLI::IsMember({"mlp", "matmul", "correlate", "beamform", "generate", "lessons"}));
    command.add_option("--images", timing.images,
                       "Real digits, as IDX (default: MNIST's test set)");
    addFile(command, "--sweep", timing.sweep, "Time mlp on a GPU at many batches, into a PNG");
    addFile(command, "--kernel", settings.kernel, "For lessons: time only this kernel")
        ->type_name("NAME");
    addFile(command, "--pages", timing.pages,
            "For lessons: rewrite the tables and plots of the pages in this folder")
        ->type_name("FOLDER");
    addModel(command, "--model", settings);
    command.get_option("--model")->description(
        "A model file or a bare state dict; for generate, a folder (default: the shipped model; "
        "GPT-2's shapes)");
    addWeights(command, settings, "For generate: time only this type");
    command.add_option("--seconds", timing.seconds, "Time for each contestant in each case")
        ->check(CLI::Range(0.0, 60.0))
        ->capture_default_str();
    return command;
}

/// For the commands that hand their work to one kernel.
bool settleKernelOf(const CLI::App& app, Settings& settings) {
    for (const char* name : {"classify", "eval", "run"})
        if (app.got_subcommand(name))
            return settleKernel(settings, Work::Network,
                                app.get_subcommand(name)->count("--precision") > 0);
    if (app.got_subcommand("generate") || app.got_subcommand("score"))
        return settleKernel(settings, Work::Text, false);
    if (app.got_subcommand("correlate") || app.got_subcommand("sky"))
        return settleKernel(settings, Work::Correlate, false);
    return !app.got_subcommand("beamform") || settleKernel(settings, Work::Beamform, false);
}

/// In reverse, as CLI11 takes them. No option has a space in its name, so "-hello there" is a
/// prompt.
std::vector<std::string> wordsToParse(int argc, char** argv) {
    std::vector<std::string> words(argv + 1, argv + argc);
    const auto prompt = std::ranges::find_if(words, [](const std::string& word) {
        return word == "--" || (word.starts_with('-') && word.find(' ') < word.find('='));
    });
    if (prompt != words.end() && *prompt != "--" && words[0] == "generate") {
        std::rotate(prompt, prompt + 1, words.end());
        words.insert(words.end() - 1, "--");
    }
    return {words.rbegin(), words.rend()};
}

int runCommandLine(int argc, char** argv) {
    Settings settings;
    settings.program = argc > 0 ? argv[0] : "tensorf";
    CLI::App app("A small inference engine to read. Without a command, it runs the demo.",
                 "tensorf");
    app.require_subcommand(0, 1);
    addCommonOptions(app, settings);

    std::vector<std::string> pictures;
    bool show = false;
    const CLI::App& classifying = addClassify(app, pictures, show, settings);

    std::string images, labels;
    Index limit = INT64_MAX;
    RowRequest table{.csv = {.note = complain}};
    const CLI::App& evaluating = addEval(app, images, labels, limit, table, settings);

    std::string input, output, name;
    const CLI::App& running = addRun(app, input, output, table, settings);
    bool onlyTensors = false;
    const CLI::App& describing = addInfo(app, onlyTensors, settings);
    const CLI::App& embedding = addEmbed(app, output, name, settings);

    GenerateRequest writing;
    const CLI::App& generating = addGenerate(app, writing, settings);
    CLI::App& scoring =
        addLanguageCommand(app, "score", "Give a language model's perplexity on a text", settings);
    addFile(scoring, "TEXTFILE", input, "The text, in UTF-8; - is standard input")->required();

    RadioRequest radio;
    SkyRequest view;
    const CLI::App& correlating = addCorrelate(app, radio, settings);
    const CLI::App& beamforming = addBeamform(app, radio, settings);
    const CLI::App& imaging = addSky(app, view, table.csv, settings);

    std::vector<std::string> kernels;
    Index seed = 0;
    const CLI::App& checking = addCheck(app, kernels, seed, settings);
    BenchRequest timing;
    const CLI::App& benchmarking = addBench(app, timing, settings);

    try {
        app.parse(wordsToParse(argc, argv));
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : kWrongCall;  // --help and --version come this way too
    }
    std::signal(SIGXFSZ, SIG_IGN);  // a write past the size limit then fails like any other
    if (!settleKernelOf(app, settings)) return kWrongCall;
    if (benchmarking.parsed() && addressSpaceIsLimited())
        fail("bench: under `ulimit -v` the peers' threads may never start; lift that limit");
    if (addressSpaceIsLimited()) settings.threads = 1;
    applySettings(settings);
    const bool isDemo = app.get_subcommands().empty();
    fitBlasIntoAddressSpace(isDemo || checking.parsed() || !settings.kernel.empty() ||
                            (settings.device == Device::Cuda && gpu::emulated()));
    if (classifying.parsed()) return classify(pictures, show, settings);
    if (evaluating.parsed()) return eval(images, labels, limit, table, settings);
    if (running.parsed()) return runModel(input, output, table, settings);
    if (describing.parsed()) return info(onlyTensors, settings);
    if (embedding.parsed()) return embed(output, name, settings);
    if (generating.parsed()) return generate(writing, settings);
    if (scoring.parsed()) return score(input, settings);
    if (correlating.parsed()) return correlateRecording(radio, settings);
    if (beamforming.parsed()) return beamformRecording(radio, settings);
    if (imaging.parsed()) return sky(view, table.csv, settings);
    if (checking.parsed()) return check(kernels, unsigned(seed), settings);
    timing.arguments = argv;
    if (benchmarking.parsed()) return bench(timing, settings);
    // Starting a GPU takes longer than the whole demo, so it runs there only on request.
    const bool onGpu = settings.device == Device::Cuda;
    const std::string models =
        std::filesystem::path(shippedPath("models/digits.safetensors")).parent_path();
    return demo(models, onGpu, !onGpu || !gpu::emulated());
}

}  // namespace

}  // namespace tensorf::inline linked::detail

int main(int argc, char** argv) try {
    using namespace tensorf::detail;
    const int status = runCommandLine(argc, argv);
    if (!std::cout.flush() || std::ferror(stdout) != 0)
        fail("cannot write the results to standard output");
    return status;
} catch (const std::exception& error) {
    tensorf::detail::complain(error.what());
    return 1;
}
