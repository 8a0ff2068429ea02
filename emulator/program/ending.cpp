// How a program starts and ends. Failures that it never looked at are reported, and after any
// report its exit status is not 0.
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "emulator/program/profile.h"
#include "emulator/scheduler.h"
#include "emulator/twins.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

/// The C library lets this call exit again. It goes on with the other handlers, and flushes.
void onExit(int status, void*) {
    reportUnseenFailures();
    writeReport();
    if ((status & 0xff) == 0 && !allProblems().empty()) std::exit(EXIT_FAILURE);
}

/// A failed call is often the reason for a failed assert, or for a null pointer.
void onAbort(int signal) {
    if (running != nullptr && signal == SIGFPE) {
        failTrial();  // the 0 may have come too early
        if (awaitEarlierBlocks())
            reportAtHost("division",
                         "a kernel divides an integer by 0; a GPU would go on with rubbish");
        stopLaunch();
    }
    std::signal(signal, SIG_DFL);
    alarm(10);  // if it is malloc that aborts, it holds a lock that the calls below would wait for
    reportUnseenFailures();
    if (!allProblems().empty()) std::fflush(stdout);
    writeReport(signal);
    std::raise(signal);
}

/// Before the program's static objects are made, so onExit runs after they are gone.
[[gnu::constructor(101)]] void start() {
    ownMain = true;
    on_exit(onExit, nullptr);
    struct sigaction handler {};
    handler.sa_handler = onAbort, handler.sa_flags = SA_NODEFER;  // it may leave by a jump
    for (const int signal : {SIGABRT, SIGSEGV, SIGFPE}) sigaction(signal, &handler, nullptr);
}

/// After them, since they may set __device__ variables: shuts the host out of the device's memory.
[[gnu::constructor]] void closeDevice() {
    const OnDevice once;
    redirectDevicePointers();
}

}  // namespace

}  // namespace tensorf::inline linked::detail::emulator
