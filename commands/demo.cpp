// Plugs the digit finder and the CPU's tuned kernels into the demo. `make run` needs no more.
#include "commands/demo.h"

#include "fast/cpu.h"
#include "io/digit.h"

extern tensorf::Tensorf<2> (*findDigitInPhoto)(const std::string& path);  // main.cpp

namespace tensorf::inline linked::detail {

Tensorf<2> digitIn(const std::string& path) {
    const std::optional<Tensorf<2>> digit = findDigit(loadPicture(path));
    if (!digit) fail(path, ": no digit found");
    return *digit;
}

[[maybe_unused]] static const bool kAdded = (findDigitInPhoto = digitIn, addCpuKernels());

}  // namespace tensorf::inline linked::detail
