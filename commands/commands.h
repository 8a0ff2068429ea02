// The commands. Each returns the exit status, or throws an Error for status 1.
#pragma once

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

}  // namespace tensorf::inline linked::detail
