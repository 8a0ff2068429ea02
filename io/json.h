// Parsing JSON that may be hostile. This header takes seconds to compile: keep it out of headers.
#pragma once

#include <nlohmann/json.hpp>

#include "tensor.h"

namespace tensorf::inline linked::detail {

using Json = nlohmann::json;

/// `what` names the text in errors.
inline Json parseJson(std::string_view source, const char* what) {
    static constexpr int kMostDepth = 16;  // our own headers nest three deep
    const auto limitDepth = [what](int depth, Json::parse_event_t, const Json&) {
        if (depth > kMostDepth) fail(what, " nests deeper than ", kMostDepth, " levels");
        return true;
    };
    Json value = Json::parse(source, limitDepth, false);
    if (value.is_discarded()) fail(what, " is not valid JSON");
    return value;
}

/// A string in quotes, with line breaks and control characters escaped, so it stays on one line.
inline std::string inQuotes(const std::string& words) {
    return Json(words).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tensorf::inline linked::detail
