// What the radio commands say about a run.
#include "commands/radio.h"

#include <cmath>
#include <filesystem>

#include "commands/kernel_choice.h"
#include "commands/plots.h"
#include "commands/terminal.h"

namespace tensorf::inline linked::detail {

std::string describe(const RadioRun& run) {
    std::ostringstream lines;
    lines << printable(run.file) << ": " << run.format << ", " << counted(run.times, "time")
          << " of " << counted(run.inputs, "input") << " in " << run.sampleType << "\nchannels "
          << run.firstChannel << ":" << run.firstChannel + run.channels;
    if (run.firstHz && run.stepHz)
        lines << format(", from %.6f MHz in steps of %.6f", *run.firstHz / 1e6, *run.stepHz / 1e6);
    if (run.seconds)
        lines << format("\n%.3f s on the %s%s, reading included\n", *run.seconds,
                        run.onGpu ? "GPU" : "CPU", withKernel(run.kernel).c_str());
    else
        lines << "\non the emulated GPU" << withKernel(run.kernel) << '\n';
    return lines.str();
}

std::string titleOf(const RadioRun& run) { return std::filesystem::path(run.file).filename(); }

void warnUnlessFinite(const RadioRun& run, const std::vector<double>& power) {
    if (std::any_of(power.begin(), power.end(), [](double x) { return !std::isfinite(x); }))
        complain(run.file + ": warning: some results are NaN or infinite");
}

}  // namespace tensorf::inline linked::detail
