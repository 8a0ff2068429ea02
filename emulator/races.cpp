// Two accesses race if they are to the same byte, from different threads, one is a write, not both
// are atomic, and nothing makes one come before the other. In the emulator one always does come
// first, so the result would not show it. Instead, a clock ticks at each barrier, each word of
// memory remembers its last write, two reads and two atomics, and each access asks of those: did a
// barrier that both threads took come in between?
//
// Those five marks are a cell. Most words need only one of them, so a word starts with one mark,
// gets a cell when several threads use it, and gives that back when the block has ended.
#include <sys/mman.h>
#include <unistd.h>

#include <utility>

#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

Races::Races() {
    static const std::size_t kMemory = sysconf(_SC_PHYS_PAGES) * std::size_t(getpagesize());
    bytesLeft_ = std::min(kMemory / 8, addressesLeft() / 4);
}

// ---- Where the marks are kept ----

/// Shared memory is small, and always has room.
bool Races::hasRoomFor(std::size_t bytes, bool shared) {
    if (shared) return true;
    if (bytes <= bytesLeft_) return bytesLeft_ -= bytes, true;
    failTrial();
    if (!std::exchange(full_, true))
        noteOnce(
            "a launch touches more memory than the checks have room for, so races in the "
            "part that it touches last are not looked for");
    return false;
}

/// A large launch gets huge pages, or the system's faults would take a third of its time.
std::span<Races::Mark> Races::takeSlots() {
    constexpr std::size_t kHugePage = 2 << 20, kBytes = kSlots * sizeof(Mark);
    if (spareSlots_.empty()) {
        const bool huge = onTrial || pages_.size() * kBytes >= kHugePage;
        const std::size_t bytes = huge ? 4 * kHugePage : kBytes;
        void* const chunk = std::aligned_alloc(huge ? kHugePage : alignof(Mark), bytes);
        if (chunk == nullptr) throw std::bad_alloc();
        chunks_.emplace_back(chunk, std::free);
        if (huge) madvise(chunk, bytes, MADV_HUGEPAGE);
        for (std::size_t i = bytes / kBytes; i-- > 0;)
            spareSlots_.push_back(static_cast<Mark*>(chunk) + i * kSlots);
    }
    Mark* const first = spareSlots_.back();
    spareSlots_.pop_back();
    return {static_cast<Mark*>(std::memset(first, 0, kBytes)), kSlots};
}

Races::Page* Races::findPage(Address number, bool shared) {
    if (const auto found = pages_.find(number); found != pages_.end()) return &found->second;
    if (!hasRoomFor(kSlots * sizeof(Mark), shared)) return nullptr;
    if (onTrial && !shared) save(number * kPageBytes);
    return &(pages_[number] = {takeSlots()});
}

/// Returns what the word's slot holds from now on: with no room, nothing.
Races::Mark Races::newCell(const Cell& cell, Address address, bool shared) {
    if (freeCells_.empty()) {
        if (!hasRoomFor(sizeof cell + sizeof address, shared)) return {};
        freeCells_.push_back(std::uint32_t(cells_.size()));
        cells_.emplace_back();
    }
    const std::uint32_t number = freeCells_.back();
    freeCells_.pop_back();
    cells_[number] = cell;
    if (!shared) grown_.push_back(address);
    return {kInCell, number, 0, 0, 0};
}

/// Gives each slot's bytes two slots.
void Races::split(Page& page, Address begin, bool shared) {
    std::vector<Mark> finer;
    finer.reserve(2 * page.slots.size());
    page.slotBytes /= 2;
    for (const Mark& slot : page.slots) {
        finer.push_back(slot);
        const Address second = begin + finer.size() * page.slotBytes;
        finer.push_back(slot.block == kInCell ? newCell(cells_[slot.time], second, shared) : slot);
    }
    if (page.finer.empty()) spareSlots_.push_back(page.slots.data());
    page.slots = page.finer = std::move(finer);
}

/// A page has a slot for each word, until an access to part of a word makes that one for each byte.
template <class Visit>
void Races::eachSlot(Address address, std::size_t bytes, bool shared, const Visit& visit) {
    for (const Address end = address + bytes; address < end;) {
        Page* page = pageAt(address, shared);
        if (page == nullptr) return;
        while (((address | end) & (page->slotBytes - 1)) != 0) {
            if (!hasRoomFor(page->slots.size() * sizeof(Mark), shared)) return;
            split(*page, address & -kPageBytes, shared);
        }
        do {
            visit(page->slotAt(address), address);
            address += page->slotBytes;
        } while (address < end && address % kPageBytes != 0);
    }
}

/// Nothing orders a later block after this one, so it races with a write if it does with anything.
void Races::endBlock() {
    if (!lastFence_.empty()) grown_.clear();
    for (const Address address : grown_) {
        Mark& slot = pageAt(address, false)->slotAt(address);
        const auto& [write, reads, atomics] = cells_[slot.time];
        if (write.block == 0 && reads->block != 0 && atomics->block != 0) continue;
        freeCells_.push_back(slot.time);
        slot = write.block != 0 ? write : reads->block != 0 ? *reads : *atomics;
    }
    grown_.clear();
}

// ---- What is a race ----

inline bool Races::comesBefore(const Mark& earlier, const Mark& later) const {
    if (earlier.block == 0) return true;
    if (earlier.block == later.block) {
        if (earlier.thread == later.thread || earlier.time < lastBarrier_) return true;
        if (earlier.thread / kLanesInWarp == later.thread / kLanesInWarp && !lastMet_.empty() &&
            earlier.time < lastMet_[later.thread][earlier.thread % kLanesInWarp])
            return true;
        return earlier.time < published_ ||
               (earlier.time == published_ && Use(earlier.use) == Use::Atomic);
    }
    // The only way from block to block: one passes a fence, and the other learns of that through
    // an atomic. We do not check that the atomic is the right one, so any atomic of a block with a
    // fence may be the signal itself, such as on the counter that the last block resets.
    if (lastAtomic_ == 0) return false;
    const auto fence = lastFence_.find(earlier.block);
    return fence != lastFence_.end() &&
           (earlier.time < fence->second || Use(earlier.use) == Use::Atomic);
}

void Races::checkCell(Cell& cell, const Mark& mine, const Access& access) {
    const bool shared = access.region.shared;
    if (shared && cell.write.block != block_) cell.write = {};  // each block has its own
    const bool unwritten =
        shared && !resumed_ && cell.write.block == 0 && cell.atomics[0].block != block_;
    const bool reads = access.use == Use::Read || access.use == Use::Atomic;
    if (Use(cell.write.use) == Use::StartCopy || (reads && unwritten && access.findsNewMemory()))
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

/// Tries to remember both accesses in one mark, which works if what races with one does with both.
inline bool Races::oneMarkServes(Mark& slot, const Mark& mine) const {
    if (slot.block == kInCell) return false;
    const bool writes = Use(mine.use) == Use::Write, alike = slot.use == mine.use;
    if (!comesBefore(slot, mine))  // without a fence, an earlier block's mark races with any write
        return alike && !writes && slot.block != block_ && lastFence_.empty();
    if (slot.block == 0 || writes || alike) return slot = mine, true;
    return Use(slot.use) == Use::Write && slot.block == block_ && slot.thread == mine.thread &&
           slot.time == now_;
}

bool Races::checkInFull(Mark mine, const Access& access) {
    const bool shared = access.region.shared;
    raced_ = false;
    eachSlot(access.address, access.bytes, shared, [&](Mark& slot, Address address) {
        if (!shared && oneMarkServes(slot, mine)) return;
        if (slot.block != kInCell) {
            Cell cell{};
            const Use use = Use(slot.use);
            (use == Use::Read     ? *cell.reads
             : use == Use::Atomic ? *cell.atomics
                                  : cell.write) = slot;
            slot = newCell(cell, address, shared);
        }
        if (slot.block == kInCell) checkCell(cells_[slot.time], mine, access);
    });
    const bool updates = raced_ && access.use == Use::Write && hasJustRead(access.address);
    latest_ = mine, latestAddress_ = access.address;
    return updates;
}

bool Races::hasJustRead(Address address) const {
    return address == latestAddress_ && Use(latest_.use) == Use::Read && latest_.block == block_ &&
           int(latest_.thread) == running->number;
}

/// A loop around atomicCAS starts with a plain read. That is only a guess, which the atomic tests.
void Races::beforeCompare(Address address) {
    if (hasJustRead(address)) guesses_.insert(Site{latest_.site});
}

void Races::finishCopy(Address address, std::size_t bytes) {
    eachSlot(address, bytes, true, [&](const Mark& slot, Address) {
        Mark& write = cells_[slot.time].write;
        write.time = now_, write.use = unsigned(Use::Write);
    });
}

void Races::startBlock(std::uint64_t number) {
    endBlock();
    block_ = std::uint32_t(number + 1);
    now_ = lastBarrier_ = 1;
    lastAtomic_ = ownFence_ = published_ = 0;
    lastMet_.clear();
}

void Races::passFence(bool wholeDevice) {
    ownFence_ = ++now_;
    if (wholeDevice) awaitEarlierBlocks(), lastFence_[block_] = now_;
}

/// Nothing before it races with anything after it, so all marks go. Those of shared memory also
/// told what had been written.
void Races::passGridBarrier() {
    finish();
    *this = {}, resumed_ = true;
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
    failTrial();
    const Site other = earlier.site;
    if (access.use == Use::Atomic && guesses_.contains(other)) return;
    if (Use(earlier.use) == Use::Atomic && guesses_.contains(access.site)) return;
    raced_ = true;
    if (!reported_.emplace(other, access.site).second) return;
    suspects_.erase(other);  // what it read was written after all, but too late
    const char* const does[] = {"reads", "writes", "atomically changes", "copies to"};
    const bool sameBlock = earlier.block == block_;
    const uint3 block = indexOf(earlier.block - 1, gridSize);
    const uint3 thread = indexOf(earlier.thread, blockSize);
    Problem problem = problemOf(
        "race", *running,
        words("it ", does[int(access.use)], " ", placeIn(access.region, access.address), ", which ",
              threadName(earlier.thread), sameBlock ? "" : words(" of block ", text(block)), " ",
              does[earlier.use], " at ", placeOf(other),
              sameBlock ? ", with no barrier in between" : "; nothing orders two blocks"));
    problem.other = linesOf(other).front();
    problem.otherBlock = {block.x, block.y, block.z};
    problem.otherThread = {thread.x, thread.y, thread.z};
    report(problem);
}

/// On trial, only the marks know of this core's writes.
void Races::suspectUnwritten(const Access& access) {
    if (onTrial) {
        const Mark& slot = pageAt(access.address, false)->slotAt(access.address);
        if (Use((slot.block == kInCell ? cells_[slot.time].write : slot).use) == Use::Write) return;
    }
    suspect({}, access);
}

/// Reported at the end, unless it has turned out to be one half of a race by then.
void Races::suspect(const Mark& write, const Access& access) {
    failTrial();
    const auto involves = [&](const auto& race) { return race.first == access.site; };
    if (suspects_.contains(access.site) || std::ranges::any_of(reported_, involves)) return;
    const std::string uses = words("it uses ", placeIn(access.region, access.address));
    suspects_[access.site] =
        write.block == 0
            ? problemOf("unwritten", *running,
                        uses + ", which nothing has written" + historyOf(access.address))
            : problemOf("race", *running,
                        uses + ", but the cp.async at " + placeOf(Site{write.site}) +
                            " may not have arrived: wait for it first");
}

void Races::finish() {
    for (const auto& [site, problem] : suspects_) report(problem);
}

}  // namespace tensorf::inline linked::detail::emulator
