// Missing waits. For each stream we keep the bytes that its jobs used, until the host has waited
// for them. Whoever uses those bytes meanwhile, unless both only read, must come after the job:
//
//     another job   its footprints are known, and so is its moment
//     the host      its code is not instrumented, so the pages are protected and it faults
//
// A page may hold other bytes too. When the host uses those, the page is opened until the next job
// or wait. A system call would fail instead of faulting, so the file ends by stepping in before it.
#undef _FORTIFY_SOURCE  // it would define some of those functions itself
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <list>
#include <map>
#include <memory>
#include <optional>
#include <utility>

#include "emulator/report.h"
#include "emulator/streams.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr std::size_t kMostUses = 4096;        // that are kept for one stream and way
constexpr std::size_t kMostVisits = 16 << 20;  // to uses, by watchHost, until all jobs are over

/// Reads go well with reads, and atomics with atomics.
enum Way { kRead, kAtomic, kWrite };
Way wayOf(const Footprint& bytes) { return bytes.atomic ? kAtomic : bytes.writes ? kWrite : kRead; }

struct Origin {
    std::size_t stream;
    std::int64_t job;  // in its stream, from 1
    const char* name;
    HostStack stack;
};

/// Bytes, and the last job of a stream that read them or that wrote them.
struct Claim {
    Footprint bytes;
    std::shared_ptr<const Origin> origin;
    Region allocation;
    Region watchable;  // the pages that may be protected for it

    std::string inWords(Address address) const {
        const Region& in = allocation;
        std::string text =
            words(in.end == 0 ? "a variable" : placeIn(in, std::max(address, bytes.begin)),
                  ", which ", origin->name, " queued at ", placeOf(lineOf(origin->stack)),
                  " may still be ", bytes.writes ? "writing" : "reading");
        return bytes.site == kNoSite ? text : words(text, " (", placeOf(bytes.site), ")");
    }
};

/// Claims that do not overlap, by their ends.
struct Claims : std::map<Address, Claim> {
    void cut(Address begin, Address stop) {
        for (auto next = upper_bound(begin); next != end() && next->second.bytes.begin < stop;) {
            Claim left = next->second;
            left.bytes.end = begin, next->second.bytes.begin = stop;
            next = next->first > stop ? end() : erase(next);
            if (left.bytes.begin < begin) emplace(begin, left);
        }
    }
};

Address pageOf(Address address) { return address & -Address(getpagesize()); }
Address pageAfter(Address end) { return pageOf(end + getpagesize() - 1); }

void protect(Address begin, Address end, int rights) {
    mprotect(std::bit_cast<void*>(begin), end - begin, rights);
}

Region watchablePages(const Footprint& bytes, const Region& allocation) {
    const cudaMemoryType type = typeOf(std::bit_cast<void*>(bytes.begin));
    if (type != cudaMemoryTypeHost && type != cudaMemoryTypeManaged) return {};
    const Region pages{pageOf(bytes.begin), pageAfter(bytes.end)};
    if (hasOwnPages(bytes.begin)) return pages;
    return {std::max(pages.begin, pageAfter(allocation.begin)),
            std::min(pages.end, pageOf(allocation.end))};
}

class Waits : public Watcher {
public:
    void add(const Job& job) override {
        if (job.footprints.empty() || job.speaksToHost) return;
        const auto origin = std::make_shared<Origin>(
            Origin{job.stream, job.end.jobsOf(job.stream), job.name, hostStack()});
        for (const Footprint& bytes : job.footprints)
            if (const std::optional<Claim> other = conflict(bytes, job.end)) {
                reportUse(words(job.name, bytes.writes ? " writes " : " reads "), *other,
                          bytes.begin, origin->stack,
                          " in another stream; order the two with an event, or use one stream");
                break;
            }
        const std::scoped_lock lock(mutex_);
        for (const Way way : {kRead, kAtomic, kWrite})
            if (Claims& uses = pending_[{way, job.stream}]; uses.size() >= kMostUses) uses.clear();
        for (const Footprint& bytes : job.footprints) {
            Claims& uses = pending_[{wayOf(bytes), job.stream}];
            if (uses.size() >= kMostUses) continue;
            const Region allocation = allocationNear(bytes.begin);
            uses.cut(bytes.begin, bytes.end);
            uses[bytes.end] = {bytes, origin, allocation, watchablePages(bytes, allocation)};
        }
    }

    void hostReached(const Moment& moment) override {
        const std::scoped_lock lock(mutex_);
        for (auto& [key, uses] : pending_)
            std::erase_if(uses, [&](const auto& use) { return isOver(use.second, moment); });
        std::erase_if(pending_, [](const auto& uses) { return uses.second.empty(); });
        if (pending_.empty()) visits_ = 0;
        watchHost(watching_);
    }

    void forget(Address begin, Address end) override {
        const std::scoped_lock lock(mutex_);
        for (auto& [key, uses] : pending_) uses.cut(begin, end);
        watchHost(watching_);
    }

    /// The writes come last in pending_, so a page with both ends up closed.
    void watchHost(bool on) override {
        const std::scoped_lock lock(mutex_);
        watching_ = on, ++epoch_;
        for (const Footprint& run : closed_) protect(run.begin, run.end, PROT_READ | PROT_WRITE);
        closed_.clear();
        if (!on || visits_ > kMostVisits) return;
        for (const auto& [key, uses] : pending_) {
            visits_ += uses.size();
            for (const auto& [end, use] : uses)
                addToClosed({use.watchable.begin, use.watchable.end, use.bytes.writes});
        }
        if (visits_ > kMostVisits && !closed_.empty())
            noteOnce(
                "after thousands of jobs with no wait, the host's use of their memory goes "
                "unchecked until it has waited for them all");
        for (const Footprint& run : closed_)
            protect(run.begin, run.end, run.writes ? PROT_NONE : PROT_READ);
    }

    /// A fault does not say whether it was a write. So we allow reads, and see if it comes again.
    bool caught(Address address, const HostStack& stack) override {
        std::unique_lock lock(mutex_);
        static thread_local std::pair<Address, std::int64_t> lastFault;
        const bool again =
            std::exchange(lastFault, {address, epoch_}) == std::pair(address, epoch_);
        if (!isClosed(address, address + 1))
            return !again;  // another thread may have just opened it
        const std::optional<Claim> other = conflict({address, address + 1, again}, {});
        if (!other)
            protect(pageOf(address), address + 1, again ? PROT_READ | PROT_WRITE : PROT_READ);
        lock.unlock();
        if (other) reportHost(*other, address, stack);
        return true;
    }

    /// Keeps the pages of a system call's buffers open while it lasts.
    auto around(std::span<const iovec> buffers, bool writes, const auto& call) {
        std::list<Footprint> own;
        for (const auto& [start, bytes] : buffers) {
            own.push_back({Address(start), Address(start) + bytes, writes});
            if (const std::optional<Claim> other =
                    bytes > 0 ? conflict(own.back(), {}) : std::nullopt)
                reportHost(*other, Address(start), hostStack());
        }
        std::unique_lock lock(mutex_);
        const auto place = inCalls_.insert(inCalls_.end(), own);
        if (std::ranges::any_of(own, [&](auto& one) { return isClosed(one.begin, one.end); }))
            watchHost(watching_);
        lock.unlock();
        const auto result = call();
        lock.lock();
        inCalls_.erase(place);
        return result;
    }

private:
    static bool isOver(const Claim& use, const Moment& moment) {
        return use.origin->job <= moment.jobsOf(use.origin->stream);
    }

    /// A use of these bytes that may not be over at that moment, and does not go with this.
    std::optional<Claim> conflict(const Footprint& bytes, const Moment& moment) {
        const std::scoped_lock lock(mutex_);
        for (const auto& [key, uses] : pending_) {
            if (key.first == wayOf(bytes) && key.first != kWrite) continue;
            for (auto next = uses.upper_bound(bytes.begin);
                 next != uses.end() && next->second.bytes.begin < bytes.end; ++next)
                if (!isOver(next->second, moment)) return next->second;
        }
        return {};
    }

    bool isClosed(Address begin, Address end) const {
        return std::ranges::any_of(closed_,
                                   [&](auto& run) { return run.begin < end && begin < run.end; });
    }

    void addToClosed(const Footprint& pages) {
        if (pages.begin >= pages.end) return;
        for (const std::list<Footprint>& call : inCalls_)
            for (const Footprint& buffer : call)
                if (buffer.begin < pages.end && pages.begin < buffer.end) {
                    addToClosed({pages.begin, pageOf(buffer.begin), pages.writes});
                    return addToClosed({pageAfter(buffer.end), pages.end, pages.writes});
                }
        Footprint* last = closed_.empty() ? nullptr : &closed_.back();
        if (last != nullptr && last->writes == pages.writes && last->begin <= pages.begin &&
            pages.begin <= last->end)
            last->end = std::max(last->end, pages.end);
        else
            closed_.push_back(pages);
    }

    static void reportUse(const std::string& deed, const Claim& other, Address address,
                          const HostStack& stack, const char* advice) {
        const Lock lock;
        reportAtHost("missing wait", words(deed, other.inWords(address), advice), stack,
                     lineOf(other.origin->stack));
    }

    /// Then it goes on as if the host had waited, or each page would fault in turn.
    void reportHost(const Claim& other, Address address, const HostStack& stack) {
        reportUse(other.bytes.writes ? "the host uses " : "the host writes ", other, address, stack,
                  "; wait for it first, as with cudaDeviceSynchronize");
        Moment after{std::vector<std::int64_t>(other.origin->stream + 1)};
        after.jobs.back() = other.origin->job;
        hostReached(after);
    }

    std::recursive_mutex mutex_;  // a fault must not wait for a kernel; this is taken after Lock
    std::map<std::pair<Way, std::size_t>, Claims> pending_;  // by way and stream
    std::vector<Footprint> closed_;                          // runs of protected pages
    std::list<std::list<Footprint>> inCalls_;
    bool watching_ = true;
    std::size_t visits_ = 0;
    std::int64_t epoch_ = 0;  // counts the changes of closed_
};

Waits* waits = nullptr;

[[gnu::constructor(102)]] void start() {
    const char* setting = std::getenv("TENSORF_CHECKS");
    if (setting == nullptr || std::string_view(setting) != "0") watcher = waits = new Waits;
}

}  // namespace

}  // namespace tensorf::inline linked::detail::emulator

// ---- The C library's functions that hand a buffer to the system ----

using tensorf::detail::emulator::waits;

#define STEP_IN(Result, name, parameters, arguments, writes, ...)                    \
    extern "C" [[gnu::weak]] Result name parameters {                                \
        static const auto kReal = (Result(*) parameters)dlsym(RTLD_NEXT, #name);     \
        const auto call = [&] { return kReal arguments; };                           \
        return waits == nullptr ? call() : waits->around(__VA_ARGS__, writes, call); \
    }
#define BUFFER(bytes)                          \
    std::array {                               \
        iovec { const_cast<void*>(at), bytes } \
    }

// clang-format off
STEP_IN(ssize_t, read, (int file, void* at, size_t n), (file, at, n), true, BUFFER(n))
STEP_IN(ssize_t, write, (int file, const void* at, size_t n), (file, at, n), false, BUFFER(n))
STEP_IN(ssize_t, pread, (int file, void* at, size_t n, off_t from), (file, at, n, from), true, BUFFER(n))
STEP_IN(ssize_t, pwrite, (int file, const void* at, size_t n, off_t to), (file, at, n, to), false, BUFFER(n))
STEP_IN(ssize_t, recv, (int file, void* at, size_t n, int flags), (file, at, n, flags), true, BUFFER(n))
STEP_IN(ssize_t, send, (int file, const void* at, size_t n, int flags), (file, at, n, flags), false, BUFFER(n))
STEP_IN(ssize_t, readv, (int file, const iovec* at, int n), (file, at, n), true, std::span(at, std::max(n, 0)))
STEP_IN(ssize_t, writev, (int file, const iovec* at, int n), (file, at, n), false, std::span(at, std::max(n, 0)))
STEP_IN(size_t, fread, (void* at, size_t size, size_t n, FILE* file), (at, size, n, file), true, BUFFER(size * n))
STEP_IN(size_t, fwrite, (const void* at, size_t size, size_t n, FILE* file), (at, size, n, file), false, BUFFER(size * n))
// clang-format on
