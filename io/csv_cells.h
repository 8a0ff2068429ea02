// A line of a table as cells, and a cell as a number or a word.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

using Cells = std::vector<std::string_view>;

constexpr std::string_view kDelimiters = "\t;|, ";  // of two that fit equally, the earlier wins
constexpr Index kMostColumns = 1 << 21;             // twice the widest model

/// The cells point into the line, and lack the spaces and the quotes around them. Quotes protect
/// delimiters. It stops once there are more than kMostColumns.
void split(std::string_view line, char delimiter, Cells& cells);

/// Up to the last cell that is not empty.
Index widthOf(const Cells& cells);

/// Given no decimal mark, either is one. Given '.' or ',', the other may group thousands.
/// True and False, as pandas and R write them, are 1 and 0.
std::optional<double> asNumber(std::string_view cell, char decimalMark = 0);

/// 1,234 is a thousand times more in English than in German. 0,234 and 1,23 leave no doubt.
bool mayGroupThousands(std::string_view number, char mark = ',');

/// Whether a cell that is no number may be a name, and is not a damaged value, such as 1.2.3 or NA.
bool isWord(std::string_view cell);

/// A line that starts with #, but not with a spreadsheet's #N/A, which must not hide its row.
bool isComment(const Cells& cells);

/// "Delay (ns)" and "delay_ns" are one name.
std::string simplified(std::string_view name);

/// For a message: escaped, in quotes, and only the start of a long line.
std::string cited(std::string_view text);

}  // namespace tensorf::inline linked::detail
