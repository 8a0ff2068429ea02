// gzip, through zlib, a piece at a time.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "tensor.h"

struct z_stream_s;

namespace tensorf::inline linked::detail {

/// Errors name the cause, but not the file.
class Gunzip {
public:
    Gunzip();

    /// Takes bytes from the front of `packed`, and returns how many it wrote to `out`: none only
    /// if it needs more.
    Index unpack(std::string_view& packed, std::span<char> out);

    /// For the end of the file: throws unless a checksum was the last thing read.
    void finish() const;

    /// Throws if so few bytes are not to become so many. MNIST expands 5 times; zeros 1,030 times.
    static void requireModestExpansion(double packed, double unpacked);

private:
    std::shared_ptr<z_stream_s> stream_;
    bool inMember_ = true;  // gzip files that were joined make one, of several members
    double packed_ = 0, unpacked_ = 0;
};

}  // namespace tensorf::inline linked::detail
