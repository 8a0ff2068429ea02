// What happens at each access of a kernel: is it in bounds, is it ordered, and what does it cost?
#pragma once

#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "emulator/launch_record.h"
#include "emulator/report.h"

namespace tensorf::inline linked::detail::emulator {

enum class Use { Read, Write, Atomic, StartCopy };

struct Access {
    Address address;
    std::size_t bytes;
    Use use;
    Site site;
    unsigned thread;  // its number
    const Region& region;
    bool replaces;  // an atomicExch, which may be meant as a store

    /// Whether all its bytes are still those of new memory. Else something has written there, even
    /// if we have not seen it: the C library, or a store to a struct that left out the padding.
    bool findsNewMemory(std::size_t from = 0) const {
        const int first = address - region.begin < kMostPoison ? kPoison : 0;
        const std::span all(std::bit_cast<const unsigned char*>(address), bytes);
        return !replaces && std::ranges::all_of(all.subspan(from),
                                                [=](unsigned char byte) { return byte == first; });
    }
};

/// The words of an allocation that have been written, until all have (unwritten.cpp).
struct Fresh {
    Address begin, end;
    std::vector<bool> written;
    Address ragged = 0;  // where a copy has ended within a word that was unwritten

    /// Returns whether the access reads, and only what nothing has written.
    bool readsUnwritten(const Access& access);
    void set(Address address) { written[(address - begin) / 4] = true; }
};

/// Null if nothing is known to be unwritten there.
Fresh* freshAt(Address address);

/// What kernels have got from malloc and new (heap.cpp). Only its bounds are checked.
struct Heap {
    std::map<Address, std::size_t> sizes;
    bool used = false;
    std::atomic<bool> lost = false;  // blocks without the checks may have allocated too, or freed

    Region near(Address address) const;
};
Heap& heap();

/// For when a kernel runs without the checks, and so may write anywhere, and allocate.
void forgetWhatIsFresh();

/// Finds races, and reads of memory that nothing wrote. races.cpp tells how.
class Races {
public:
    Races();

    /// Returns whether this is the racing write of an `x += y`.
    bool check(const Access& access);
    void suspectUnwritten(const Access& access);
    void beforeCompare(Address address);
    void finishCopy(Address address, std::size_t bytes);

    void startBlock(std::uint64_t number);
    void endBlock();
    void passBarrier() { lastBarrier_ = ++now_; }
    void passWarpBarrier(const Lanes& threads);
    void passFence(bool wholeDevice);
    void passGridBarrier();
    void finish();

    /// Before a trial, gives one of that many cores its share of spare memory. After it, takes in
    /// the cores' marks, or undoes their work and returns false (trial.cpp).
    void lend(Races& part, std::size_t parts);
    bool settle(std::span<Races* const> parts, std::uint64_t firstBlock, bool passed);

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
        std::span<Mark> slots;  // a word's one mark, or {kInCell, the number of its cell}
        std::size_t slotBytes = 4;
        std::vector<Mark> finer{};  // holds them once the page has been split

        Mark& slotAt(Address address) { return slots[address % kPageBytes >> slotBytes / 2]; }
    };
    static constexpr Address kPageBytes = 512, kSlots = kPageBytes / 4;
    static constexpr std::uint32_t kInCell = UINT32_MAX;
    static constexpr std::size_t kRoomOnTrial = 12 << 20;  // or joining would outlast the work

    using PageOfBytes = std::array<std::byte, kPageBytes>;
    struct Saved {
        Address begin;
        PageOfBytes bytes;
        std::uint64_t ticket;
    };

    template <class Visit>
    void eachSlot(Address address, std::size_t bytes, bool shared, const Visit& visit);
    Page* pageAt(Address address, bool shared);
    std::span<Mark> takeSlots();
    Page* findPage(Address number, bool shared);
    void split(Page& page, Address begin, bool shared);
    bool hasRoomFor(std::size_t bytes, bool shared);
    bool checkInFull(Mark mine, const Access& access);
    bool oneMarkServes(Mark& slot, const Mark& mine) const;
    Mark newCell(const Cell& cell, Address address, bool shared);
    void checkCell(Cell& cell, const Mark& mine, const Access& access);
    bool comesBefore(const Mark& earlier, const Mark& later) const;
    bool hasJustRead(Address address) const;
    void reportRace(const Mark& earlier, const Access& access);
    void suspect(const Mark& write, const Access& access);
    void save(Address begin);
    bool join(Races& part);
    void noteWrites(const Races& part);
    void undo(std::span<Races* const> parts, std::uint64_t firstBlock);

    std::vector<std::unique_ptr<void, void (*)(void*)>> chunks_;
    std::vector<Mark*> spareSlots_;  // a page's worth each, in the chunks
    std::unordered_map<Address, Page> pages_;
    std::array<std::pair<Address, Page*>, 1024> recentPages_{};
    std::deque<Saved> saved_;  // on trial: each page of global memory as it was
    std::deque<Cell> cells_;
    std::vector<std::uint32_t> freeCells_;
    std::vector<Address> grown_;  // words of global memory that have got a cell in this block
    std::size_t bytesLeft_;
    bool full_ = false, raced_ = false, resumed_ = false;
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

inline Races::Page* Races::pageAt(Address address, bool shared) {
    const Address number = address / kPageBytes;
    auto& [recentNumber, recent] = recentPages_[number * 0x9e3779b97f4a7c15 >> 54];
    if (recentNumber != number) [[unlikely]]
        recentNumber = number, recent = findPage(number, shared);
    return recent;
}

/// The commonest access is the first to a word of global memory, and takes a short way.
inline bool Races::check(const Access& access) {
    if (access.use == Use::Atomic) lastAtomic_ = now_, published_ = ownFence_;
    const Mark mine{block_, now_, access.site, access.thread, unsigned(access.use)};
    const auto keep = [&](Mark& to) {
        std::memcpy(&to, &mine, sizeof to);
    };  // = goes field by field
    if (access.bytes == 4 && access.address % 4 == 0 && !access.region.shared)
        if (Page* page = pageAt(access.address, false); page != nullptr && page->slotBytes == 4)
            if (Mark& slot = page->slots[access.address % kPageBytes / 4]; slot.block == 0)
                return latestAddress_ = access.address, keep(latest_), keep(slot), false;
    return checkInFull(mine, access);
}

/// Counts what each warp's accesses would cost a GPU (traffic.cpp).
class TrafficCounter {
public:
    using Request = std::array<Address, kLanesInWarp>;  // 0 for a lane that takes no part

    /// One site's accesses to one kind of memory.
    struct Tally {
        std::array<unsigned, kLanesInWarp> made{};  // by each lane in this turn
        std::vector<Request> open;
        bool inThisTurn = false, shared = false;
        Site site = 0;
        Use use = Use::Read;
        std::size_t width = 0;  // in bytes, for a lane
        std::int64_t requests = 0, cost = 0, least = 0, highestCost = 0;
        Request costliest{};
    };

    explicit TrafficCounter(bool wanted) : wanted_(wanted) {}

    void count(Tally& tally, const Access& access) {
        const unsigned lane = access.thread % kLanesInWarp;
        if (!tally.inThisTurn) startTurn(tally, access);
        if (wanted_)
            keepAddresses(tally, access);
        else
            tally.made[lane] += unsigned(access.bytes >> logWidthOf(access));
    }

    /// Each lane of a warp has had a turn, so its requests are complete.
    void endTurn();

    /// Adds what another core has counted, in later blocks.
    void add(Tally& tally, const Tally& later);

    std::vector<Traffic> byLine();

private:
    /// A GPU moves at most 16 bytes for a lane at a time.
    static int logWidthOf(const Access& access) { return std::countr_zero(access.bytes | 16); }

    void startTurn(Tally& tally, const Access& access);
    static void keepAddresses(Tally& tally, const Access& access);

    bool wanted_;
    std::vector<Tally*> all_, inThisTurn_;
};

/// The bytes that one site has used, as a bit for each (footprints.cpp).
class UsedBytes {
public:
    void add(const Access& access, std::size_t& pagesLeft) {
        const Address offset = access.address - latest_;
        if (offset >= kPageBytes || offset % 64 + access.bytes > 64)
            return addAnywhere(access, pagesLeft);
        (*latestPage_)[offset / 64] |= UINT64_MAX >> (64 - access.bytes) << offset % 64;
    }
    void add(const UsedBytes& other, std::size_t& pagesLeft);

    void addTo(std::vector<Footprint>& all) const;

private:
    static constexpr Address kPageBytes = 4096;
    using Page = std::array<std::uint64_t, kPageBytes / 64>;

    void addAnywhere(const Access& access, std::size_t& pagesLeft);
    Page* pageAt(Address begin, std::size_t& pagesLeft);

    Footprint kind_;  // without its bytes
    std::unordered_map<Address, Page> pages_;
    Address latest_ = 0;
    Page* latestPage_ = nullptr;
};

/// The checks of one launch, or of one core's part in a trial.
class Checks {
public:
    Checks(const Call& call, const Region& dynamicShared, std::size_t mostSharedBytes);

    /// The running thread is about to make this access. If that would fault, it does not return.
    void access(const void* pointer, std::size_t bytes, Use use, bool replaces = false);
    void requireAligned(Address address, std::size_t alignment) const;

    /// The same for an instruction that works on one kind of memory only.
    void accessBy(const char* instruction, const void* pointer, std::size_t bytes,
                  std::size_t alignment, Use use, bool shared);

    void forgetRegion(Address begin);  // that has been freed
    void startBlock(std::uint64_t number);
    void finish(LaunchRecord& record);

    /// For a core on trial, around its blocks. The trial fails if their code runs beyond `work`,
    /// since a value that came too early may make a loop endless.
    void startPart(std::int64_t work) { firstStep_ = steps = -work * kStepsInAccess; }
    void endPart() { races.endBlock(), stepsOnTrial_ = steps - firstStep_; }

    /// Ends a trial of the blocks from `firstBlock` on. Returns whether it stands (trial.cpp).
    bool settle(std::span<const std::unique_ptr<Checks>> parts, std::uint64_t firstBlock,
                std::int64_t workLeft);

    /// The kernel's arguments, and threadIdx and its relatives, are in no memory that is checked.
    bool isGiven(Address address) const {
        return address - builtIns_.begin < builtIns_.end - builtIns_.begin ||
               address - Address(arguments_.data()) < arguments_.size();
    }

    Races races;
    TrafficCounter traffic{wantsTraffic || inspecting()};

    /// The accesses so far, and as many as would have taken as long as the code between them.
    std::int64_t work() const { return accesses_ + (steps - firstStep_) / kStepsInAccess; }
    std::int64_t mostWork = INT64_MAX;  // after that, the rest of the block goes unchecked
    static inline constinit thread_local std::int64_t steps =
        0;  // stretches of code with no branch

private:
    static constexpr std::int64_t kStepsInAccess = 8;
    static constexpr std::size_t kMostPages = 1 << 17;  // for UsedBytes: 64 MB of bits

    /// What is known of a site.
    struct Known {
        Site site = 0;
        Region region;  // of its last access; the next one most likely goes there too
        bool constant = false;
        Fresh* fresh = nullptr;
        UsedBytes used;
        TrafficCounter::Tally global, shared;
    };

    Known& knownAt(const Thread& thread, const Frame* frame, Use use);
    Region find(Address address, std::size_t bytes, Use use, const Region& earlier);
    Region sharedNear(Address address) const;
    const Variable* variableAt(Address address) const;
    void useShared(const Region& region);

    std::int64_t accesses_ = 0, firstStep_ = steps, stepsOnTrial_ = 0;
    std::span<const std::byte> arguments_;
    Region builtIns_;
    const std::vector<Variable>& variables_;
    std::vector<Region> shared_;
    Region dynamicShared_;
    std::vector<Region> sharedInUse_;
    std::size_t sharedBytesLeft_;
    std::map<Site, Known> known_;
    std::array<std::pair<std::uint64_t, Known*>, 1024> recent_{};  // by the hash of a place
    std::size_t pagesLeft_ = kMostPages;
};

/// Runs a launch whose blocks wait for each other, with `own` while it has done less work than
/// its allowance (cooperative.cpp).
void runTogether(const cudaLaunchConfig_t& config, const Call& call, const Region& dynamicShared,
                 Checks& own, std::int64_t allowance);

/// Null unless a kernel is running with checks.
extern constinit thread_local Checks* checks;

}  // namespace tensorf::inline linked::detail::emulator
