// The way of a kernel's access: which memory it belongs to, what it would cost a GPU, and at the
// end of the file the calls by which the compiler tells us of it. Read races.cpp next.
#include "emulator/checks.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>

namespace tensorf::inline linked::detail::emulator {

Checks* checks = nullptr;

// ---- Bounds ----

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

/// Not inline, or it would slow the many accesses that never come here.
[[gnu::noinline]] void Checks::access(const void* pointer, std::size_t bytes, Use use) {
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

// ---- Traffic ----
//
// On a GPU the 32 lanes of a warp make an access together, as one request. Here they run one after
// the other, so we take the n-th time that each lane comes to a site as the n-th request there.
//
//     Global memory moves in sectors of 32 bytes. A request costs each sector that it touches.
//     Shared memory has 32 banks, with word w in bank w % 32. In one pass, a bank serves one word.

namespace {

constexpr std::size_t kWidestAccess = 16, kSectorBytes = 32, kBanks = 32, kWordBytes = 4;
constexpr std::size_t kMostOpen = 1024;  // requests at one site, before a lane waits for the rest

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

}  // namespace

void TrafficCounter::count(const Access& access) {
    const std::size_t index = 2 * std::size_t{access.site} + (access.region.shared ? 1 : 0);
    if (index >= tallies_.size()) tallies_.resize(index + 1);
    const int lane = running->lane();
    // This bounds our memory, and ends the spinning of a thread that waits for another.
    if (tallies_[index].made[lane] >= kMostOpen) giveWay();

    Tally& tally = tallies_[index];
    if (tally.open.empty()) inThisTurn_.push_back(index);
    tally.use = access.use;
    tally.width = std::size_t{1} << std::countr_zero(access.bytes | kWidestAccess);
    for (std::size_t offset = 0; offset < access.bytes; offset += tally.width) {
        if (tally.made[lane] == tally.open.size()) tally.open.emplace_back();
        tally.open[tally.made[lane]++][lane] = access.address + offset;
    }
}

void TrafficCounter::endTurn() {
    for (const std::size_t index : inThisTurn_) {
        Tally& tally = tallies_[index];
        for (const Request& lanes : tally.open) {
            ++tally.requests;
            if (index % 2 == 1) {
                addPasses(lanes, tally.width, tally.use, tally.cost, tally.least);
                continue;
            }
            Address room[kLanesInWarp];
            tally.cost += std::ssize(distinct(lanes, kSectorBytes, room));
            const std::size_t bytes = distinct(lanes, tally.width, room).size() * tally.width;
            tally.least += std::int64_t((bytes + kSectorBytes - 1) / kSectorBytes);
        }
        tally.open.clear();
        tally.made = {};
    }
    inThisTurn_.clear();
}

std::vector<Traffic> TrafficCounter::byLine() const {
    std::vector<Site> sites;
    for (std::size_t index = 0; index < tallies_.size(); ++index)
        if (tallies_[index].requests > 0) sites.push_back(Site(index / 2));
    prepareLines(sites);

    std::vector<Traffic> rows;
    for (std::size_t index = 0; index < tallies_.size(); ++index) {
        const Tally& tally = tallies_[index];
        const char* const uses[] = {" load", " store", " atomic", " store"};
        if (tally.requests > 0)
            rows.push_back(
                {linesOf(Site(index / 2)).front(),
                 std::string(index % 2 == 1 ? "shared" : "global") + uses[int(tally.use)],
                 tally.requests, tally.cost, tally.least});
    }
    return rows;
}

}  // namespace tensorf::inline linked::detail::emulator

// ---- What a compiler calls in a file that it has sanitized ----
//
// These take the place of the sanitizers' own libraries. Host code's accesses are ignored.

using namespace tensorf::detail::emulator;

namespace {

[[gnu::always_inline]] inline void note(const void* address, std::size_t bytes, Use use) {
    // Most accesses are to a thread's own variables, which a GPU keeps in registers.
    const Thread* thread = running;
    if (thread == nullptr) return;
    const std::span stack = thread->fiber.stack();
    if (Address(address) - Address(stack.data()) < stack.size() ||
        Address(address) - Address(&position) < sizeof position)
        return;
    if (checks != nullptr && bytes > 0) checks->access(address, bytes, use);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ACCESSES(bytes)                                                         \
    void __tsan_read##bytes(void* at) { note(at, bytes, Use::Read); }           \
    void __tsan_write##bytes(void* at) { note(at, bytes, Use::Write); }         \
    void __tsan_unaligned_read##bytes(void* at) { note(at, bytes, Use::Read); } \
    void __tsan_unaligned_write##bytes(void* at) { note(at, bytes, Use::Write); }

// Host code's std::atomic, as in a shared_ptr, becomes calls too. They only need doing.
#define ATOMICS(bits, T)                                                                           \
    T __tsan_atomic##bits##_load(T* at, int) { return std::atomic_ref(*at).load(); }               \
    void __tsan_atomic##bits##_store(T* at, T x, int) { std::atomic_ref(*at).store(x); }           \
    T __tsan_atomic##bits##_exchange(T* at, T x, int) { return std::atomic_ref(*at).exchange(x); } \
    T __tsan_atomic##bits##_fetch_add(T* at, T x, int) {                                           \
        return std::atomic_ref(*at).fetch_add(x);                                                  \
    }                                                                                              \
    T __tsan_atomic##bits##_fetch_sub(T* at, T x, int) {                                           \
        return std::atomic_ref(*at).fetch_sub(x);                                                  \
    }                                                                                              \
    T __tsan_atomic##bits##_compare_exchange_val(T* at, T old, T x, int, int) {                    \
        return std::atomic_ref(*at).compare_exchange_strong(old, x), old;                          \
    }                                                                                              \
    bool __tsan_atomic##bits##_compare_exchange_strong(T* at, T* old, T x, int, int) {             \
        return std::atomic_ref(*at).compare_exchange_strong(*old, x);                              \
    }                                                                                              \
    bool __tsan_atomic##bits##_compare_exchange_weak(T* at, T* old, T x, int, int) {               \
        return std::atomic_ref(*at).compare_exchange_strong(*old, x);                              \
    }
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

// clang-format off
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
ATOMICS(8, std::uint8_t) ATOMICS(32, std::uint32_t) ATOMICS(64, std::uint64_t)

void __tsan_read_range(void* at, std::size_t bytes) { note(at, bytes, Use::Read); }
void __tsan_write_range(void* at, std::size_t bytes) { note(at, bytes, Use::Write); }
// clang-format on

void* __tsan_memmove(void* to, const void* from, std::size_t bytes) {
    note(from, bytes, Use::Read);
    note(to, bytes, Use::Write);
    return std::memmove(to, from, bytes);
}

void* __tsan_memcpy(void* to, const void* from, std::size_t bytes) {
    return __tsan_memmove(to, from, bytes);
}

void* __tsan_memset(void* to, int value, std::size_t bytes) {
    note(to, bytes, Use::Write);
    return std::memset(to, value, bytes);
}

/// The calls above know only a size. The alignment that a type needs comes through these two.
void __tsan_aligned(Address address, std::size_t alignment) {
    if (running != nullptr && checks != nullptr) checks->requireAligned(address, alignment);
}

struct TypeMismatch {
    const char* file;
    std::uint32_t line, column;
    const void* type;
    unsigned char logAlignment;
};

void __ubsan_handle_type_mismatch_v1(const TypeMismatch* mismatch, Address address) {
    __tsan_aligned(address, std::size_t{1} << mismatch->logAlignment);
}

/// clang++ calls this if an aligned `new`, or __builtin_assume_aligned, has not kept its word.
void __ubsan_handle_alignment_assumption(const void*, Address address, std::size_t alignment,
                                         std::size_t offset) {
    __tsan_aligned(address - offset, alignment);
}

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void*) {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_atomic_thread_fence(int) { std::atomic_thread_fence(std::memory_order_seq_cst); }
}
