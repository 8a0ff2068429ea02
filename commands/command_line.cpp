// From arguments to a command. CLI11 is slow to compile, so no other file includes it.
#include <CLI/CLI.hpp>

#include "commands/commands.h"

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

void addNetworkOptions(CLI::App& command, Settings& settings) {
    const auto named = [](const std::string& path) {
        return path.empty() ? "the name is empty" : "";
    };
    command.add_option("--model", settings.model, "A model file (default: the shipped one)")
        ->check(named);
    addChoice(command, "--kernel", settings.forward.kernel,
              {{"auto", Kernel::Auto}, {"layers", Kernel::Layers}, {"fused", Kernel::Fused}},
              "Layer by layer, or the whole network in one kernel; auto picks the faster");
    addChoice(command, "--precision", settings.forward.precision,
              {{"f32", Precision::F32}, {"tf32", Precision::TF32}, {"f16", Precision::F16}},
              "The least precision that a GPU may multiply in");
    command.add_flag("--check-finite", settings.forward.checkFinite,
                     "Stop at the first layer that gives a NaN or an infinity, and name it");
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
        ->check(CLI::IsMember({"mlp", "matmul"}));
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
    if (checking.parsed()) return check(kernels, unsigned(seed), settings);
    if (benchmarking.parsed()) return bench(workload, images, seconds, settings);
    return demo(settings);
}

}  // namespace tensorf::inline linked::detail
