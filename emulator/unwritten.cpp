// Which words of device memory have been written. A read of the others gets a report.
#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr std::size_t kWordBytes = 4;

auto& allFresh = *new std::map<Address, Fresh>;  // by their ends

/// The flags of the words that these bytes touch. They are made when they are first needed.
[[gnu::always_inline]] inline auto flagsOf(Fresh& fresh, Address address, std::size_t bytes) {
    const auto wordsUpTo = [&](Address end) {
        return std::ptrdiff_t((end - fresh.begin + kWordBytes - 1) / kWordBytes);
    };
    if (fresh.written.empty()) failTrial(), fresh.written.resize(wordsUpTo(fresh.end));
    return std::pair(fresh.written.begin() + wordsUpTo(address + 1) - 1,
                     fresh.written.begin() + wordsUpTo(std::min(address + bytes, fresh.end)));
}

}  // namespace

Fresh* freshAt(Address address) {
    const auto found = allFresh.upper_bound(address);
    return found != allFresh.end() && found->second.begin <= address ? &found->second : nullptr;
}

bool Fresh::readsUnwritten(const Access& access) {
    if (const std::size_t whole = ragged - access.address; whole < access.bytes) {
        failTrial();
        if (access.use != Use::Write && access.findsNewMemory(whole)) return true;
        ragged = 0;
    }
    if (access.use == Use::Read && !access.findsNewMemory()) return false;
    bool none = true;
    for (auto [flag, last] = flagsOf(*this, access.address, access.bytes); flag != last; ++flag) {
        none = none && !*flag;
        if (access.use != Use::Read && !onTrial) *flag = true;
    }
    return none && access.use != Use::Write && access.findsNewMemory();
}

void noteFresh(Address begin, std::size_t bytes) {
    auto freed = allFresh.upper_bound(begin);  // what lay there before
    while (freed != allFresh.end() && freed->second.begin < begin + bytes)
        freed = allFresh.erase(freed);
    if (bytes > 0) allFresh[begin + bytes] = {begin, begin + bytes, {}};
}

void noteWritten(Address begin, std::size_t bytes) {
    Fresh* fresh = freshAt(begin);
    if (fresh == nullptr || bytes == 0) return;
    if (begin == fresh->begin && begin + bytes >= fresh->end) {
        allFresh.erase(Address{fresh->end});
        return;
    }
    const auto [first, last] = flagsOf(*fresh, begin, bytes);
    if (fresh->ragged - begin < bytes) fresh->ragged = 0;
    if ((begin + bytes) % kWordBytes != 0 && !last[-1]) fresh->ragged = begin + bytes;
    std::fill(first, last, true);
}

void noteCopied(Address to, Address from, std::size_t bytes) {
    Fresh *source = freshAt(from), *target = freshAt(to);
    if (source == nullptr || target == nullptr || (to | from | bytes) % kWordBytes != 0)
        return noteWritten(to, bytes);
    if (target->ragged - to < bytes) target->ragged = 0;
    const auto [first, last] = flagsOf(*source, from, bytes);
    std::copy(first, last, flagsOf(*target, to, bytes).first);
}

void forgetWhatIsFresh() {
    allFresh.clear();
    heap().sizes.clear();
    if (heap().used) heap().lost = true;
}

}  // namespace tensorf::inline linked::detail::emulator
