// The functions of commands/check/rig.h.
#include "commands/check/rig.h"

#include "commands/check/error_map.h"

namespace tensorf::inline linked::detail::checking {

namespace {

/// Room for a tile of 128 rows that overhangs the widest case.
constexpr Index kGuardBytes = 320 << 10;

/// Signalling NaNs, a different one for each tag. Arithmetic makes such a NaN a quiet one, so even
/// `c[i] += x` changes its bits, and is not mistaken for no write at all.
std::string nans(Index bytes, std::size_t tag) {
    const auto bits = std::uint32_t(0x7fa55a00 + tag);
    std::string result(reinterpret_cast<const char*>(&bits), sizeof bits);
    while (std::ssize(result) < bytes) result += result;
    result.resize(bytes);
    return result;
}

/// "c(3, 7)", or for an element of a guard, "2 elements past the end of c".
std::string elementName(const Specimen& operand, Index element) {
    const auto distance = [](Index count) {
        return std::to_string(count) + (count == 1 ? " element" : " elements");
    };
    if (element < 0) return distance(-element) + " before the start of " + operand.name;
    if (element >= operand.size())
        return distance(element - operand.size() + 1) + " past the end of " + operand.name;
    std::vector<Index> indices = operand.shape;
    for (Index axis = std::ssize(indices) - 1; axis >= 0; element /= operand.shape[axis--])
        indices[axis] = element % operand.shape[axis];
    return operand.name + text(indices);
}

Mark markOf(double found, bool written, double expected, double tolerance) {
    if (std::isnan(expected)) return written ? Mark::Overwritten : Mark::Right;
    if (std::abs(found - expected) <= tolerance) return Mark::Right;  // false for a NaN
    if (!written) return Mark::NeverWritten;
    return std::isnan(found) ? Mark::Nan : Mark::WrongValue;
}

/// What follows the element's name. The kind of error stands before it.
std::string describe(Mark mark, double found, double expected, double tolerance) {
    if (mark == Mark::Overwritten) return " must be left alone";
    std::ostringstream words;
    words.precision(9);
    if (mark == Mark::WrongValue) words << " is " << found << ", but";
    words << " should be " << expected;
    words.precision(2);
    if (tolerance > 0) words << " +- " << tolerance;
    return words.str();
}

}  // namespace

Index Specimen::size() const {
    Index count = 1;
    for (const Index length : shape) count *= length;
    return count;
}

// The emulator knows where an allocation ends, and names the line that goes beyond. A guard would
// only hide that from it.
Rig::Rig(Verdict& verdict, unsigned seed)
    : random(seed), verdict_(verdict), guardBytes_(emulated() ? 0 : kGuardBytes) {}

void* Rig::layOut(Specimen operand, const void* values) {
    const Index bytes = operand.size() * operand.elementBytes;
    const std::string guard = nans(guardBytes_, 1 + operands_.size());
    const std::string inside =
        values != nullptr ? std::string(static_cast<const char*>(values), bytes) : nans(bytes, 0);
    operand.before = guard + inside + guard;
    operand.memory = Tensor<char, 1>({std::ssize(operand.before)}, place());
    operand.memory.copyFrom(Tensor<char, 1>::wrap(operand.before.data(), operand.memory.shape()));
    return operands_.emplace_back(std::move(operand)).memory.data() + guardBytes_;
}

bool Rig::passes(const std::string& name, const Expected& expected,
                 const std::function<void()>& work) {
    verdict_.cases.push_back(name);
    run(work);
    if (!verdict_.failed())  // a kernel that was stopped leaves nothing worth looking at
        for (const Specimen& operand : operands_) examine(operand, expected);
    operands_.clear();
    return !verdict_.failed();
}

void Rig::run(const std::function<void()>& work) try {
    emulator::Findings findings = emulator::inspect([&] {
        work();
        if (verdict_.kernel.side == Side::Gpu)
            gpuMemory().wait(nullptr);  // a GPU's fault shows here
    });
    verdict_.problems = std::move(findings.problems);
    verdict_.foundByEmulator = verdict_.failed();
    if (verdict_.cases.size() == 1) verdict_.traffic = std::move(findings.traffic);
} catch (const std::exception& error) {
    report("error", error.what());
}

void Rig::examine(const Specimen& operand, const Expected& expected) {
    std::string after(operand.before.size(), 0);
    Tensor<char, 1>::wrap(after.data(), operand.memory.shape()).copyFrom(operand.memory);
    const Index size = operand.size(), guard = guardBytes_ / operand.elementBytes;
    checkUntouched(operand, after, -guard, 0, "guard");
    checkUntouched(operand, after, size, size + guard, "guard");
    if (operand.read != nullptr) return checkOutput(operand, after, expected);
    checkUntouched(operand, after, 0, size, "input changed");
}

/// Elements begin to end - 1, which for a guard lie outside the operand.
void Rig::checkUntouched(const Specimen& operand, const std::string& after, Index begin, Index end,
                         const char* kind) {
    const auto changed = [&](Index first, Index count) {
        const Index at = guardBytes_ + first * operand.elementBytes;
        return std::memcmp(&after[at], &operand.before[at], count * operand.elementBytes) != 0;
    };
    if (!changed(begin, end - begin)) return;
    while (!changed(begin, 1)) ++begin;
    report(kind, "the kernel wrote " + elementName(operand, begin));
}

/// Reports the first element with each kind of error.
void Rig::checkOutput(const Specimen& operand, const std::string& after, const Expected& expected) {
    const double *value = expected.value.data(), *tolerance = expected.tolerance.data();
    const auto at = [&](Index i) { return guardBytes_ + i * operand.elementBytes; };
    std::vector<Mark> marks(operand.size());
    for (Index i = 0; i < std::ssize(marks); ++i) {
        const bool written =
            std::memcmp(&after[at(i)], &operand.before[at(i)], operand.elementBytes) != 0;
        marks[i] = markOf(operand.read(&after[at(i)]), written, value[i], tolerance[i]);
    }

    std::vector<Mark> seen{Mark::Right};
    for (Index i = 0; i < std::ssize(marks); ++i) {
        if (std::count(seen.begin(), seen.end(), marks[i]) > 0) continue;
        seen.push_back(marks[i]);
        report(nameOf(marks[i]),
               elementName(operand, i) +
                   describe(marks[i], operand.read(&after[at(i)]), value[i], tolerance[i]) + " (" +
                   std::to_string(std::count(marks.begin(), marks.end(), marks[i])) + " of " +
                   std::to_string(marks.size()) + " elements)");
    }
    if (seen.size() > 1) verdict_.map = drawErrorMap(marks, expected.value.shape(1));
}

void Rig::report(const std::string& kind, const std::string& message) {
    emulator::Problem& problem = verdict_.problems.emplace_back();
    problem.kind = kind;
    problem.message = kind + ": " + message;
}

}  // namespace tensorf::inline linked::detail::checking
