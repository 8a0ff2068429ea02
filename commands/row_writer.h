// Where the rows of `run` go: a .npy file, a CSV file, or standard output.
#pragma once

#include <optional>

#include "commands/output.h"

namespace tensorf::inline linked::detail {

class RowWriter {
public:
    /// Throws if the output is one of the inputs, or is named as a format that we do not write.
    static void check(const std::string& path, const std::vector<std::string>& inputs);

    /// An empty path, or "-", is standard output. `rows` is how many will come, if that is known.
    RowWriter(const std::string& path, Index width, std::optional<Index> rows);

    bool toStandardOutput() const { return !file_; }
    void write(const Tensorf<2>& rows);  // contiguous, on the CPU

    /// Until this, an earlier file of the name is untouched.
    void commit();

private:
    void put(std::string_view bytes);
    std::string npyHeader(Index rows) const;

    bool npy_;
    Index width_, promised_, written_ = 0;
    std::optional<LongOutput> file_;
};

}  // namespace tensorf::inline linked::detail
