// What happens at each access of a kernel: is it in bounds, is it ordered, and what does it cost?
#pragma once

#include "emulator/memory.h"
#include "emulator/races.h"
#include "emulator/traffic.h"

namespace tensorf::inline linked::detail::emulator {

/// The checks of one launch.
class Checks {
public:
    Checks(const Call& call, const Region& dynamicShared, std::size_t mostSharedBytes);

    /// The running thread is about to make this access. If that would fault, it does not return.
    void access(const void* pointer, std::size_t bytes, Use use);
    void requireAligned(Address address, std::size_t alignment) const;

    /// The same for an instruction that works on one kind of memory only.
    void accessBy(const char* instruction, const void* pointer, std::size_t bytes,
                  std::size_t alignment, Use use, bool shared);

    void startBlock();
    void endTurn() { traffic_.endTurn(); }
    void finish();

    Races races;

private:
    Region find(Address address, std::size_t bytes, Use use, const Region& earlier);
    Region sharedNear(Address address) const;
    const Variable* variableAt(Address address) const;
    void useShared(const Region& region);

    std::span<const std::byte> arguments_;
    const std::vector<Variable>& variables_;
    Region dynamicShared_;
    std::vector<Region> sharedInUse_;
    std::size_t sharedBytesLeft_;
    std::vector<Region> lastRegion_;  // by site: the next access is most likely there too
    TrafficCounter traffic_;
};

/// Null unless a kernel is running with checks.
extern Checks* checks;

}  // namespace tensorf::inline linked::detail::emulator
