// What a command puts out: words for a terminal, in plain ASCII, and the files that long work
// writes.
#pragma once

#include <chrono>

#include "io/file.h"
#include "io/npy.h"

namespace tensorf::inline linked::detail {

// ---- The terminal ----

/// printf into a string.
[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);

/// "tensorf: MESSAGE" on standard error. Control characters, as in a file's name, become '?'.
void complain(const std::string& message);
std::string printable(std::string words);

/// "1 input" or "2 inputs", "235,146", and "####    " for a share of 0.5.
std::string counted(Index count, const std::string& noun);
std::string withCommas(Index count);
std::string bar(double share, int width);

/// A bar on standard error. It shows only at a terminal, and only once the work has lasted.
class Progress {
public:
    explicit Progress(double total) : total_(total) {}
    Progress(const Progress&) = delete;
    ~Progress();
    void show(double done);  // nothing for 0, which is all that a pipe can tell

private:
    double total_;
    bool shown_ = false;
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

template <class Work>
double secondsOf(const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// ---- Files ----

/// Without its folder.
std::string fileName(const std::string& path);

/// Throws now, and not after the work, if the output cannot be written or is one of the inputs.
void checkOutput(const std::string& path, const std::vector<std::string>& inputs);

/// The same for a .npy and a PNG output, which also may not be named as another format, or be one
/// file. Empty names are passed over.
void checkOutputs(const std::string& values, const std::string& picture,
                  const std::vector<std::string>& inputs);

/// What a .npy file there holds, which an output would replace. Nothing for any other, or none.
std::optional<NpyHeader> npyAt(const std::string& output);

/// A signal ends the program without running destructors, and the temporary file may be huge. So
/// this output removes it from the signal's handler. There can be one at a time.
class LongOutput : public OutputFile {
public:
    explicit LongOutput(const std::string& path);
    ~LongOutput();

private:
    std::string leftover_;
};

}  // namespace tensorf::inline linked::detail
