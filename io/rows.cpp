// Telling a format by its first bytes.
#include "io/rows.h"

namespace tensorf::inline linked::detail {

std::unique_ptr<RowReader> openRows(const std::string& path, const RowRequest& request) {
    using namespace std::string_view_literals;
    const auto stream = std::make_shared<ByteStream>(path);
    // A slow pipe's first row may be shorter than a signature, so two bytes must match first.
    const auto startsWith = [&](std::string_view signature) {
        return stream->peek(2).starts_with(signature.substr(0, 2)) &&
               stream->peek(std::ssize(signature)).starts_with(signature);
    };
    if (startsWith("\x93NUMPY")) return openNpyRows(stream, request);
    if (startsWith("\0\0"sv)) return openIdxRows(stream, request);
    if (startsWith("PK\3\4"))
        fail(stream->name(), ": this is a zip archive; unzip a .npz or .zip file, or save a ",
             "spreadsheet as CSV");
    if (startsWith("\x89PNG") || startsWith("\xff\xd8\xff"))
        fail(stream->name(), ": this is a picture, which `tensorf classify` reads");
    return openCsvRows(stream, request);
}

}  // namespace tensorf::inline linked::detail
