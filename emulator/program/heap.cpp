// The emulator has no heap on the device. A kernel's checked form calls f.checked in place of f
// (twins.sh), and so comes here for malloc and new, whose memory would count as the host's.
#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

void* checkedMalloc(std::size_t bytes) asm("malloc.checked");
void* checkedNew(std::size_t bytes) asm("_Znwm.checked");
void* checkedNewArray(std::size_t bytes) asm("_Znam.checked");

namespace {

void refuseInKernel(const char* name) {
    if (running == nullptr || checks == nullptr) return;
    report("unsupported", *running,
           words("the checks cannot follow ", name, " in a kernel; TENSORF_CHECKS=0 runs it"));
    stopLaunch();
}

}  // namespace

void* checkedMalloc(std::size_t bytes) { return refuseInKernel("malloc"), std::malloc(bytes); }
void* checkedNew(std::size_t bytes) { return refuseInKernel("new"), operator new(bytes); }
void* checkedNewArray(std::size_t bytes) { return refuseInKernel("new"), operator new[](bytes); }

}  // namespace tensorf::inline linked::detail::emulator
