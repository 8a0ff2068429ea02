// The commands, one to a file, and what each is asked. cli/main.cpp calls them. Each returns the
// exit status, or throws an Error for status 1.
#pragma once

#include "commands/settings.h"
#include "io/recording_options.h"

namespace tensorf::inline linked::detail {

struct CsvOptions;  // io/csv.h
struct RowRequest;  // io/rows.h

/// Channels begin to end - 1, as --channels gives them. Without an end: up to the last.
struct ChannelRange {
    Index begin = 0;
    std::optional<Index> end;
};

/// What to read of a recording, and how.
struct Reading {
    ChannelRange channels;     // --channels A:B
    RecordingOptions options;  // --header KEY=VALUE, --repeats
};

/// The arguments of correlate and beamform. An empty name means no such file.
struct RadioRequest {
    std::string recording, weights, output, plot;
    Reading reading;
    bool complex128 = false;
};

/// All are optional on the command line: sky itself says which are missing or do not fit.
struct SkyRequest {
    std::string recording;  // RECORDING; empty: simulate one
    std::string array;      // --array INPUTS.csv
    std::string output;     // -o, --output OUT.png; empty: draw in the terminal
    Reading reading;
    std::optional<double> firstHz;  // --first-hz: the frequency of the recording's channel 0
    std::optional<double> stepHz;   // --step-hz: from one channel to the next; may be negative
};

struct GenerateRequest {
    std::string prompt;
    Index tokens = 100, topK = 0;
    double temperature = 0.8, topP = 1;
    std::optional<std::uint64_t> seed;  // without one, each run differs
};

struct BenchRequest {
    std::string workload, images, sweep, pages;
    double seconds = 1;
    char** arguments = nullptr;  // main's
};

constexpr int kWrongCall = 2;

int classify(const std::vector<std::string>& pictures, bool show, const Settings& settings);
int eval(const std::string& images, const std::string& labels, Index limit, RowRequest request,
         const Settings& settings);
int runModel(const std::string& input, const std::string& output, RowRequest request,
             const Settings& settings);
int info(bool onlyTensors, const Settings& settings);

int generate(const GenerateRequest& request, const Settings& settings);
int score(const std::string& path, const Settings& settings);

/// Writes the model as a C++ header. An empty `name` is taken from the output's.
int embed(const std::string& output, const std::string& name, const Settings& settings);

int correlateRecording(const RadioRequest& request, const Settings& settings);
int beamformRecording(const RadioRequest& request, const Settings& settings);

/// Returns kWrongCall for options that do not go together, and 1 if a simulation loses a source.
int sky(const SkyRequest& request, const CsvOptions& table, const Settings& settings);

/// Under `ulimit -v` there is one thread, and if BLAS has no room even so, its work goes to our own
/// kernels (cli/address_space.cpp).
bool addressSpaceIsLimited();
void fitBlasIntoAddressSpace(bool isIndispensable);

int check(const std::vector<std::string>& arguments, unsigned seed, const Settings& settings);
int bench(const BenchRequest& request, const Settings& settings);

}  // namespace tensorf::inline linked::detail
