// Checked blocks on several cores, with the very reports that they would get in order on one.
//
// In a trial each core runs a few blocks with checks of its own, and changes nothing that another
// has but the device's memory. Then the cores' marks join those of the launch:
//
//     launch    | w0 w0 r0 r0  .  .  .  . |      r1: block 1 has read this word
//     core 0    |  .  . r1 r1 w1 w1  .  . |
//     core 1    |  .  . r2 r2  .  . w2 w2 |
//     joined    | w0 w0 r0 r0 w1 w1 w2 w2 |
//
// If only reads meet, no block has seen another's work, and the order made no difference. If a
// write meets anything, or a block comes to a report or to whatever else would show the order, the
// trial fails. The memory is put back, and launch.cpp goes on in order as if it had never been.
#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

/// Comes before a core's first access to the page. So of several cores' copies, the one with the
/// first ticket is older than any write.
void Races::save(Address begin) {
    static std::atomic<std::uint64_t> tickets;
    saved_.push_back({begin, *std::bit_cast<const PageOfBytes*>(begin), 0});
    saved_.back().ticket = tickets++;
}

void Races::lend(Races& part, std::size_t parts) {
    const std::size_t kept = spareSlots_.size() - spareSlots_.size() / parts;
    part.spareSlots_.assign(spareSlots_.begin() + std::ptrdiff_t(kept), spareSlots_.end());
    spareSlots_.resize(kept);
    part.bytesLeft_ = kRoomOnTrial;
}

/// The part's blocks come after all that have marks here. Returns false if any would race.
bool Races::join(Races& part) {
    if (kRoomOnTrial - part.bytesLeft_ > bytesLeft_) return false;
    for (const Saved& saved : part.saved_) {
        Page& theirs = part.pages_[saved.begin / kPageBytes];
        const auto [found, isNew] = pages_.try_emplace(saved.begin / kPageBytes);
        Page& page = found->second;
        if (isNew) {
            bytesLeft_ -= theirs.slots.size_bytes();
            std::swap(page, theirs);
            continue;
        }
        while (theirs.slotBytes > page.slotBytes) split(theirs, saved.begin, false);
        while (page.slotBytes > theirs.slotBytes)
            bytesLeft_ -= page.slots.size_bytes(), split(page, saved.begin, false);
        for (std::size_t i = 0; i < page.slots.size(); ++i) {
            const Mark &earlier = page.slots[i], &later = theirs.slots[i];
            if (later.block == 0) continue;
            if (earlier.block == 0)
                page.slots[i] = later;
            else if (Use(earlier.use) != Use::Read || Use(later.use) != Use::Read)
                return false;
        }
    }
    return true;
}

/// On trial the flags of what has been written are only read. Now the marks tell which to set.
void Races::noteWrites(const Races& part) {
    for (const Saved& saved : part.saved_)
        if (Fresh* fresh = freshAt(saved.begin)) {
            const Page& page = pages_[saved.begin / kPageBytes];
            for (std::size_t i = 0; i < page.slots.size(); ++i)
                if (Use(page.slots[i].use) == Use::Write)
                    fresh->set(saved.begin + i * page.slotBytes);
        }
}

/// Puts back the memory, and drops the marks that have joined.
void Races::undo(std::span<Races* const> parts, std::uint64_t firstBlock) {
    std::map<std::uint64_t, const Saved*, std::greater<>> latestFirst;
    for (const Races* part : parts)
        for (const Saved& saved : part->saved_) latestFirst[saved.ticket] = &saved;
    for (const auto& [ticket, saved] : latestFirst) {
        *std::bit_cast<PageOfBytes*>(saved->begin) = saved->bytes;
        if (const auto page = pages_.find(saved->begin / kPageBytes); page != pages_.end())
            for (Mark& slot : page->second.slots)
                if (slot.block > firstBlock) slot = {};
    }
}

bool Races::settle(std::span<Races* const> parts, std::uint64_t firstBlock, bool passed) {
    endBlock();
    for (Races* part : parts) passed = passed && join(*part);
    if (!passed) undo(parts, firstBlock);
    for (Races* part : parts) {
        if (passed) noteWrites(*part);
        for (const auto& [number, page] : part->pages_)
            if (page.slots.size() == kSlots) spareSlots_.push_back(page.slots.data());
        std::ranges::copy(part->spareSlots_, std::back_inserter(spareSlots_));
        std::ranges::move(part->chunks_, std::back_inserter(chunks_));
    }
    return passed;
}

bool Checks::settle(std::span<const std::unique_ptr<Checks>> parts, std::uint64_t firstBlock,
                    std::int64_t workLeft) {
    std::vector<Races*> marks;
    std::size_t pages = 0;
    bool passed = stoppedBy.exchange(cudaSuccess) == cudaSuccess;
    for (const auto& part : parts) {
        marks.push_back(&part->races);
        workLeft -= part->accesses_ + part->stepsOnTrial_ / kStepsInAccess + 1;
        pages += kMostPages - part->pagesLeft_;
        // A shared variable must be one that the launch has counted, but the core's own copy.
        for (const Region& theirs : std::span(part->sharedInUse_).subspan(1)) {
            const auto ours = std::ranges::find(sharedInUse_, theirs.name, &Region::name);
            passed = passed && ours != sharedInUse_.end() && ours->begin != theirs.begin;
        }
    }
    if (!races.settle(marks, firstBlock, passed && workLeft > 0 && pages <= pagesLeft_))
        return false;
    for (const auto& part : parts) {
        accesses_ += part->accesses_, firstStep_ -= part->stepsOnTrial_;
        for (const auto& [site, theirs] : part->known_) {
            Known& ours = known_[site];
            ours.used.add(theirs.used, pagesLeft_);
            traffic.add(ours.global, theirs.global), traffic.add(ours.shared, theirs.shared);
        }
    }
    return true;
}

}  // namespace tensorf::inline linked::detail::emulator
