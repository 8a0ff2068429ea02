// What the check of an exercise works with.
#pragma once

#include <cxxabi.h>
#include <dlfcn.h>

#include <cstdio>

#include "commands/check/answers.h"
#include "emulator/runtime.h"
#include "lessons/labs/grader/exercise.h"

namespace tensorf::inline linked::detail::labs {

/// One student's answer on the rig of `tensorf check`. A check tries case after case, and the first
/// that fails ends it with an Error.
class Trial {
    Verdict verdict_;

public:
    checking::Rig rig;
    const unsigned seed;

    Trial(Side side, unsigned seedOfRig, Outcome& outcome)
        : verdict_{.kernel{"", side, {}}, .emulated = side == Side::Gpu},
          rig(verdict_, seedOfRig),
          seed(seedOfRig),
          outcome_(outcome) {}

    void load(const std::string& library) {
        earlier_ = Registered::all();
        library_ = dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL);
        if (library_ == nullptr) fail(whyNotLoaded());
    }

    /// A function of a probe.
    template <class Function>
    Function* probe(const char* name) const {
        void* found = dlsym(library_, name);
        if (found == nullptr) fail("the probe has no function ", name);
        return reinterpret_cast<Function*>(found);
    }

    /// The entry that the last library has registered, under whatever name.
    template <class Entry>
    Entry kernel() const {
        std::vector<Entry> found;
        for (const KernelEntry* entry : Registered::all())
            if (std::ranges::count(earlier_, entry) == 0 &&
                std::holds_alternative<Entry>(entry->function))
                found.push_back(std::get<Entry>(entry->function));
        if (found.size() != 1)
            fail("the file registers ", found.size(), " kernels of this kind, but must register 1");
        return found[0];
    }

    /// A size that the seed chooses. It is odd, so that no tile or vector divides it.
    Index ragged(Index least, Index most) { return (least + rig.random.below(most - least)) | 1; }

    /// Runs a case on the operands that the rig was given, and returns what is wrong, if anything.
    std::string problemsAt(const std::string& name, const checking::Expected& expected,
                           const std::function<void()>& work) {
        std::snprintf(outcome_.lastCase, sizeof outcome_.lastCase, "%s", name.c_str());
        verdict_.cases.clear();  // the rig keeps the traffic of a first case only
        verdict_.problems.clear();
        if (rig.passes(name, expected, work)) return "";
        std::string words = "at " + name + ":\n";
        for (const emulator::Problem& problem : verdict_.problems) words += problem.message + "\n";
        return words + verdict_.map;
    }

    void require(const std::string& name, const checking::Expected& expected,
                 const std::function<void()>& work, const char* hint = "") {
        const std::string problems = problemsAt(name, expected, work);
        if (!problems.empty()) fail(problems, hint);
    }

    /// The last case's sectors or passes, over the rows whose kind of access starts with `what`.
    double traffic(const char* what,
                   std::int64_t emulator::Traffic::*count = &emulator::Traffic::cost) const {
        double sum = 0;
        for (const emulator::Traffic& row : verdict_.traffic)
            if (row.what.starts_with(what)) sum += double(row.*count);
        return sum;
    }

    // ---- Efficiency. It counts only if all the cases pass ----

    void limit(const char* what, double found, double most) {
        char line[200];
        std::snprintf(line, sizeof line, "%s: %.*g (%s %g)\n", what, found < 999 ? 3 : 6, found,
                      found <= most ? "at most" : "too many: the limit is", most);
        counts += line;
        efficient = efficient && found <= most;
    }

    /// Code that hands the work on would otherwise have the best counts of all.
    void requireOwnWork(bool readsItsInputs) {
        if (readsItsInputs) return;
        counts = "your code does not read all of its inputs itself, so there is nothing to count\n";
        efficient = false;
    }

    void explainTraffic() {
        if (!efficient) counts += emulator::trafficTable(verdict_.traffic);
    }

    std::string counts;
    bool efficient = true;

private:
    static std::string whyNotLoaded() {
        constexpr std::string_view kBeforeName = "undefined symbol: ";
        std::string reason = dlerror();
        const std::size_t at = reason.find(kBeforeName);
        if (at == std::string::npos) return reason;
        const char* symbol = &reason[at + kBeforeName.size()];
        const std::unique_ptr<char, void (*)(void*)> name(
            abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr), std::free);
        return std::string("it uses ") + (name ? name.get() : symbol) +
               ", which the file does not define. The labs link no BLAS, and none of the engine's "
               "kernels";
    }

    Outcome& outcome_;
    void* library_ = nullptr;
    std::vector<const KernelEntry*> earlier_;
};

using Shape = std::array<Index, 3>;

constexpr const char* kEdges =
    "Whole tiles were right. These sizes are not whole tiles: look at the edges.";

// The checks of week 5, in language.cpp.
void cache(Trial& trial);
void bandwidth(Trial& trial);
void narrow(Trial& trial);
void onePass(Trial& trial);
void graph(Trial& trial);

}  // namespace tensorf::inline linked::detail::labs
