// Printing tokens as they come. A token is any run of bytes: it may end inside a character, and it
// may hold a command for the terminal.
#pragma once

#include <unicode/uchar.h>
#include <unicode/utf8.h>

#include <string>
#include <string_view>
#include <utility>

#include "io/quotes.h"

namespace tensorf::inline linked::detail {

struct Character {
    UChar32 code;  // negative if the bytes are no character: an unfinished one, or one wrong byte
    std::string_view bytes;
};

/// Removes the first character from a text that is not empty.
inline Character takeCharacter(std::string_view& text) {
    const auto* start = reinterpret_cast<const std::uint8_t*>(text.data());
    std::size_t length = 0;
    UChar32 code = 0;
    U8_NEXT(start, length, text.size(), code);
    return {code, std::exchange(text, text.substr(length)).substr(0, length)};
}

/// Bytes in, UTF-8 out. However the bytes are divided, the text is that of Python's
/// bytes.decode(errors="replace").
class TextStream {
public:
    /// The characters that are now whole.
    std::string add(std::string_view bytes) {
        const std::string all = std::exchange(tail_, "").append(bytes);
        std::string whole;
        for (std::string_view rest = all; !rest.empty();) {
            const auto [code, character] = takeCharacter(rest);
            if (code >= 0)
                whole += character;
            else if (rest.empty() && U8_IS_LEAD(character[0]))
                tail_ = character;
            else
                whole += kReplacement;
        }
        return whole;
    }

    /// What stands for a character that was never completed. The stream can then start again.
    std::string finish() { return std::exchange(tail_, "").empty() ? "" : kReplacement; }

private:
    static constexpr const char* kReplacement = "\xef\xbf\xbd";  // U+FFFD
    std::string tail_;
};

/// The text, with an escape for each control character but newline and tab, and for each mark that
/// turns the direction of writing. Unlike withEscapes, it keeps the joiners that emoji need.
inline std::string forTerminal(std::string_view text) {
    std::string shown;
    while (!text.empty()) {
        const auto [code, character] = takeCharacter(text);
        const bool steers = code < 0 || u_charType(code) == U_CONTROL_CHAR ||
                            u_hasBinaryProperty(code, UCHAR_BIDI_CONTROL) != 0;
        if (steers && code != '\n' && code != '\t')
            shown += withEscapes(character);
        else
            shown += character;
    }
    return shown;
}

}  // namespace tensorf::inline linked::detail
