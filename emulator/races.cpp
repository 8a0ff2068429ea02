// Two accesses race if they are to the same byte, from different threads, one is a write, not both
// are atomic, and nothing makes one come before the other. In the emulator one always does come
// first, so the result would not show it. Instead, a clock ticks at each barrier, each word of
// memory remembers its last write, two reads and two atomics, and each access asks of those: did a
// barrier that both threads took come in between?
#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

bool Races::comesBefore(const Mark& earlier, const Mark& later) const {
    if (earlier.block == 0) return true;
    if (earlier.block == later.block) {
        if (earlier.thread == later.thread || earlier.time < lastBarrier_) return true;
        if (earlier.thread / kLanesInWarp == later.thread / kLanesInWarp && !lastMet_.empty() &&
            earlier.time < lastMet_[later.thread][earlier.thread % kLanesInWarp])
            return true;
        return earlier.time < published_;
    }
    // The only way from block to block: one passes a fence, and the other learns of that through
    // an atomic. We do not check that the atomic is the right one.
    if (lastAtomic_ == 0) return false;
    const auto fence = lastFence_.find(earlier.block);
    return fence != lastFence_.end() && earlier.time < fence->second;
}

void Races::checkCell(Cell& cell, const Mark& mine, const Access& access) {
    const bool shared = access.region.shared;
    if (shared && cell.write.block != block_) cell.write = {};  // each block has its own
    const bool unwritten = shared && cell.write.block == 0 && cell.atomics[0].block != block_;
    const bool reads = access.use == Use::Read || access.use == Use::Atomic;
    if (Use(cell.write.use) == Use::StartCopy || (reads && unwritten))
        suspect(cell.write, access);
    else if (!comesBefore(cell.write, mine))
        reportRace(cell.write, access);

    // Reads do not race with each other, and neither do atomics.
    const auto checkAgainst = [&](Mark(&marks)[2], Use use) {
        for (Mark& mark : marks) {
            if (shared && mark.block != block_) mark = {};
            if (access.use != use && !comesBefore(mark, mine)) reportRace(mark, access);
        }
    };
    checkAgainst(cell.reads, Use::Read);
    checkAgainst(cell.atomics, Use::Atomic);
    if (!reads) {
        cell.write = mine;
        return;
    }
    // A read that comes before this one can be forgotten: what races with it races with this one
    // too. Of the others, keep two from different warps: a later write is in at most one of them.
    auto& [first, second] = access.use == Use::Read ? cell.reads : cell.atomics;
    if (comesBefore(first, mine))
        first = mine;
    else if (mine.thread / kLanesInWarp != first.thread / kLanesInWarp || comesBefore(second, mine))
        second = mine;
}

/// A page has a cell for each word, until an access to part of a word makes that one for each byte.
template <class Visit>
void Races::eachCell(Address address, std::size_t bytes, const Visit& visit) {
    for (const Address end = address + bytes; address < end;) {
        Page& page = pages_[address / kPageBytes];
        if (page.cells.empty()) page.cells.resize(kPageBytes / page.cellBytes);
        while (((address | end) & (page.cellBytes - 1)) != 0) {
            std::vector<Cell> finer;
            for (const Cell& cell : page.cells) finer.insert(finer.end(), 2, cell);
            page = {std::move(finer), page.cellBytes / 2};
        }
        do {
            visit(page.cells[address % kPageBytes >> page.cellBytes / 2]);
            address += page.cellBytes;
        } while (address < end && address % kPageBytes != 0);
    }
}

void Races::check(const Access& access) {
    if (access.use == Use::Atomic) lastAtomic_ = now_, published_ = ownFence_;
    const Mark mine{block_, now_, access.site, unsigned(running->number), unsigned(access.use)};
    eachCell(access.address, access.bytes, [&](Cell& cell) { checkCell(cell, mine, access); });
    latest_ = mine, latestAddress_ = access.address;
}

/// A loop around atomicCAS starts with a plain read. That is only a guess, which the atomic tests.
void Races::beforeCompare(Address address) {
    if (address == latestAddress_ && Use(latest_.use) == Use::Read && latest_.block == block_ &&
        int(latest_.thread) == running->number)
        guesses_.insert(Site{latest_.site});
}

void Races::finishCopy(Address address, std::size_t bytes) {
    eachCell(address, bytes, [&](Cell& cell) {
        cell.write.time = now_;
        cell.write.use = unsigned(Use::Write);
    });
}

void Races::startBlock() {
    ++block_;
    now_ = lastBarrier_ = 1;
    lastAtomic_ = ownFence_ = published_ = 0;
    lastMet_.clear();
}

void Races::passFence(bool wholeDevice) {
    ownFence_ = ++now_;
    if (wholeDevice) lastFence_[block_] = now_;
}

/// The lanes have now met each other, and through each other, whoever any of them had met.
void Races::passWarpBarrier(const Lanes& threads) {
    lastMet_.resize(kMostThreads);
    std::array<std::uint32_t, kLanesInWarp> met{};
    ++now_;
    for (int lane = 0; lane < kLanesInWarp; ++lane) {
        if (threads[lane] == nullptr) continue;
        const auto& own = lastMet_[static_cast<Thread*>(threads[lane])->number];
        for (int other = 0; other < kLanesInWarp; ++other) met[other] = max(met[other], own[other]);
        met[lane] = now_;
    }
    for (void* thread : threads)
        if (thread != nullptr) lastMet_[static_cast<Thread*>(thread)->number] = met;
}

void Races::reportRace(const Mark& earlier, const Access& access) {
    const Site other = earlier.site;
    if (access.use == Use::Atomic && guesses_.contains(other)) return;
    if (Use(earlier.use) == Use::Atomic && guesses_.contains(access.site)) return;
    if (!reported_.emplace(other, access.site).second) return;
    suspects_.erase(other);  // what it read was written after all, but too late
    const char* const does[] = {"reads", "writes", "atomically changes", "copies to"};
    const bool sameBlock = earlier.block == block_;
    running->site = access.site;
    const uint3 block = indexOf(earlier.block - 1, position.blocks);
    report(
        "race", *running,
        words("it ", does[int(access.use)], " ", placeIn(access.region, access.address), ", which ",
              threadName(earlier.thread), sameBlock ? "" : words(" of block ", text(block)), " ",
              does[earlier.use], " at ", placeOf(other),
              sameBlock ? ", with no barrier in between" : "; nothing orders two blocks"),
        other);
}

/// Reported at the end, unless it has turned out to be one half of a race by then.
void Races::suspect(const Mark& write, const Access& access) {
    const auto involves = [&](const auto& race) { return race.first == access.site; };
    if (suspects_.contains(access.site) || std::ranges::any_of(reported_, involves)) return;
    running->site = access.site;
    const std::string uses = words("it uses ", placeIn(access.region, access.address));
    suspects_[access.site] =
        write.block == 0 ? problemOf("unwritten", *running, uses + ", which nothing has written")
                         : problemOf("race", *running,
                                     uses + ", but the cp.async at " + placeOf(Site{write.site}) +
                                         " may not have arrived: wait for it first");
}

void Races::finish() {
    for (const auto& [site, problem] : suspects_) report(problem);
}

}  // namespace tensorf::inline linked::detail::emulator
