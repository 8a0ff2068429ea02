// A cooperative launch, in which blocks wait for each other at the grid's sync. So each block has a
// scheduler of its own, and they take turns from one such barrier to the next. A shared variable
// exists only once, so a block that waits puts its values aside.
#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

using Stretch = std::span<std::byte>;

struct Block {
    Scheduler scheduler;
    std::vector<std::byte> shared;

    void putAside(std::span<const Stretch> variables) {
        shared.clear();
        for (const Stretch bytes : variables)
            shared.insert(shared.end(), bytes.begin(), bytes.end());
    }

    void bringBack(std::span<const Stretch> variables) const {
        for (const std::byte* next = shared.data(); const Stretch bytes : variables)
            std::copy_n(next, bytes.size(), bytes.begin()), next += bytes.size();
    }
};

std::vector<Stretch> sharedVariables(const Call& call, const Region& dynamic) {
    std::vector<Stretch> all{
        {std::bit_cast<std::byte*>(dynamic.begin), dynamic.end - dynamic.begin}};
    for (const Region& variable : sharedBeside(call.kernel))
        if (variable.begin != dynamic.begin)
            all.emplace_back(std::bit_cast<std::byte*>(variable.begin),
                             variable.end - variable.begin);
    return all;
}

/// Whether all blocks wait at the grid's barrier. If only some do, a GPU would hang.
bool allWait(const std::deque<Block>& blocks, std::uint64_t count) {
    std::optional<std::uint64_t> waiting, ended;
    for (std::uint64_t number = count; number-- > 0;)
        (blocks[number].scheduler.waitsForGrid ? waiting : ended) = number;
    if (!waiting || !ended) return !ended;
    const SourceLine where = linesOf(*blocks[*waiting].scheduler.waitsForGrid).front();
    const uint3 block = indexOf(*waiting, gridSize);
    report({"barrier",
            where,
            {block.x, block.y, block.z},
            {},
            words(placeOf(where), ": barrier: block ", text(block), " waits for block ",
                  text(indexOf(*ended, gridSize)), ", which has returned")});
    return false;
}

}  // namespace

void runTogether(const cudaLaunchConfig_t& config, const Call& call, const Region& dynamicShared,
                 Checks& own, std::int64_t allowance) {
    static auto& blocks = *new std::deque<Block>;  // kept for their fibers
    const std::uint64_t count = volume(config.gridDim);
    while (blocks.size() < count) blocks.emplace_back();
    const std::vector<Stretch> variables = sharedVariables(call, dynamicShared);
    LaunchRecord& record = lastLaunch();
    record.checkedBlocks = allowance > 0 ? std::int64_t(count) : 0;

    blocksRunTogether = true;
    for (std::uint64_t turn = 0; stoppedBy == cudaSuccess; ++turn) {
        const std::uint64_t number = turn % count;
        if (number == 0 && turn > 0) {
            if (!allWait(blocks, count)) break;
            own.races.passGridBarrier();
        }
        Block& block = blocks[number];
        checks = own.work() < allowance ? &own : nullptr;
        checks != nullptr ? own.startBlock(number) : forgetWhatIsFresh();
        block.scheduler.barriers = block.scheduler.warpSteps = 0;
        if (turn < count)
            block.scheduler.prepare(config), block.scheduler.runBlock(number, call, false);
        else
            block.bringBack(variables), block.scheduler.resumeBlock();
        block.putAside(variables);
        record.barriers += block.scheduler.barriers, record.warpSteps += block.scheduler.warpSteps;
    }
    blocksRunTogether = false, checks = nullptr;
}

}  // namespace tensorf::inline linked::detail::emulator
