// Reading JSON that may be hostile. nlohmann/json parses it, but takes seconds to compile, so only
// json.cpp includes that, and the rest of the loader sees this plain tree.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

struct Json {
    enum Kind { Null, Boolean, Number, String, List, Object };
    Kind kind = Null;
    std::string key{};   // if it is a member of an object
    std::string text{};  // a string, or a number as it was spelled
    double number = 0;
    std::optional<Index> size{};  // a number that can be one: whole, and from 0 to 2⁶²
    std::vector<Json> items{};    // of a list or an object, in the text's order

    /// The member of an object, or null.
    const Json* find(std::string_view name) const {
        for (const Json& item : items)
            if (kind == Object && item.key == name) return &item;
        return nullptr;
    }
};

/// Refuses deep nesting, and an object that has a key twice. `what` names the text in errors.
Json parseJson(std::string_view source, const char* what);

}  // namespace tensorf::inline linked::detail
