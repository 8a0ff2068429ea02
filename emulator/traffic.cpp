// What the accesses of a kernel would cost a GPU.
//
// On a GPU the 32 lanes of a warp make an access together, as one request. Here they run one after
// the other, so we take the n-th time that each lane comes to a site as the n-th request there.
//
//     Global memory moves in sectors of 32 bytes. A request costs each sector that it touches.
//     Shared memory has 32 banks, with word w in bank w % 32. In one pass, a bank serves one word.
#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr std::size_t kSectorBytes = 32, kBanks = 32, kWordBytes = 4;

/// The different values of address / unit, for the lanes that take part.
std::span<Address> distinct(std::span<const Address> lanes, std::size_t unit, Address* room) {
    Address* end = room;
    for (const Address address : lanes)
        if (address != 0) *end++ = address >> std::countr_zero(unit);
    if (!std::is_sorted(room, end)) std::sort(room, end);
    return {room, std::unique(room, end)};
}

/// Whether each lane wants the same address as the one `distance` away, or only one has any.
bool inPairs(std::span<const Address> lanes, int distance) {
    for (int lane = 0; lane < kLanesInWarp; ++lane) {
        const Address mine = lanes[lane], other = lanes[lane ^ distance];
        if (mine != 0 && other != 0 && mine != other) return false;
    }
    return true;
}

/// A pass moves 128 bytes, so wide accesses are served a half or a quarter of the warp at a time.
/// Twice as many lanes fit if they load in pairs.
void addPasses(std::span<const Address> lanes, std::size_t width, Use use, std::int64_t& cost,
               std::int64_t& least) {
    const std::size_t unit = std::max(width, kWordBytes), slots = kBanks * kWordBytes / unit;
    const bool paired =
        width > kWordBytes && use == Use::Read && (inPairs(lanes, 1) || inPairs(lanes, 2));
    const std::size_t group = paired ? 2 * slots : slots;
    for (std::size_t first = 0; first < kLanesInWarp; first += group) {
        Address room[kLanesInWarp];
        int wanted[kBanks] = {}, passes = 0;
        for (const Address item : distinct(lanes.subspan(first, group), unit, room))
            passes = std::max(passes, ++wanted[item & (slots - 1)]);
        cost += passes;
        least += std::min(passes, 1);
    }
}

void addSectors(std::span<const Address> lanes, std::size_t width, std::int64_t& cost,
                std::int64_t& least) {
    Address differences = 0;  // from the commonest request, of a whole warp side by side
    for (std::size_t lane = 0; lane < kLanesInWarp; ++lane)
        differences |= lanes[lane] ^ (lanes[0] + lane * width);
    if (differences == 0 && lanes[0] % kSectorBytes == 0) {
        cost += std::int64_t(width), least += std::int64_t(width);
        return;
    }
    Address room[kLanesInWarp];
    const std::span items = distinct(lanes, width, room);
    const int shift = std::countr_zero(kSectorBytes / width);
    for (std::size_t i = 0; i < items.size(); ++i)
        cost += i == 0 || items[i] >> shift != items[i - 1] >> shift ? 1 : 0;
    least += std::int64_t((items.size() * width + kSectorBytes - 1) / kSectorBytes);
}

}  // namespace

void TrafficCounter::startTurn(Tally& tally, const Access& access) {
    if (wanted_ && tally.requests == 0) all_.push_back(&tally);
    inThisTurn_.push_back(&tally);
    tally.inThisTurn = true, tally.shared = access.region.shared;
    tally.site = access.site, tally.use = access.use;
}

void TrafficCounter::keepAddresses(Tally& tally, const Access& access) {
    const unsigned lane = access.thread % kLanesInWarp;
    const std::size_t width = tally.width = std::size_t{1} << logWidthOf(access);
    for (Address at = access.address, end = at + access.bytes; at < end; at += width) {
        const unsigned request = tally.made[lane]++;
        if (request == tally.open.size()) tally.open.emplace_back();
        tally.open[request][lane] = at;
    }
}

void TrafficCounter::endTurn() {
    for (Tally* const each : inThisTurn_) {
        Tally& tally = *each;
        for (const Request& lanes : tally.open) {
            std::int64_t cost = 0;
            if (tally.shared)
                addPasses(lanes, tally.width, tally.use, cost, tally.least);
            else
                addSectors(lanes, tally.width, cost, tally.least);
            ++tally.requests, tally.cost += cost;
            if (cost > tally.highestCost) tally.highestCost = cost, tally.costliest = lanes;
        }
        tally.open.clear();
        tally.made = {}, tally.inThisTurn = false;
    }
    inThisTurn_.clear();
}

void TrafficCounter::add(Tally& tally, const Tally& later) {
    if (later.requests == 0) return;
    if (tally.requests == 0) return all_.push_back(&(tally = later));
    tally.requests += later.requests, tally.cost += later.cost, tally.least += later.least;
    tally.width = later.width;
    if (later.highestCost > tally.highestCost)
        tally.highestCost = later.highestCost, tally.costliest = later.costliest;
}

std::vector<Traffic> TrafficCounter::byLine() {
    std::ranges::sort(all_, {}, [](Tally* tally) { return std::pair(tally->site, tally->shared); });
    std::vector<Site> sites;
    sites.reserve(all_.size());
    for (const Tally* tally : all_) sites.push_back(tally->site);
    prepareLines(sites);

    std::vector<Traffic> rows;
    for (const Tally* tally : all_) {
        const char* const uses[] = {" load", " store", " atomic", " store"};
        if (tally->requests > 0)
            addTraffic(
                rows,
                {linesOf(tally->site).front(),
                 std::string(tally->shared ? "shared" : "global") + uses[int(tally->use)],
                 tally->requests, tally->cost, tally->least, tally->costliest, int(tally->width)});
    }
    return rows;
}

}  // namespace tensorf::inline linked::detail::emulator
