// Drawing in a terminal, in plain ASCII.
#pragma once

#include <chrono>
#include <string>

#include "tensor.h"

namespace tensorf::inline linked::detail {

/// printf into a string.
[[gnu::format(printf, 1, 2)]] std::string format(const char* pattern, ...);

/// "tensorf: MESSAGE" on standard error. Control characters, as in a file's name, become '?'.
void complain(const std::string& message);
std::string printable(std::string words);

/// What the network saw, 28 × 28, with a bar for each class beside it.
///   input (784)   probabilities (classes)
std::string drawDigit(const Tensorf<1>& input, const Tensorf<1>& probabilities);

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

}  // namespace tensorf::inline linked::detail
