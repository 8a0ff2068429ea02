// The twin of this folder for builds without the emulator.
#include "fast/inspection.h"

namespace tensorf::inline linked::detail::emulator {

Findings inspect(const std::function<void()>& work) {
    work();
    return {};
}

std::string trafficTable(const std::vector<Traffic>&, std::size_t) { return ""; }

}  // namespace tensorf::inline linked::detail::emulator
