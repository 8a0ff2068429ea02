// The functions of io/quotes.h.
#include "io/quotes.h"

#include <bit>
#include <cstdio>

namespace tensorf::inline linked::detail {

namespace {

struct Utf8Character {
    char32_t code;
    int bytes;  // 0 if the text does not start with a character
};

Utf8Character firstCharacter(std::string_view words) {
    const auto lead = static_cast<unsigned char>(words[0]);
    const int bytes = std::countl_one(lead);
    if (bytes == 0) return {lead, 1};
    if (bytes == 1 || bytes > 4 || bytes > std::ssize(words)) return {lead, 0};
    char32_t code = lead & 0x7f >> bytes;
    for (int i = 1; i < bytes; ++i) {
        if ((words[i] & 0xc0) != 0x80) return {lead, 0};
        code = code << 6 | (words[i] & 0x3f);
    }
    const char32_t least = bytes == 2 ? 0x80 : bytes == 3 ? 0x800 : 0x10000;
    if (code < least || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return {lead, 0};
    return {code, bytes};
}

bool isHarmless(char32_t code) {
    const auto within = [code](char32_t low, char32_t high) { return code >= low && code <= high; };
    return !(code < 0x20 || within(0x7f, 0x9f) || code == 0x61c || within(0x200b, 0x200f) ||
             within(0x2028, 0x202e) || within(0x2060, 0x206f) || code == 0xfeff);
}

}  // namespace

std::string withEscapes(std::string_view words) {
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

std::string inQuotes(std::string_view words) {
    constexpr std::size_t kMostShown = 100;
    const char* end = words.size() > kMostShown ? "...\"" : "\"";
    return '"' + withEscapes(words.substr(0, kMostShown)).append(end);
}

}  // namespace tensorf::inline linked::detail
