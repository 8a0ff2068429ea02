// A file of prose.
#pragma once

#include <unicode/ucnv.h>

#include "io/file.h"

namespace tensorf::inline linked::detail {

/// The text in UTF-8, with LF at the end of a line, however an editor saved it. ICU reads a
/// byte-order mark; without one, the bytes stay as they are.
inline std::string readText(const std::string& path, Index mostBytes) {
    const Bytes bytes = readFile(path, mostBytes);
    std::string text(bytes.begin(), bytes.end());
    UErrorCode status = U_ZERO_ERROR;
    int mark = 0;
    const char* encoding =
        ucnv_detectUnicodeSignature(text.data(), int(text.size()), &mark, &status);
    if (encoding != nullptr && text[0] != '+') {  // UTF-7's mark is plain text too
        const icu::LocalUConverterPointer from(ucnv_open(encoding, &status));
        ucnv_setToUCallBack(from.getAlias(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr,
                            &status);
        std::string converted(2 * text.size(), '\0');
        const int length =
            ucnv_toAlgorithmic(UCNV_UTF8, from.getAlias(), converted.data(), int(converted.size()),
                               text.data() + mark, int(text.size()) - mark, &status);
        if (U_FAILURE(status))
            fail(path, ": the file starts as ", encoding,
                 ", but is cut short or holds bytes that are no such text");
        text = converted.substr(0, length);
    }
    if (text.find('\0') != text.npos)
        fail(path,
             ": this is not a text file, or is UTF-16 without a byte-order mark; save it as UTF-8");

    std::string lines;
    for (std::size_t i = 0; i < text.size(); ++i)
        if (text[i] != '\r' || text[i + 1] != '\n') lines += text[i] == '\r' ? '\n' : text[i];
    return lines;
}

}  // namespace tensorf::inline linked::detail
