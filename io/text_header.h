// The keys and values of a PSRDADA or GUPPI header. Errors name the key, but not the file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

class TextHeader {
public:
    /// Both lose the blanks at their ends.
    void add(std::string_view key, std::string_view value);

    /// Empty if the key is absent. Throws if the key stands twice with different values.
    std::string word(std::string_view key) const;

    /// A whole number from `least` to `most`. Without a default, the key must be there.
    Index integer(std::string_view key, Index least, Index most,
                  std::optional<Index> absent = {}) const;

    /// Nothing unless the value is a finite number: real headers say "unset" or "None".
    std::optional<double> number(std::string_view key) const;

private:
    std::vector<std::pair<std::string, std::string>> entries_;
};

}  // namespace tensorf::inline linked::detail
