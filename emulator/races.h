// Finds races, and reads of shared memory that nothing wrote. races.cpp tells how.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "emulator/memory.h"
#include "emulator/scheduler.h"

namespace tensorf::inline linked::detail::emulator {

enum class Use { Read, Write, Atomic, StartCopy };

struct Access {
    Address address;
    std::size_t bytes;
    Use use;
    Site site;
    const Region& region;
};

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

}  // namespace tensorf::inline linked::detail::emulator
