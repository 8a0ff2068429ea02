// The functions of commands/cpp_text.h.
#include "commands/cpp_text.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdint>

#include "commands/terminal.h"

namespace tensorf::inline linked::detail {

namespace {

/// The keywords, the namespaces that the header names, and macros that compilers or the C library
/// define. No list of macros is complete, so the header also tests its name with #ifdef.
constexpr std::string_view kTakenNames =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval"
    " constexpr constinit continue contract_assert decltype default defined delete do double"
    " dynamic_cast else enum explicit export extern false float for friend goto if inline int long"
    " mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public"
    " register reinterpret_cast requires return short signed sizeof static static_assert"
    " static_cast struct switch template this thread_local throw true try typedef typeid typename"
    " typeof union unsigned using virtual void volatile wchar_t while xor xor_eq"
    " std tensorf"
    " alloca assert errno i386 linux major minor mips offsetof setjmp stderr stdin stdout sun unix"
    " EOF INFINITY NAN NULL ";

bool isDigit(char letter) { return letter >= '0' && letter <= '9'; }
bool isLower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool isUpper(char letter) { return letter >= 'A' && letter <= 'Z'; }

}  // namespace

std::string cppString(std::string_view words) {
    // With ? a trigraph can start, and with * a comment can start or end.
    constexpr std::string_view kSpecial = "\"\\?*";
    std::string literal = "\"";
    for (const unsigned char byte : words) {
        if (byte >= ' ' && byte <= '~' && kSpecial.find(char(byte)) == std::string_view::npos)
            literal += char(byte);
        else
            literal += format("\\%03o", byte);  // unlike \x, it ends after three digits
    }
    return literal + '"';
}

std::string cppFloat(float value) {
    char digits[32];
    const std::string number(digits, std::to_chars(digits, std::end(digits), value).ptr);
    return number + (number.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

std::string cppBits(std::span<const float> values) {
    constexpr std::size_t kOnALine = 9;
    std::string lines;
    for (std::size_t first = 0; first < values.size(); first += kOnALine) {
        lines += "\nU\"";
        for (const float value : values.subspan(first, std::min(kOnALine, values.size() - first))) {
            char escape[10] = {'\\', 'x'};
            const auto bits = std::bit_cast<std::uint32_t>(value);
            lines.append(escape, std::to_chars(escape + 2, std::end(escape), bits, 16).ptr);
        }
        lines += '"';
    }
    return lines;
}

bool isUsableIdentifier(std::string_view name) {
    const auto isLetter = [](char letter) { return isLower(letter) || isUpper(letter); };
    const auto fits = [&](char letter) {
        return isLetter(letter) || isDigit(letter) || letter == '_';
    };
    return !name.empty() && isLetter(name[0]) && std::all_of(name.begin(), name.end(), fits) &&
           name.find("__") == std::string_view::npos &&
           kTakenNames.find(' ' + std::string(name).append(" ")) == std::string_view::npos;
}

std::string identifierFrom(std::string_view words) {
    std::string name;  // in lower case, because most macros are not
    for (const char letter : words) {
        if (isLower(letter) || isDigit(letter) || isUpper(letter))
            name += isUpper(letter) ? char(letter - 'A' + 'a') : letter;
        else if (!name.empty() && name.back() != '_')
            name += '_';
    }
    if (name.ends_with('_')) name.pop_back();
    if (name.empty()) return "model";
    return isUsableIdentifier(name) ? name : "model_" + name;
}

}  // namespace tensorf::inline linked::detail
