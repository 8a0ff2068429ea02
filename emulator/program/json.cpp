// The report for an autograder. docs/nvcc.md lists its fields.
#include "emulator/program/profile.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

template <class Items, class Spell>
std::string listOf(const Items& items, const Spell& spell, const char* separator = ",\n") {
    std::string list;
    for (const auto& item : items) list += (list.empty() ? "" : separator) + spell(item);
    return "[" + list + "]";
}

/// object("a", 1, "b", asJson("c")) gives {"a": 1, "b": "c"}.
template <class Value, class... More>
std::string object(const char* name, const Value& value, const More&... more) {
    if constexpr (sizeof...(more) == 0)
        return words("{\"", name, "\": ", value, "}");
    else
        return words("{\"", name, "\": ", value, ", ", object(more...).substr(1));
}

std::string triple(unsigned x, unsigned y, unsigned z) {
    return words("[", x, ", ", y, ", ", z, "]");
}

std::string sideOf(const SourceLine& where, std::array<unsigned, 3> block,
                   std::array<unsigned, 3> thread) {
    return object("file", asJson(where.file), "line", where.line,  //
                  "block", triple(block[0], block[1], block[2]),   //
                  "thread", triple(thread[0], thread[1], thread[2]));
}

std::string problemOf(const Problem& it) {
    return object("kind", asJson(it.kind), "message", asJson(it.message),  //
                  "at", sideOf(it.where, it.block, it.thread), "other",
                  it.other.line == 0 ? "null" : sideOf(it.other, it.otherBlock, it.otherThread));
}

std::string launchesOf(const Launches& it) {
    std::string parts;
    for (int part = 0; part < Time::kParts; ++part)
        parts += words(", \"", Time::kNames[part], "\": ", it.time.parts[part]);
    return object("count", it.count, "grid", triple(it.grid.x, it.grid.y, it.grid.z),  //
                  "block", triple(it.block.x, it.block.y, it.block.z),                 //
                  "blocks", it.blocks, "checked_blocks", it.checkedBlocks,             //
                  "sectors", it.sectors, "passes", it.passes,                          //
                  "modelled_seconds", words("{\"total\": ", it.time.total(), parts, "}"));
}

std::string lineOf(const LineProfile& line) {
    const Traffic& row = line.traffic;
    const auto offsetOf = [origin = lowestOf(row) / 128 * 128](Address address) {
        return address == 0 ? "null" : words(address - origin);  // the same from run to run
    };
    return object("file", asJson(row.where.file), "line", row.where.line,              //
                  "access", asJson(row.what), "requests", row.requests,                //
                  isShared(row) ? "passes" : "sectors", row.cost, "least", row.least,  //
                  "bank_conflicts", isShared(row) ? row.cost - row.least : 0,          //
                  "modelled_seconds", line.seconds,                                    //
                  "example", listOf(row.example, offsetOf, ", "), "width", row.width);
}

std::string kernelOf(const KernelProfile& it) {
    return object("name", asJson(it.name), "all", launchesOf(it.all),  //
                  "launches", listOf(it.first, launchesOf),            //
                  "lines", listOf(it.lines, [](const auto& line) { return lineOf(line.second); }));
}

}  // namespace

std::string jsonOf(const Profile& profile) {
    const auto callOf = [](const auto& call) {
        return object("name", asJson(call.first), "count", call.second.count,  //
                      "bytes", call.second.bytes, "modelled_seconds", call.second.seconds);
    };
    const auto sourceOf = [](const auto& source) {
        return object("file", asJson(source.first), "lines", listOf(source.second, asJson));
    };
    return words(kJsonOpening, " \"program\": ", asJson(profile.program),
                 ",\n\"notes\": ", listOf(profile.notes, asJson),
                 ",\n\"problems\": ", listOf(profile.problems, problemOf),
                 ",\n\"kernels\": ", listOf(profile.kernels, kernelOf),
                 ",\n\"calls\": ", listOf(profile.calls, callOf),
                 ",\n\"sources\": ", listOf(profile.sources, sourceOf), "}\n");
}

}  // namespace tensorf::inline linked::detail::emulator
