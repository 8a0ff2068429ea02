// Which memory an address belongs to, and what to say if it belongs to none.
#include "emulator/checks.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "emulator/report.h"

namespace tensorf::inline linked::detail::emulator {

Checks* checks = nullptr;

namespace {

constexpr Address kNear = 16 << 10;  // shared variables lie at least this far apart

template <class... Parts>
[[noreturn, gnu::noinline]] void fault(const char* kind, const Parts&... details) {
    running->site = siteOfRunning();
    report(kind, *running, words(details...));
    stopLaunch();
}

std::string deed(Use use, std::size_t bytes) {
    return words(use == Use::Read ? "it reads " : "it writes ", bytes,
                 bytes == 1 ? " byte" : " bytes");
}

bool isMapped(Address address) {
    unsigned char unused = 0;
    return mincore(std::bit_cast<void*>(address & -Address(getpagesize())), 1, &unused) == 0;
}

bool isInProgram(Address address) {
    Dl_info unused;
    return dladdr(std::bit_cast<void*>(address), &unused) != 0;
}

}  // namespace

Checks::Checks(const Call& call, const Region& dynamicShared, std::size_t mostSharedBytes)
    : arguments_(call.arguments),
      variables_(variablesBeside(call.kernel)),
      dynamicShared_(dynamicShared),
      sharedInUse_{dynamicShared},
      sharedBytesLeft_(mostSharedBytes - (dynamicShared.end - dynamicShared.begin)) {}

void Checks::access(const void* pointer, std::size_t bytes, Use use) {
    const auto address = Address(pointer);
    if (address - Address(arguments_.data()) < arguments_.size()) return;
    const Site site = siteOfRunning(int(use));
    if (site >= lastRegion_.size()) lastRegion_.resize(site + 1);
    if (!lastRegion_[site].holds(address, bytes))
        lastRegion_[site] = find(address, bytes, use, lastRegion_[site]);
    const Region region = lastRegion_[site];
    if (region.name[0] == 0) return;  // a constant

    const Access access{address, bytes, use, site, region};
    traffic_.count(access);  // may give way to other threads, so it comes first
    races.check(access);
}

void Checks::accessBy(const char* instruction, const void* pointer, std::size_t bytes,
                      std::size_t alignment, Use use, bool shared) {
    const auto address = Address(pointer);
    if (bytes == 0) return;
    if (bytes > alignment)
        fault("out of bounds", instruction, " is asked for more bytes than its size");
    requireAligned(address, alignment);
    if (shared != (allocationNear(address).end == 0 && sharedNear(address).end != 0))
        fault("out of bounds", instruction, " needs an address in ", (shared ? "shared" : "global"),
              " memory here");
    access(pointer, bytes, use);
}

void Checks::requireAligned(Address address, std::size_t alignment) const {
    if (address % alignment != 0)
        fault("misaligned", "the address must be a multiple of ", alignment, ", but is ",
              address % alignment, " bytes past one");
}

Region Checks::find(Address address, std::size_t bytes, Use use, const Region& earlier) {
    Region near = allocationNear(address);
    const Variable* variable = near.end == 0 ? variableAt(address) : nullptr;
    if (variable != nullptr && variable->sharedName.empty()) {
        // A kernel can name only __device__ variables. One that it was given is the host's.
        for (std::size_t at = 0; at + sizeof address <= arguments_.size(); at += sizeof address) {
            Address word = 0;
            std::memcpy(&word, &arguments_[at], sizeof word);
            if (variableAt(word) == variable)
                fault("host pointer", deed(use, bytes), " of a static variable of the host");
        }
        near = {variable->begin, variable->end, false, "a __device__ variable"};
    }
    if (near.end == 0) near = sharedNear(address);
    if (near.holds(address, bytes)) {
        if (near.shared) useShared(near);
        return near;
    }
    if (near.end == 0 && use == Use::Read && isInProgram(address))
        return {address, address + bytes};
    if (near.end == 0 && earlier.name[0] != 0) near = earlier;
    if (near.end == 0 && isMapped(address))
        fault("host pointer", deed(use, bytes),
              " of the host's memory; copy that to the device first");
    if (near.end == 0 || (near.begin == near.end && !near.shared))
        fault("out of bounds", deed(use, bytes),
              (address < kNear
                   ? " through a null pointer"
                   : " that nothing has allocated: freed, or an unsigned index below 0?"));
    fault("out of bounds", deed(use, bytes), " at ", placeIn(near, address), ", which has ",
          near.end - near.begin);
}

const Variable* Checks::variableAt(Address address) const {
    const auto after = std::ranges::upper_bound(variables_, address, {}, &Variable::begin);
    return after != variables_.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

Region Checks::sharedNear(Address address) const {
    if (address + kNear >= dynamicShared_.begin && address < dynamicShared_.end + kNear)
        return dynamicShared_;
    auto found = std::ranges::upper_bound(variables_, address + kNear / 2, {}, &Variable::begin);
    while (found != variables_.begin() && (--found)->end + kNear > address) {
        if (found->begin == dynamicShared_.begin) return dynamicShared_;
        if (!found->sharedName.empty())
            return {found->begin, found->end, true, found->sharedName.c_str()};
    }
    return {};
}

void Checks::useShared(const Region& region) {
    if (std::ranges::count(sharedInUse_, region.begin, &Region::begin) > 0) return;
    const std::size_t bytes = region.end - region.begin;
    if (bytes > sharedBytesLeft_)
        fault("launch", "with ", region.name, ", the block has ", bytes - sharedBytesLeft_,
              " bytes of shared memory too many");
    sharedBytesLeft_ -= bytes;
    sharedInUse_.push_back(region);
    std::memset(std::bit_cast<void*>(region.begin), kPoison, bytes);
}

void Checks::startBlock() {
    for (const Region& region : sharedInUse_)
        std::memset(std::bit_cast<void*>(region.begin), kPoison, region.end - region.begin);
    races.startBlock();
}

void Checks::finish() {
    races.finish();
    if (inspecting()) handInTraffic(traffic_.byLine());
}

}  // namespace tensorf::inline linked::detail::emulator
