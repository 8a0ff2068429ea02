// Counts what each warp's accesses would cost a GPU. traffic.cpp tells how.
#pragma once

#include "emulator/races.h"

namespace tensorf::inline linked::detail::emulator {

class TrafficCounter {
public:
    void count(const Access& access);

    /// Each lane of a warp has had a turn, so its requests are complete.
    void endTurn();

    std::vector<Traffic> byLine() const;

private:
    using Request = std::array<Address, kLanesInWarp>;  // 0 for a lane that takes no part

    /// One site's accesses to one kind of memory.
    struct Tally {
        Use use = Use::Read;
        std::size_t width = 0;  // in bytes, for a lane
        std::vector<Request> open;
        std::array<std::size_t, kLanesInWarp> made{};  // by each lane in this turn
        std::int64_t requests = 0, cost = 0, least = 0;
    };

    std::vector<Tally> tallies_;  // [2·site + shared]
    std::vector<std::size_t> inThisTurn_;
};

}  // namespace tensorf::inline linked::detail::emulator
