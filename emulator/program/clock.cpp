// In a kernel clock() counts cycles, and on the host it gives the time that the process has used.
// This definition takes the place of the C library's.
#include <ctime>

#include "emulator/scheduler.h"

extern "C" clock_t clock() noexcept {
    if (tensorf::detail::emulator::running != nullptr) return clock64();
    timespec used{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return used.tv_sec * CLOCKS_PER_SEC + used.tv_nsec / (1'000'000'000 / CLOCKS_PER_SEC);
}
