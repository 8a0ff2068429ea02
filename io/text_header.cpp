// The functions of io/text_header.h.
#include "io/text_header.h"

#include <cmath>
#include <cstdlib>

namespace tensorf::inline linked::detail {

namespace {

std::string_view withoutBlanks(std::string_view words) {
    constexpr std::string_view kBlanks = " \t\r";
    words.remove_prefix(std::min(words.find_first_not_of(kBlanks), words.size()));
    return words.substr(0, words.find_last_not_of(kBlanks) + 1);
}

/// Errors quote values, and a damaged header's may hold anything. None that we use is changed.
std::string quotable(std::string_view value) {
    constexpr std::size_t kLongest = 100;
    std::string result(value.substr(0, kLongest));
    std::replace_if(
        result.begin(), result.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
    return value.size() > kLongest ? result + "..." : result;
}

}  // namespace

void TextHeader::add(std::string_view key, std::string_view value) {
    entries_.emplace_back(withoutBlanks(key), quotable(withoutBlanks(value)));
}

std::string TextHeader::word(std::string_view key) const {
    const std::string* found = nullptr;
    for (const auto& [name, value] : entries_) {
        if (name != key) continue;
        if (found != nullptr && *found != value)
            fail("the header gives ", key, " twice, as '", *found, "' and as '", value, "'");
        found = &value;
    }
    return found != nullptr ? *found : "";
}

std::optional<double> TextHeader::number(std::string_view key) const {
    const std::string value = word(key);
    char* end = nullptr;
    const double result = std::strtod(value.c_str(), &end);
    if (value.empty() || *end != '\0' || !std::isfinite(result)) return std::nullopt;
    return result;
}

Index TextHeader::integer(std::string_view key, Index least, Index most,
                          std::optional<Index> absent) const {
    if (word(key).empty()) {
        if (!absent) fail("the header has no ", key);
        return *absent;
    }
    const std::optional<double> value = number(key);
    if (!value || *value != std::floor(*value) || *value < double(least) || *value > double(most))
        fail(key, " is '", word(key), "', but must be a whole number from ", least, " to ", most);
    return Index(*value);
}

}  // namespace tensorf::inline linked::detail
