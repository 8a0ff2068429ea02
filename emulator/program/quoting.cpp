// Text on its way into a report. A source or a file's name may hold any bytes, and stays text.
#include "emulator/program/profile.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

/// The length of the character of UTF-8 that the text starts with, or 0 if it is not one.
std::size_t lengthOfFirst(std::string_view text) {
    const std::size_t length = std::countl_one(std::uint8_t(text[0]));
    if (length == 0) return 1;
    if (length == 1 || length > 4 || length > text.size()) return 0;
    unsigned code = std::uint8_t(text[0]) & (0x7f >> length);
    for (const char next : text.substr(1, length - 1)) {
        if ((next & 0xc0) != 0x80) return 0;
        code = code << 6 | (next & 0x3f);
    }
    constexpr unsigned kLeast[] = {0x80, 0x800, 0x10000};  // any less has a shorter spelling
    const bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < kLeast[length - 2] || code > 0x10ffff || surrogate ? 0 : length;
}

std::string quote(std::string_view text, std::string (*spell)(char ascii)) {
    std::string result;
    while (!text.empty()) {
        const std::size_t length = lengthOfFirst(text);
        if (length == 0) result += "\uFFFD";
        if (length == 1) result += spell(text[0]);
        if (length > 1) result += text.substr(0, length);
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return result;
}

}  // namespace

std::string asHtml(std::string_view text) {
    return quote(text, [](char ascii) -> std::string {
        if (std::string_view("<>&\"'").find(ascii) != std::string_view::npos)
            return words("&#", int(ascii), ";");
        if (ascii < ' ' && ascii != '\t' && ascii != '\n')
            return words("&#", 0x2400 + ascii, ";");  // its picture, such as ␛
        return {ascii};
    });
}

std::string asJson(std::string_view text) {
    const auto spell = [](char ascii) -> std::string {
        if (ascii < ' ') return words("\\u00", ascii / 16, std::hex, ascii % 16);
        if (ascii == '"' || ascii == '\\') return {'\\', ascii};
        return {ascii};
    };
    return words('"', quote(text, spell), '"');
}

std::string counted(std::int64_t count, const std::string& one, const char* ending) {
    std::string digits = std::to_string(count);
    for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, 1, ',');
    return one.empty() ? digits : words(digits, " ", one, count == 1 ? "" : ending);
}

}  // namespace tensorf::inline linked::detail::emulator
