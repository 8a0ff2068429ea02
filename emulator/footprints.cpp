// Which bytes one site of a kernel has used, for finding missing waits (program/waits.cpp).
#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

UsedBytes::Page* UsedBytes::pageAt(Address begin, std::size_t& pagesLeft) {
    if (const auto found = pages_.find(begin); found != pages_.end()) return &found->second;
    return pagesLeft == 0 ? nullptr : (--pagesLeft, &pages_[begin]);
}

void UsedBytes::addAnywhere(const Access& access, std::size_t& pagesLeft) {
    kind_ = {0, 0, access.use != Use::Read, access.site, access.use == Use::Atomic};
    for (Address at = access.address, end = at + access.bytes; at < end;) {
        const Address count = std::min(64 - at % 64, end - at);
        Page* const page = pageAt(at & -kPageBytes, pagesLeft);
        if (page == nullptr) return;
        latest_ = at & -kPageBytes, latestPage_ = page;
        (*page)[at % kPageBytes / 64] |= UINT64_MAX >> (64 - count) << at % 64;
        at += count;
    }
}

void UsedBytes::add(const UsedBytes& other, std::size_t& pagesLeft) {
    for (const auto& [begin, bits] : other.pages_) {
        Page& page = *pageAt(begin, pagesLeft);
        std::ranges::transform(page, bits, page.begin(), std::bit_or());
        kind_ = other.kind_;
    }
}

void UsedBytes::addTo(std::vector<Footprint>& all) const {
    constexpr std::size_t kMostStretches = 512;  // a scatter would have one for each access
    const std::size_t first = all.size();
    std::map<Address, const Page*> inOrder;
    for (const auto& [start, page] : pages_) inOrder[start] = &page;
    for (const auto& [start, page] : inOrder)
        for (Address offset = 0; offset < kPageBytes;) {
            const std::uint64_t bits = (*page)[offset / 64] >> offset % 64;
            const Address begin = start + offset, used = std::countr_one(bits);
            offset += used > 0 ? used : std::min<Address>(std::countr_zero(bits), 64 - offset % 64);
            if (used == 0) continue;
            if (all.size() == first || all.back().end != begin) {
                if (all.size() - first == kMostStretches) return;
                all.emplace_back(kind_).begin = begin;
            }
            all.back().end = begin + used;
        }
}

}  // namespace tensorf::inline linked::detail::emulator
