// Memory is cut into pieces, and each is hashed. A recording has the hash of them all from before
// the blocks ran, and the pieces that were different afterwards.
#include "emulator/replay.h"

#include <chrono>
#include <utility>

#include "emulator/checks.h"
#include "emulator/twins.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kPieceBytes = 256 << 10;
constexpr std::size_t kMostBytes = 256 << 20;
constexpr double kHashedBytesASecond = 1e10;
constexpr double kLeastSeconds = 1e-4;  // quicker blocks are not worth remembering

struct Piece {
    char* begin;
    std::size_t bytes;
    std::uint64_t hostSeesIt, hash;  // words, so that a Piece has no padding
};

/// Folds 16 bytes into a sum, by one wide multiplication.
std::uint64_t mix(std::uint64_t sum, const void* bytes) {
    std::uint64_t low = 0, high = 0;
    std::memcpy(&low, bytes, 8), std::memcpy(&high, static_cast<const char*>(bytes) + 8, 8);
    const __uint128_t product = __uint128_t{low ^ 0x9e3779b97f4a7c15} * (high ^ sum);
    return std::uint64_t(product) ^ std::uint64_t(product >> 64);
}

/// Keeps up with the memory, as std::hash does not: the four multiplications overlap. A change goes
/// unseen once in about 2⁶⁴ times.
std::uint64_t hashOf(const void* memory, std::size_t bytes) {
    const char* at = static_cast<const char*>(memory);
    std::uint64_t a = 0xbf58476d1ce4e5b9, b = 3 * a, c = 5 * a, d = 7 * a;
    for (; bytes >= 64; bytes -= 64, at += 64)
        a = mix(a, at), b = mix(b, at + 16), c = mix(c, at + 32), d = mix(d, at + 48);
    const std::uint64_t sums[] = {a, b, c, d};
    return mix(mix(std::hash<std::string_view>()({at, bytes}), sums), sums + 2);
}

/// All that a kernel may read or write, not yet hashed.
std::vector<Piece> cutMemory() {
    std::vector<Piece> pieces;
    const auto cut = [&](Address begin, std::size_t bytes, bool hostSeesIt) {
        for (std::size_t at = 0; at < bytes; at += kPieceBytes)
            pieces.push_back(
                {std::bit_cast<char*>(begin + at), min(kPieceBytes, bytes - at), hostSeesIt, 0});
    };
    forEachAllocation(cut);
    for (const auto& [begin, bytes, isConstant] : deviceVariables()) cut(begin, bytes, false);
    for (const auto& [begin, bytes] : variablesOfBothSides()) cut(begin, bytes, true);
    return pieces;
}

double bytesIn(const std::vector<Piece>& pieces, bool onlyForHost = false) {
    double bytes = 0;
    for (const Piece& piece : pieces)
        bytes += onlyForHost && piece.hostSeesIt == 0 ? 0 : double(piece.bytes);
    return bytes;
}

std::uint64_t hashAll(std::vector<Piece>& pieces) {
    for (Piece& piece : pieces) piece.hash = hashOf(piece.begin, piece.bytes);
    return hashOf(pieces.data(), pieces.size() * sizeof(Piece));
}

/// Of one kernel with the same sizes and arguments.
struct Recording {
    double secondsABlock = 0;
    std::array<std::uint64_t, 3> before{};  // the hash of all memory; the first block; the end
    std::optional<std::vector<std::pair<char*, std::string>>> changes;

    // A simulation repeats its launches too, but never on the same data. So each four misses
    // double the number of launches until we look again.
    int misses = 0, pause = 0;
};

auto& recordings = *new std::map<std::string, Recording>;
std::size_t keptBytes = 0;  // an upper bound

/// For a new recording, and as much for all those before it.
std::size_t room() { return min(kMostBytes, addressesLeft() / 16); }

/// A kernel's heap is in no piece, nor is registered memory, which may have been freed. twins.sh
/// lists the variables only of a function's optimised form.
bool piecesHoldAll(const Call& call) {
    return !heap().used && !heap().lost && !anyIsRegistered() && !hostDiffers() &&
           checkedFormOf(Address(call.run)) != Address(call.run);
}

/// Another thread of the host may have written to memory that it sees, so no change there is taken
/// for the kernel's. Mostly a repeated launch stores what is there already.
void record(Recording& recording, const std::vector<Piece>& pieces) {
    std::vector<Piece> changed;
    std::size_t bytes = 0;
    for (const Piece& piece : pieces) {
        if (hashOf(piece.begin, piece.bytes) == piece.hash) continue;
        if (piece.hostSeesIt != 0) return;
        changed.push_back(piece), bytes += piece.bytes;
    }
    if (bytes > room()) return;
    recording.changes.emplace(), keptBytes += bytes;
    for (const Piece& piece : changed)
        recording.changes->emplace_back(piece.begin, std::string(piece.begin, piece.bytes));
}

void runAgain(Recording& recording, std::uint64_t first, std::uint64_t end,
              const std::function<void()>& run) {
    std::vector<Piece> pieces = cutMemory();
    const double seconds = recording.secondsABlock * double(end - first);
    const double secondsToHash = bytesIn(pieces) / kHashedBytesASecond;
    if (seconds < 2 * secondsToHash) return run();

    const std::array now{hashAll(pieces), first, end};
    const bool same = std::exchange(recording.before, now) == now;
    if (same && recording.changes) {
        for (const auto& [begin, values] : *recording.changes) values.copy(begin, values.size());
        recording.misses = 0;
        return;
    }
    recording.changes.reset();
    const bool didMoreBefore = didMoreThanStore.exchange(false);
    run();
    // Unless it costs next to nothing, a recording waits until the data has come twice.
    if (!didMoreThanStore && stoppedBy == cudaSuccess && (same || seconds > 20 * secondsToHash))
        record(recording, pieces);
    if (didMoreBefore) didMoreThanStore = true;
    recording.pause = ++recording.misses % 4 == 0 ? 8 << min(recording.misses / 4, 20) : 0;
}

std::string keyOf(const cudaLaunchConfig_t& config, const Call& call) {
    const auto text = [](const auto& x) { return std::string((const char*)&x, sizeof x); };
    return text(call.run) + text(config.gridDim) + text(config.blockDim) +
           text(config.dynamicSmemBytes) +
           std::string(static_cast<const char*>(call.arguments), call.bytes);
}

/// One launch again and again, with no other work in between. Only the host can then change memory,
/// so the device's need not be hashed.
struct Streak {
    std::string launch;
    double worth = 0;  // the bytes that may be hashed for the sake of its launches
    double patience = 1;
    std::optional<std::uint64_t> idleWith{};  // the hash of what the host sees
};
Streak& theStreak() {
    static Streak& streak = *new Streak;  // a static object's constructor may allocate
    return streak;
}

/// It covers the places of the other pieces too.
std::uint64_t hashForHost() {
    std::vector<Piece> pieces = cutMemory();
    for (Piece& piece : pieces) piece.hash = hashOf(piece.begin, piece.hostSeesIt * piece.bytes);
    return hashOf(pieces.data(), pieces.size() * sizeof(Piece));
}

}  // namespace

/// No clock decides here, since a launch that is left out leaves more checks for later ones.
void runUnlessIdle(const cudaLaunchConfig_t& config, const Call& call,
                   const std::function<void()>& run) {
    constexpr double kBytesForThread = 16;  // hashing them twice takes half a short thread's time
    Streak& streak = theStreak();
    const std::string launch = keyOf(config, call);
    if (launch != streak.launch || !piecesHoldAll(call)) return streak = {launch}, run();
    if (streak.idleWith && streak.idleWith == hashForHost()) return;
    streak.idleWith.reset();

    std::vector<Piece> pieces = cutMemory();
    const double worth =
        kBytesForThread * double(volume(config.gridDim)) * double(volume(config.blockDim));
    streak.worth += worth;
    if (4 * worth < bytesIn(pieces, true) || streak.worth < streak.patience * bytesIn(pieces))
        return run();
    streak.patience *= 8;
    const std::uint64_t before = hashAll(pieces);
    didMoreThanStore = false;
    run();
    if (!didMoreThanStore && stoppedBy == cudaSuccess && lastLaunch().problems.empty() &&
        piecesHoldAll(call) && hashAll(pieces) == before)
        streak.idleWith = hashForHost();
}

void endStreak() { theStreak().launch.clear(); }

void runOrReplay(const cudaLaunchConfig_t& config, const Call& call, std::uint64_t first,
                 std::uint64_t end, const std::function<void()>& run) {
    if (!piecesHoldAll(call)) return run();
    const std::string launch = keyOf(config, call);
    if (const auto found = recordings.find(launch); found != recordings.end()) {
        found->second.pause-- > 0 ? run() : runAgain(found->second, first, end, run);
    } else {
        const Clock::time_point start = Clock::now();
        run();
        const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
        if (seconds < kLeastSeconds) return;
        recordings[launch].secondsABlock = seconds / double(end - first);
        keptBytes += launch.size() + sizeof(Recording);
    }
    if (keptBytes > room()) forgetReplays();
}

void forgetReplays() { recordings.clear(), keptBytes = 0, endStreak(); }

}  // namespace tensorf::inline linked::detail::emulator
