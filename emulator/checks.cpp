// The way of a kernel's access: which memory it belongs to, and at the end of the file the calls by
// which the compiler tells us of it. Read races.cpp and traffic.cpp next.
#include "emulator/checks.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <utility>

namespace tensorf::inline linked::detail::emulator {

constinit thread_local Checks* checks = nullptr;

// ---- Bounds ----

namespace {

constexpr Address kNear = 16 << 10;  // shared variables lie at least this far apart

std::string deed(Use use, std::size_t bytes) {
    return words(use == Use::Read ? "it reads " : "it writes ", bytes,
                 bytes == 1 ? " byte" : " bytes");
}

bool isMapped(Address address) {
    unsigned char unused = 0;
    return mincore(std::bit_cast<void*>(address & -Address(getpagesize())), 1, &unused) == 0;
}

/// From the first of threadIdx and its relatives to the last.
Region regionOfBuiltIns() {
    const auto [first, last] = std::minmax(
        {Address(&threadNow), Address(&blockNow), Address(&blockSize), Address(&gridSize)});
    return {first, last + sizeof(dim3)};
}

bool isInProgram(Address address) {
    Dl_info unused;
    return dladdr(std::bit_cast<void*>(address), &unused) != 0;
}

/// A trial saves whole pages, so they must hold nothing of the host's.
bool canBePutBack(Address address) {
    return hasOwnPages(address) || std::ranges::any_of(deviceVariables(), [=](const auto& padded) {
               return address - padded.begin < padded.bytes;
           });
}

}  // namespace

Checks::Checks(const Call& call, const Region& dynamicShared, std::size_t mostSharedBytes)
    : arguments_(static_cast<const std::byte*>(call.arguments), call.bytes),
      builtIns_(regionOfBuiltIns()),
      variables_(variablesBeside(call.kernel)),
      shared_(sharedBeside(call.kernel)),
      dynamicShared_(dynamicShared),
      sharedInUse_{dynamicShared},
      sharedBytesLeft_(mostSharedBytes - (dynamicShared.end - dynamicShared.begin)) {}

inline Checks::Known& Checks::knownAt(const Thread& thread, const Frame* frame, Use use) {
    const std::uint64_t hash = thread.placeOf(frame) + int(use);
    auto& [recentHash, recent] = recent_[hash >> 54];
    if (recentHash == hash) [[likely]]
        return *recent;
    const Site site = siteOf(thread, frame, int(use));
    recentHash = hash, recent = &known_[site], recent->site = site;
    return *recent;
}

/// Not inline, or it would slow the many accesses that never come here.
[[gnu::noinline]] void Checks::access(const void* pointer, std::size_t bytes, Use use,
                                      bool replaces) {
    const auto address = Address(pointer);
    const Thread& thread = *running;
    const auto number = unsigned(thread.number), lane = number % kLanesInWarp;
    Known& known = knownAt(thread, thisFrame(), use);
    // This bounds the counter's memory, and ends the spinning of a thread that waits for another.
    if ((known.global.made[lane] | known.shared.made[lane]) >= kLongestTurn) giveWay();
    if (!known.region.holds(address, bytes)) [[unlikely]] {
        known.region = find(address, bytes, use, known.region);
        known.constant = known.region.name[0] == 0, known.fresh = freshAt(address);
        if (onTrial && !known.region.shared && !(known.constant && use == Use::Read) &&
            !canBePutBack(address))
            failTrial();
    }
    if (known.constant) return;

    ++accesses_;
    const Access access{address, bytes, use, known.site, number, known.region, replaces};
    if (known.fresh != nullptr && known.fresh->readsUnwritten(access))
        races.suspectUnwritten(access);
    const bool losesUpdate = races.check(access);
    if (!known.region.shared && ownMain) known.used.add(access, pagesLeft_);
    traffic.count(known.region.shared ? known.shared : known.global, access);
    if (losesUpdate) giveWay();  // so that others read the old value too, as they would on a GPU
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
    if (isGiven(address)) return {address, address + bytes};
    Region near = allocationNear(address);
    const Variable* variable = near.end == 0 ? variableAt(address) : nullptr;
    if (variable != nullptr) {
        // A kernel can name only __device__ variables. One that it was given is the host's.
        for (std::size_t at = 0; at + sizeof address <= arguments_.size(); at += sizeof address) {
            Address word = 0;
            std::memcpy(&word, &arguments_[at], sizeof word);
            if (variableAt(word) == variable && !variable->managed)
                fault("host pointer", deed(use, bytes), " of a static variable of the host");
        }
        for (const auto& [begin, padded, isConstant] : deviceVariables())
            if (begin == variable->begin && isConstant != 0 && use != Use::Read)
                fault("device variable", deed(use, bytes),
                      " of a __constant__ variable, which only the host can change");
        near = {variable->begin, variable->end, false, "a __device__ variable"};
    }
    if (near.end == 0) near = sharedNear(address);
    if (near.holds(address, bytes)) {
        if (near.shared) useShared(near);
        return near;
    }
    if (near.end == 0) near = heap().near(address);
    if (near.holds(address, bytes)) return {near.begin, near.end};
    if (near.end == 0 &&
        ((use == Use::Read && isInProgram(address)) || (heap().lost && isMapped(address))))
        return {address, address + bytes};
    failTrial();
    if (near.end == 0 && earlier.name[0] != 0) near = earlier;
    if (near.end == 0 && isMapped(address))
        fault("host pointer", deed(use, bytes), " of the host's memory",
              heap().used ? ", or of some that was freed" : "; copy that to the device first");
    if (near.end == 0 || (near.begin == near.end && !near.shared))
        fault("out of bounds", deed(use, bytes),
              (address < kNear
                   ? " through a null pointer"
                   : " that nothing has allocated: freed, or an unsigned index below 0?"));
    fault("out of bounds", deed(use, bytes), " at ", placeIn(near, address), ", which has ",
          near.end - near.begin, historyOf(near.begin));
}

const Variable* Checks::variableAt(Address address) const {
    const auto after = std::ranges::upper_bound(variables_, address, {}, &Variable::begin);
    if (after == variables_.begin()) return nullptr;
    const Variable& variable = after[-1];
    const bool justPast = std::ranges::any_of(deviceVariables(), [&](const DeviceVariable& padded) {
        return padded.begin == variable.begin && address - padded.begin < padded.bytes;
    });
    return address < variable.end || justPast ? &variable : nullptr;
}

Region Checks::sharedNear(Address address) const {
    if (address + kNear >= dynamicShared_.begin && address < dynamicShared_.end + kNear)
        return dynamicShared_;
    const auto after = std::ranges::upper_bound(shared_, address + kNear / 2, {}, &Region::begin);
    if (after == shared_.begin() || after[-1].end + kNear <= address) return {};
    return after[-1].begin == dynamicShared_.begin ? dynamicShared_ : after[-1];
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

void Checks::forgetRegion(Address begin) {
    for (auto& [site, known] : known_)
        if (known.region.begin == begin) known.region = {};
}

void Checks::startBlock(std::uint64_t number) {
    for (const Region& region : sharedInUse_)
        std::memset(std::bit_cast<void*>(region.begin), kPoison, region.end - region.begin);
    for (auto& [site, known] : known_)  // an unchecked block makes us forget what is fresh
        if (known.fresh != nullptr) known.fresh = freshAt(known.region.begin);
    races.startBlock(number);
}

void Checks::finish(LaunchRecord& record) {
    races.finish();
    for (const auto& [site, known] : known_) known.used.addTo(record.footprints);
    for (const Region& region : std::span(sharedInUse_).subspan(1))
        record.sharedBytes += region.end - region.begin;
    record.traffic = traffic.byLine();
    if (inspecting()) handInTraffic(record.traffic);
}

}  // namespace tensorf::inline linked::detail::emulator

// ---- What a compiler calls in a file that it has sanitized ----
//
// These take the place of the sanitizers' own libraries. Host code's accesses are ignored.

using namespace tensorf::detail::emulator;

namespace {

[[gnu::always_inline]] inline void note(const void* address, std::size_t bytes, Use use) {
    const Thread* thread = running;
    if (thread == nullptr || checks == nullptr || bytes == 0) return;
    // Most accesses are to a thread's own variables, which a GPU keeps in registers.
    const Frame* frame = thisFrame();
    if (Address(address) - Address(frame) >= Address(thread->outermost) - Address(frame)) {
        if (!checks->isGiven(Address(address))) checks->access(address, bytes, use);
        return;
    }
    for (; use == Use::Write && frame != thread->outermost; frame = frame->caller)
        if (Address(address) - Address(frame) < sizeof(Frame))
            fault("out of bounds", "it writes past the end of one of the thread's own arrays");
}

/// Many courses trust `volatile` to keep a warp in step. That is a race, and is reported, but a GPU
/// gives the right result. So the other lanes get a turn, and the program can go on.
[[gnu::always_inline]] inline void noteVolatile(const void* address, std::size_t bytes, Use use) {
    if (running != nullptr) giveWay();
    note(address, bytes, use);
    if (running != nullptr) notePoll(address, bytes);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define ACCESSES(bytes)                                                                            \
    void __tsan_volatile_read##bytes(void* at) { noteVolatile(at, bytes, Use::Read); }             \
    void __tsan_volatile_write##bytes(void* at) { noteVolatile(at, bytes, Use::Write); }           \
    void __tsan_unaligned_volatile_read##bytes(void* at) { noteVolatile(at, bytes, Use::Read); }   \
    void __tsan_unaligned_volatile_write##bytes(void* at) { noteVolatile(at, bytes, Use::Write); } \
    void __tsan_read##bytes(void* at) { note(at, bytes, Use::Read); }                              \
    void __tsan_write##bytes(void* at) { note(at, bytes, Use::Write); }                            \
    void __tsan_unaligned_read##bytes(void* at) { note(at, bytes, Use::Read); }                    \
    void __tsan_unaligned_write##bytes(void* at) { note(at, bytes, Use::Write); }

// Host code's std::atomic, as in a shared_ptr, becomes calls too. They only need doing.
#define FETCH(bits, T, name) \
    T __tsan_atomic##bits##_##name(T* at, T x, int) { return std::atomic_ref(*at).name(x); }
#define ATOMICS(bits, T)                                                                           \
    T __tsan_atomic##bits##_load(T* at, int) { return std::atomic_ref(*at).load(); }               \
    void __tsan_atomic##bits##_store(T* at, T x, int) { std::atomic_ref(*at).store(x); }           \
    T __tsan_atomic##bits##_exchange(T* at, T x, int) { return std::atomic_ref(*at).exchange(x); } \
    FETCH(bits, T, fetch_add)                                                                      \
    FETCH(bits, T, fetch_sub)                                                                      \
    FETCH(bits, T, fetch_and)                                                                      \
    FETCH(bits, T, fetch_or)                                                                       \
    FETCH(bits, T, fetch_xor)                                                                      \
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

struct TypeDescription {
    std::uint16_t kind, isSigned : 1, logBits : 15;
    char name[1];  // and on, to a zero
};

struct BadIndex {
    const char* file;
    std::uint32_t line, column;
    const TypeDescription *array, *index;
};

/// An index does not fit the array's type. Only this finds the ends of a thread's own arrays.
void __ubsan_handle_out_of_bounds(const BadIndex* bad, std::uint64_t bits) {
    if (running == nullptr || checks == nullptr) return;
    const int unused = bad->index->isSigned ? std::max(0, 64 - (1 << bad->index->logBits)) : 0;
    fault("out of bounds", "it uses index ", std::int64_t(bits << unused) >> unused,
          " of an array of type ", +bad->array->name);
}

/// C++ leaves such a cast undefined, and what this processor makes of it need not be a GPU's value.
void __ubsan_handle_float_cast_overflow(const void* place, std::uint64_t) {
    if (running == nullptr || checks == nullptr) return;
    failTrial();
    static auto& told = *new std::set<const void*>;
    if (told.insert(place).second)
        report("conversion", *running,
               "it casts a float to an integer type that cannot hold it, so a GPU may get another "
               "value; clamp it first");
}

void __sanitizer_cov_trace_pc() {
    if (++Checks::steps == 0) failTrial();  // see startPart
}
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_read(void*) {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_atomic_thread_fence(int) { std::atomic_thread_fence(std::memory_order_seq_cst); }
}
