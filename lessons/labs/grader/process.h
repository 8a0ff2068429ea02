// Running work that may crash, flood, eat memory or never end. This is no sandbox: it guards
// against accidents.
#pragma once

#include <functional>
#include <string>

namespace tensorf::inline linked::detail::labs {

struct Limits {
    int seconds;    // of the processor's time, which a busy machine does not stretch
    int gibibytes;  // of addresses
};

struct Ending {
    int status = 0, signal = 0;  // as the process exited, or what killed it
    bool timedOut = false;
    std::string output{};  // the start of what it printed
};

/// Runs `work` in a process of its own, and ends whatever that has started.
Ending runLimited(Limits limits, const std::function<void()>& work);

}  // namespace tensorf::inline linked::detail::labs
