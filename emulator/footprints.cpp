// Which bytes one site of a kernel has used, for finding missing waits (program/waits.cpp).
#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

void UsedBytes::startStretch(const Access& access, std::size_t& pagesLeft) {
    for (Address at = stretch_.begin; at < stretch_.end;) {
        const Address count = std::min(64 - at % 64, stretch_.end - at);
        auto page = pages_.find(at / kPageBytes);
        if (page == pages_.end()) {
            if (pagesLeft == 0) break;
            page = pages_.try_emplace(at / kPageBytes).first, --pagesLeft;
        }
        page->second[at % kPageBytes / 64] |= UINT64_MAX >> (64 - count) << at % 64;
        at += count;
    }
    stretch_ = {access.address, access.address + access.bytes, access.use != Use::Read, access.site,
                access.use == Use::Atomic};
}

void UsedBytes::addTo(std::vector<Footprint>& all) const {
    constexpr std::size_t kMostStretches = 512;  // a scatter would have one for each access
    if (stretch_.end != 0) all.push_back(stretch_);
    const std::size_t first = all.size();
    std::map<Address, const Page*> inOrder;
    for (const auto& [number, page] : pages_) inOrder[number] = &page;
    for (const auto& [number, page] : inOrder)
        for (Address offset = 0; offset < kPageBytes;) {
            const std::uint64_t bits = (*page)[offset / 64] >> offset % 64;
            const Address begin = number * kPageBytes + offset, used = std::countr_one(bits);
            offset += used > 0 ? used : std::min<Address>(std::countr_zero(bits), 64 - offset % 64);
            if (used == 0) continue;
            if (all.size() == first || all.back().end != begin) {
                if (all.size() - first == kMostStretches) return;
                all.emplace_back(stretch_).begin = begin;
            }
            all.back().end = begin + used;
        }
}

}  // namespace tensorf::inline linked::detail::emulator
