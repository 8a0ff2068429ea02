// What happens at each access of a kernel: is it in bounds, is it ordered, and what does it cost?
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "emulator/report.h"

namespace tensorf::inline linked::detail::emulator {

enum class Use { Read, Write, Atomic, StartCopy };

struct Access {
    Address address;
    std::size_t bytes;
    Use use;
    Site site;
    const Region& region;
};

/// Finds races, and reads of shared memory that nothing wrote. races.cpp tells how.
class Races {
public:
    void check(const Access& access);
    void beforeCompare(Address address);
    void finishCopy(Address address, std::size_t bytes);

    void startBlock();
    void passBarrier() { lastBarrier_ = ++now_; }
    void passWarpBarrier(const Lanes& threads);
    void passFence(bool wholeDevice);
    void finish();

private:
    /// An access that is remembered.
    struct Mark {
        std::uint32_t block, time;  // blocks count from 1, so that 0 is "none"
        std::uint32_t site : 20, thread : 10, use : 2;
    };
    struct Cell {
        Mark write, reads[2], atomics[2];
    };
    struct Page {
        std::vector<Cell> cells;
        std::size_t cellBytes = 4;
    };
    static constexpr Address kPageBytes = 512;

    template <class Visit>
    void eachCell(Address address, std::size_t bytes, const Visit& visit);
    void checkCell(Cell& cell, const Mark& mine, const Access& access);
    bool comesBefore(const Mark& earlier, const Mark& later) const;
    void reportRace(const Mark& earlier, const Access& access);
    void suspect(const Mark& write, const Access& access);

    std::unordered_map<Address, Page> pages_;
    std::uint32_t block_ = 0, now_ = 0, lastBarrier_ = 0, lastAtomic_ = 0;
    std::uint32_t ownFence_ = 0, published_ = 0;  // the last fence; the last before an atomic
    std::unordered_map<std::uint32_t, std::uint32_t> lastFence_;    // by block
    std::vector<std::array<std::uint32_t, kLanesInWarp>> lastMet_;  // [thread][lane of its warp]
    std::set<std::pair<Site, Site>> reported_;
    Mark latest_{};
    Address latestAddress_ = 0;
    std::set<Site> guesses_;
    std::map<Site, Problem> suspects_;
};

/// Counts what each warp's accesses would cost a GPU.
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
