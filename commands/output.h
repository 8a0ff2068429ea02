// Care for the files that long work writes.
#pragma once

#include <string>
#include <vector>

#include "io/file.h"

namespace tensorf::inline linked::detail {

/// Throws now, and not after the work, if the output cannot be written or is one of the inputs.
void checkOutput(const std::string& path, const std::vector<std::string>& inputs);

/// The same for a .npy and a PNG output, which also may not be named as another format, or be one
/// file. Empty names are passed over.
void checkOutputs(const std::string& values, const std::string& picture,
                  const std::vector<std::string>& inputs);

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
