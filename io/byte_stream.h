// A file, a pipe or standard input, read once from its start, and unpacked if it is gzipped.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "io/file.h"

namespace tensorf::inline linked::detail {

/// Throws if so few bytes are not to become so many. MNIST expands 5 times; zeros 1,030 times.
void requireModestExpansion(double packed, double unpacked);

class Gunzip;

/// Errors name the file.
class ByteStream {
public:
    /// "-" is standard input. Throws if the file is missing, a folder or empty.
    explicit ByteStream(const std::string& path);
    const std::string& name() const { return name_; }

    /// The next bytes: at least so many, unless the file ends first. Valid until the next peek.
    std::string_view peek(Index bytes) {
        while (end_ - start_ < bytes && fill()) continue;
        return {buffer_.data() + start_, std::size_t(end_ - start_)};
    }
    void skip(Index bytes) { start_ += bytes; }  // of those that peek gave

    /// Known for a plain file. For a gzipped one, throws if `promised` bytes cannot be had from it.
    std::optional<Index> bytesLeft(double promised) const;

    /// How much of the file has been read, from 0 to 1; always 0 for a pipe.
    double share() const;

    /// Whether all that has come is used up, and a pipe's writer is taking its time.
    bool isPaused() const { return start_ == end_ && packed_.empty() && mustWait(); }
    std::function<void()> onPause;  // is called before waiting for such a writer

    /// Lets readAt reach the rest, and returns its size. What is not a plain file is copied to a
    /// nameless temporary one for that, until there are more than `most` bytes.
    Index makeSeekable(Index most);
    void readAt(Index offset, Index bytes, char* to) const;

private:
    bool fill();
    bool mustWait() const;
    Index readSome(char* to);
    Index unpackSome(char* to);

    std::string name_;
    Descriptor descriptor_;
    Index size_ = -1, position_ = 0;  // in the file as it is stored; a pipe has no size
    bool ended_ = false;

    std::vector<char> buffer_;  // │ used │ start_ ... end_ │ free │
    Index start_ = 0, end_ = 0;

    std::shared_ptr<Gunzip> gunzip_;  // null for a plain file
    std::vector<char> packedBuffer_;
    std::string_view packed_;  // its unused part
};

}  // namespace tensorf::inline linked::detail
