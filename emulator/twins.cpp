// The tables that twins.sh has put into each object. The linker joins them, and gives their bounds.
#include "emulator/twins.h"

#include <unordered_map>

#include "emulator/report.h"

namespace tensorf::inline linked::detail::emulator {

struct Twins {
    Address optimised, checked;
};
[[gnu::weak]] extern const Twins kFirstTwins[] asm("__start_kernel_twins");
[[gnu::weak]] extern const Twins kEndOfTwins[] asm("__stop_kernel_twins");

/// Functions, and a 0 for each file whose host differs.
[[gnu::weak]] extern const Address kFirstSlow[] asm("__start_always_checked");
[[gnu::weak]] extern const Address kEndOfSlow[] asm("__stop_always_checked");

[[gnu::weak]] extern const VariableOfBothSides kFirstOfBoth[] asm("__start_of_both_sides");
[[gnu::weak]] extern const VariableOfBothSides kEndOfBoth[] asm("__stop_of_both_sides");

namespace {

bool isListed(Address word) { return std::find(+kFirstSlow, +kEndOfSlow, word) != +kEndOfSlow; }

}  // namespace

Address checkedFormOf(Address word) {
    static const auto& kForms = *[] {
        auto* forms = new std::unordered_map<Address, Address>;
        for (const Twins* twins = kFirstTwins; twins != kEndOfTwins; ++twins)
            forms->emplace(twins->optimised, twins->checked);
        return forms;
    }();
    const auto found = kForms.find(word);
    return found == kForms.end() ? word : found->second;
}

bool hostDiffers() { return isListed(0); }

bool needsCheckedForm(const Call& call) {
    return hostDiffers() || isListed(Address(call.kernel)) || isListed(Address(call.run));
}

std::span<const VariableOfBothSides> variablesOfBothSides() { return {+kFirstOfBoth, +kEndOfBoth}; }

void redirectDevicePointers() {
    constexpr std::size_t kLongestTable = 512;
    for (const DeviceVariable& variable : deviceVariables())
        for (Address& word : std::span(std::bit_cast<Address*>(variable.begin), kLongestTable))
            if (word != 0) word = checkedFormOf(word);
}

}  // namespace tensorf::inline linked::detail::emulator
