// tensorf check: picks kernels from the registry, has commands/check/ try them, and tells.
#include "commands/check/checker.h"
#include "commands/commands.h"
#include "commands/output.h"
#include "commands/results.h"

namespace tensorf::inline linked::detail {

namespace {

/// Says which there are, if the argument selects none.
bool isKnown(const std::string& argument) {
    if (!kernelsSelectedBy(argument).empty()) return true;
    complainAndList("check: '" + argument + "' " + kSelectsNothing + ". There are:",
                    Registered::all());
    return false;
}

void printIndented(const std::string& text) {
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) std::cout << "    " << line << '\n';
}

void print(const Verdict& verdict, bool withTraffic) {
    std::cout << format("%-22s ", verdict.kernel.name.c_str());
    const char* how = verdict.emulated ? ", emulated" : "";
    if (verdict.skipped()) std::cout << "skipped: " << verdict.whySkipped << '\n';
    if (verdict.passed()) std::cout << "passed " << verdict.cases.size() << " cases" << how << '\n';
    if (verdict.failed()) std::cout << "FAILED at " << verdict.cases.back() << how << '\n';
    for (const emulator::Problem& problem : verdict.problems) printIndented(problem.message);
    printIndented(verdict.map);
    if (withTraffic && verdict.passed() && !verdict.traffic.empty())
        printIndented("Memory traffic at " + verdict.cases.front() + ":\n" +
                      emulator::trafficTable(verdict.traffic));
    std::cout.flush();  // the next kernel may crash
}

/// Whoever asks for a kernel must not take "skipped" for "right".
bool anyRan(const std::string& argument, const std::vector<Verdict>& verdicts) {
    for (const Verdict& verdict : verdicts)
        if (selects(argument, verdict.kernel) && !verdict.skipped()) return true;
    complain("check: " + argument + " was asked for, but could only be skipped");
    return false;
}

}  // namespace

int check(const std::vector<std::string>& arguments, unsigned seed, const Settings& settings) {
    if (!std::all_of(arguments.begin(), arguments.end(), isKnown)) return kWrongCall;

    std::vector<Verdict> verdicts;
    Index failed = 0, skipped = 0;
    for (const KernelEntry* kernel : Registered::all()) {
        const bool named = std::any_of(arguments.begin(), arguments.end(),
                                       [&](const auto& word) { return selects(word, *kernel); });
        const bool allowed = allows(settings.device, kernel->side);
        if (arguments.empty() ? !allowed : !named) continue;
        verdicts.push_back(allowed ? checkKernel(*kernel, seed)
                                   : Verdict{*kernel, "--device chooses the other side"});
        failed += verdicts.back().failed();
        skipped += verdicts.back().skipped();
        if (!settings.json) print(verdicts.back(), named);
    }

    if (settings.json)
        std::cout << toJson(verdicts);
    else
        std::cout << std::ssize(verdicts) - failed - skipped << " passed, " << failed << " failed, "
                  << skipped << " skipped\n";
    bool right = failed == 0;
    for (const std::string& argument : arguments) right &= anyRan(argument, verdicts);
    return right ? 0 : 1;
}

}  // namespace tensorf::inline linked::detail
