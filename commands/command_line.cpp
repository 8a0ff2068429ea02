// From arguments to a command. CLI11 is slow to compile, so no other file includes it.
#include <CLI/CLI.hpp>
#include <charconv>

#include "commands/commands.h"
#include "commands/output.h"
#include "commands/sky.h"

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

/// CLI11 would read 010 as octal.
std::string withoutLeadingZeros(const std::string& number) {
    return number.empty()
               ? number
               : number.substr(std::min(number.find_first_not_of('0'), number.size() - 1));
}

void addCommonOptions(CLI::App& app, Settings& settings) {
    app.set_version_flag("--version", "tensorf 0.1.0");
    addChoice(app, "--device", settings.device,
              {{"auto", Device::Auto}, {"cpu", Device::Cpu}, {"cuda", Device::Cuda}},
              "Where to run; auto picks the faster, counting the GPU's start-up");
    app.add_option("--threads", settings.threads, "CPU threads (default: one for each core)")
        ->transform(withoutLeadingZeros)
        ->check(CLI::Range(1, 1024));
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

void addNetworkOptions(CLI::App& command, Settings& settings) {
    addFile(command, "--model", settings.model, "A model file (default: the shipped one)");
    addChoice(command, "--kernel", settings.forward.kernel,
              {{"auto", Kernel::Auto}, {"layers", Kernel::Layers}, {"fused", Kernel::Fused}},
              "Layer by layer, or the whole network in one kernel; auto picks the faster");
    addChoice(command, "--precision", settings.forward.precision,
              {{"f32", Precision::F32}, {"tf32", Precision::TF32}, {"f16", Precision::F16}},
              "The least precision that a GPU may multiply in");
    command.add_flag("--check-finite", settings.forward.checkFinite,
                     "Stop at the first layer that gives a NaN or an infinity, and name it");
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

CLI::Option* addRecordingOptions(CLI::App& command, std::string& recording, ChannelRange& channels,
                                 Settings& settings) {
    command
        .add_option_function<std::string>(
            "--channels",
            [&channels](const std::string& words) { channels = parseChannels(words); },
            "Only the channels A to B - 1, counted from 0")
        ->type_name("A:B");
    command.add_option("--chunk", settings.chunkTimes, "Times to read at once (default: 16 MiB's)")
        ->transform(withoutLeadingZeros)
        ->check(CLI::Range(Index{1}, Index{INT32_MAX}).description("POSITIVE"));
    return addFile(command, "RECORDING", recording, "A .npy, PSRDADA, GUPPI raw or LWA TBX file");
}

CLI::App& addCorrelate(CLI::App& app, RadioRequest& request, Settings& settings) {
    CLI::App& command = addCommand(app, "correlate", "Correlate a recording's inputs", settings);
    addRecordingOptions(command, request.recording, request.channels, settings)->required();
    addFile(command, "-o,--output", request.output, "A .npy file for (channels, inputs, inputs)");
    addChoice(command, "--dtype", request.complex128, {{"complex64", false}, {"complex128", true}},
              "What the sums are rounded to");
    addFile(command, "--plot", request.plot, "A PNG file for the matrix and the spectra");
    return command;
}

CLI::App& addBeamform(CLI::App& app, RadioRequest& request, Settings& settings) {
    CLI::App& command = addCommand(app, "beamform", "Form beams from a recording", settings);
    addRecordingOptions(command, request.recording, request.channels, settings)->required();
    addFile(command, "--weights", request.weights, "A .npy file of (beams, channels, inputs)")
        ->required();
    addFile(command, "-o,--output", request.output, "A .npy file for (channels, beams, times)");
    addFile(command, "--plot", request.plot, "A PNG file for each beam's power");
    return command;
}

CLI::App& addSky(CLI::App& app, SkyRequest& request, Settings& settings) {
    CLI::App& command =
        addCommand(app, "sky", "Image the sky, from a recording or a simulation", settings);
    addRecordingOptions(command, request.recording, request.channels, settings);
    addFile(command, "--array", request.array, "A CSV file of the inputs' places and delays");
    addFile(command, "-o,--output", request.output, "A PNG file (default: draw in the terminal)");
    command.add_option_function<double>(
        "--first-hz", [&request](double hz) { request.firstHz = hz; },
        "The frequency of the recording's channel 0");
    command.add_option_function<double>(
        "--step-hz", [&request](double hz) { request.stepHz = hz; },
        "From one channel to the next; may be negative");
    return command;
}

}  // namespace

int runCommandLine(int argc, char** argv, const std::function<int(const Settings&)>& demo) {
    Settings settings;
    settings.program = argc > 0 ? argv[0] : "tensorf";
    CLI::App app("A small inference engine to read. Without a command, it runs the demo.",
                 "tensorf");
    app.require_subcommand(0, 1);
    addCommonOptions(app, settings);

    std::vector<std::string> pictures;
    bool show = false;
    CLI::App& classifying = addCommand(app, "classify", "Read the digit in each picture", settings);
    classifying.add_option("PICTURE", pictures, "JPEG, PNG, BMP or GIF files")->required();
    classifying.add_flag("--show", show, "Draw what the network saw, and a bar for each class");
    addNetworkOptions(classifying, settings);

    std::string images, labels;
    Index limit = INT64_MAX;
    CLI::App& evaluating = addCommand(app, "eval", "Measure accuracy on labelled images", settings);
    evaluating.add_option("IMAGES", images, "An IDX file of images, gzipped or not")->required();
    evaluating.add_option("LABELS", labels, "An IDX file of their labels")->required();
    evaluating.add_option("--limit", limit, "Use only the first so many images")
        ->transform(withoutLeadingZeros)
        ->check(CLI::Range(Index{1}, limit).description("POSITIVE"));
    addNetworkOptions(evaluating, settings);

    RadioRequest radio;
    SkyRequest view;
    const CLI::App& correlating = addCorrelate(app, radio, settings);
    const CLI::App& beamforming = addBeamform(app, radio, settings);
    const CLI::App& imaging = addSky(app, view, settings);

    std::vector<std::string> kernels;
    Index seed = 0;
    CLI::App& checking = addCommand(app, "check", "Test kernels on awkward shapes", settings);
    checking.add_option("KERNEL", kernels,
                        "Names of kernels, or their source files (default: all)");
    checking.add_option("--seed", seed, "Chooses the inputs' values")
        ->transform(withoutLeadingZeros)
        ->check(CLI::Range(Index{0}, Index{UINT32_MAX}))
        ->capture_default_str();

    std::string workload;
    double seconds = 1;
    CLI::App& benchmarking = addCommand(app, "bench", "Time the engine beside its peers", settings);
    benchmarking.add_option("WORKLOAD", workload, "What to time (default: everything)")
        ->check(CLI::IsMember({"mlp", "matmul", "correlate", "beamform"}));
    benchmarking.add_option("--images", images, "Real digits, as IDX (default: MNIST's test set)");
    benchmarking.add_option("--seconds", seconds, "Time for each contestant in each case")
        ->check(CLI::Range(0.0, 60.0))
        ->capture_default_str();

    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : kWrongCall;  // --help and --version come this way too
    }
    applySettings(settings);
    if (classifying.parsed()) return classify(pictures, show, settings);
    if (evaluating.parsed()) return eval(images, labels, limit, settings);
    if (correlating.parsed()) return correlateRecording(radio, settings);
    if (beamforming.parsed()) return beamformRecording(radio, settings);
    if (imaging.parsed()) {
        checkOutputs("", view.output, {view.recording, view.array});
        return sky(view, settings);
    }
    if (checking.parsed()) return check(kernels, unsigned(seed), settings);
    if (benchmarking.parsed()) return bench(workload, images, seconds, settings);
    return demo(settings);
}

}  // namespace tensorf::inline linked::detail
