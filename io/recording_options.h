// What the user says of a recording whose content leaves two readings.
#pragma once

#include <map>
#include <string>

namespace tensorf::inline linked::detail {

/// What to do with TBX frames that claim one place and differ.
enum class Repeats { Refuse, First, Last };

struct RecordingOptions {
    std::map<std::string, std::string> header{};  // in place of a PSRDADA or GUPPI header's values
    Repeats repeats = Repeats::Refuse;
};

}  // namespace tensorf::inline linked::detail
