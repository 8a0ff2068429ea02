// A file too large to hold in memory, read in pieces from anywhere, by any number of threads.
#pragma once

#include <string>

#include "tensor.h"

namespace tensorf::inline linked::detail {

/// A copy shares the open file. Errors name the cause, but not the file.
class InputFile {
public:
    explicit InputFile(const std::string& path);
    Index size() const { return size_; }

    void read(Index offset, Index bytes, void* to) const;

    /// So many bytes, or as many as the file still has.
    std::string peek(Index offset, Index bytes) const;

private:
    std::shared_ptr<const int> descriptor_;
    Index size_;
};

}  // namespace tensorf::inline linked::detail
