#include "emulator/launch_record.h"

namespace tensorf::inline linked::detail::emulator {
LaunchRecord& lastLaunch() {
    static thread_local LaunchRecord record;
    return record;
}
void noteFresh(Address, std::size_t) {}
void noteWritten(Address, std::size_t) {}
void noteCopied(Address, Address, std::size_t) {}
}
