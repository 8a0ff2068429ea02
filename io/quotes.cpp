// The functions of io/quotes.h.
#include "io/quotes.h"

#include <cstdint>
#include <cstdio>
#include <locale>

namespace tensorf::inline linked::detail {

namespace {

struct Utf8Character {
    char32_t code;
    int bytes;  // 0 if the text does not start with a character
};

Utf8Character firstCharacter(std::string_view words) {
    using Utf8 = std::codecvt<char32_t, char8_t, std::mbstate_t>;
    const auto *begin = reinterpret_cast<const char8_t*>(words.data()), *end = begin;
    char32_t code = std::uint8_t(*begin), *written = nullptr;
    std::mbstate_t state{};
    std::use_facet<Utf8>(std::locale::classic())
        .in(state, begin, begin + words.size(), end, &code, &code + 1, written);
    return {code, int(end - begin)};
}

bool isHarmless(char32_t code) {
    const auto within = [code](char32_t low, char32_t high) { return code >= low && code <= high; };
    return !(code < 0x20 || within(0x7f, 0x9f) || code == 0x61c || within(0x200b, 0x200f) ||
             within(0x2028, 0x202e) || within(0x2060, 0x206f) || within(0xd800, 0xdfff) ||
             code == 0xfeff);
}

}  // namespace

/*inline*/ std::string withEscapes(std::string_view words) {
    std::string result;
    while (!words.empty()) {
        const auto [code, bytes] = firstCharacter(words);
        if (bytes > 0 && isHarmless(code)) {
            result += words.substr(0, bytes);
        } else {
            char escape[12];
            std::snprintf(escape, sizeof escape, bytes > 1 ? "\\u%04x" : "\\x%02x", unsigned(code));
            result += escape;
        }
        words.remove_prefix(bytes > 0 ? bytes : 1);
    }
    return result;
}

/*inline*/ std::string inQuotes(std::string_view words) {
    constexpr std::size_t kMostShown = 100;
    const char* end = words.size() > kMostShown ? "...\"" : "\"";
    return '"' + withEscapes(words.substr(0, kMostShown)).append(end);
}

}  // namespace tensorf::inline linked::detail
