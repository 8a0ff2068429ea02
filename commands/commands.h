// The commands. Each returns the exit status, or throws an Error for status 1.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "commands/settings.h"

namespace tensorf::inline linked::detail {

struct RadioRequest;  // commands/radio.h
struct RowRequest;    // io/rows.h

struct Sweep;  // bench/mlp.h

struct BenchRequest {
    std::string workload, images, sweep, pages;
    double seconds = 1;
};

constexpr int kWrongCall = 2;

int classify(const std::vector<std::string>& pictures, bool show, const Settings& settings);
int eval(const std::string& images, const std::string& labels, Index limit, RowRequest request,
         const Settings& settings);
int runModel(const std::string& input, const std::string& output, RowRequest request,
             const Settings& settings);
int correlateRecording(const RadioRequest& request, const Settings& settings);
int beamformRecording(const RadioRequest& request, const Settings& settings);
int check(const std::vector<std::string>& arguments, unsigned seed, const Settings& settings);
int bench(const BenchRequest& request, const Settings& settings);
void plotSweep(const Sweep& sweep, const std::string& gpu, const std::string& path);

/// Parses the arguments and runs the command that they name, or the demo if they name none.
int runCommandLine(int argc, char** argv, const std::function<int(const Settings&)>& demo);

/// The sample pictures, in order. Each name starts with the digit that the picture shows.
std::vector<std::filesystem::path> samplePictures();

/// The digit in a picture file as the network's input: (784), scaled as the model says.
Tensorf<1> readDigit(const std::string& path, const Model& model);

}  // namespace tensorf::inline linked::detail
