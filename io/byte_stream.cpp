// The functions of io/byte_stream.h.
#include "io/byte_stream.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#define ZLIB_CONST
#include <zlib.h>

namespace tensorf::inline linked::detail {

void requireModestExpansion(double packed, double unpacked) {
    constexpr double kMostTimes = 500, kAlwaysAllowed = 256 << 20;
    if (unpacked > kAlwaysAllowed && unpacked > kMostTimes * packed)
        fail("its gzip data would expand past the limit, which is 256 MiB or ", kMostTimes,
             " times; if the file is sound, unpack it first");
}

/// zlib's inflate, not its gzread: versions of that differ in whether they report a cut file.
/// Errors name the cause, but not the file.
class Gunzip {
public:
    Gunzip() {
        constexpr int kGzipOnly = 16 + MAX_WBITS;
        if (inflateInit2(&stream_, kGzipOnly) != Z_OK) fail("zlib cannot start");
    }
    Gunzip(const Gunzip&) = delete;
    ~Gunzip() { inflateEnd(&stream_); }

    /// Takes bytes from the front of `packed`, and returns how many it wrote to `out`: none only
    /// if it needs more.
    Index unpack(std::string_view& packed, std::span<char> out) {
        stream_.next_out = reinterpret_cast<Bytef*>(out.data());
        stream_.avail_out = uInt(out.size());
        do {
            if (!inMember_) {  // tapes and some archivers pad a file with zeros
                packed.remove_prefix(std::min(packed.find_first_not_of('\0'), packed.size()));
                if (packed.empty()) break;
                inflateReset(&stream_);
            }
            stream_.next_in = reinterpret_cast<const Bytef*>(packed.data());
            stream_.avail_in = uInt(packed.size());
            const int status = inflate(&stream_, Z_NO_FLUSH);
            if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
                fail("the gzip data is damaged");
            inMember_ = status != Z_STREAM_END;
            packed_ += double(packed.size() - stream_.avail_in);
            packed.remove_prefix(packed.size() - stream_.avail_in);
        } while (!packed.empty() && stream_.avail_out == out.size());

        const Index written = std::ssize(out) - stream_.avail_out;
        requireModestExpansion(packed_, unpacked_ += double(written));
        return written;
    }

    /// For the end of the file: throws unless a checksum was the last thing read.
    void finish() const {
        if (inMember_) fail("the file is cut short: its gzip data has no end");
    }

private:
    z_stream stream_{};
    bool inMember_ = true;  // gzip files that were joined make one, of several members
    double packed_ = 0, unpacked_ = 0;
};

namespace {

constexpr Index kPipeBytes = 1 << 16;  // what a pipe holds

bool hasInput(int descriptor, int milliseconds) {
    pollfd request{descriptor, POLLIN, 0};
    return ::poll(&request, 1, milliseconds) != 0;
}

}  // namespace

ByteStream::ByteStream(const std::string& path) : name_(path == "-" ? "standard input" : path) {
    const int opened = path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                   : ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (opened < 0) fail(name_, ": cannot open the file: ", lastCause());
    descriptor_ = owned(opened);
    struct stat status {};
    if (::fstat(opened, &status) != 0) fail(name_, ": cannot read the file: ", lastCause());
    if (S_ISDIR(status.st_mode)) fail(name_, ": this is a folder, not a file");
    if (S_ISREG(status.st_mode)) size_ = status.st_size, position_ = ::lseek(opened, 0, SEEK_CUR);

    if (const std::string_view first = peek(2); first.starts_with("\x1f\x8b")) {
        packedBuffer_.swap(buffer_);
        packed_ = first;
        end_ = 0;
        gunzip_ = std::make_shared<Gunzip>();
    }
    if (peek(1).empty()) fail(name_, ": the file is empty");
}

bool ByteStream::fill() {
    if (ended_) return false;
    buffer_.erase(buffer_.begin(), buffer_.begin() + start_);
    end_ -= start_, start_ = 0;
    if (std::ssize(buffer_) < end_ + kPipeBytes) buffer_.resize(end_ + kPipeBytes);
    const Index got = gunzip_ ? unpackSome(&buffer_[end_]) : readSome(&buffer_[end_]);
    end_ += got;
    ended_ = got == 0;
    return !ended_;
}

bool ByteStream::mustWait() const {
    constexpr int kPatienceMilliseconds = 10;  // a busy writer, such as cat, is back sooner
    return size_ < 0 && !ended_ && !hasInput(*descriptor_, kPatienceMilliseconds);
}

/// Up to kPipeBytes bytes; none only at the end.
Index ByteStream::readSome(char* to) {
    if (onPause && mustWait()) onPause();
    for (;;) {
        const Index got = ::read(*descriptor_, to, kPipeBytes);
        if (got >= 0) return position_ += got, got;
        if (errno == EAGAIN)
            hasInput(*descriptor_, -1);  // some programs hand over a pipe that does not block
        else if (errno != EINTR)
            fail(name_, ": cannot read the file: ", lastCause());
    }
}

Index ByteStream::unpackSome(char* to) {
    for (;;) {
        const Index got = naming(name_, [&] { return gunzip_->unpack(packed_, {to, kPipeBytes}); });
        if (got > 0) return got;
        packed_ = {packedBuffer_.data(), std::size_t(readSome(packedBuffer_.data()))};
        if (packed_.empty()) return naming(name_, [&] { gunzip_->finish(); }), 0;
    }
}

std::optional<Index> ByteStream::bytesLeft(double promised) const {
    if (size_ < 0) return std::nullopt;
    if (!gunzip_) return size_ - position_ + end_ - start_;
    naming(name_, [&] { requireModestExpansion(double(size_), promised); });
    return std::nullopt;
}

double ByteStream::share() const { return size_ > 0 ? double(position_) / double(size_) : 0; }

Index ByteStream::makeSeekable(Index most) {
    if (size_ >= 0 && !gunzip_) {
        position_ -= end_ - start_;
    } else {
        const char* chosen = std::getenv("TMPDIR");
        const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
        const auto require = [&](bool succeeded) {
            if (!succeeded) fail(name_, ": cannot keep a copy in ", folder, ": ", lastCause());
        };
        std::string path = folder + "/tensorf-XXXXXX";
        const int opened = ::mkstemp(path.data());
        require(opened >= 0);
        ::unlink(path.c_str());
        const Descriptor copy = owned(opened);
        Index size = 0;
        for (std::string_view part; size <= most && !(part = peek(1)).empty();) {
            const Index done = ::write(opened, part.data(), part.size());
            require(done > 0);
            skip(done), size += done;
        }
        descriptor_ = copy, size_ = size, position_ = 0;
    }
    start_ = end_, ended_ = true;
    return size_ - position_;
}

void ByteStream::readAt(Index offset, Index bytes, char* to) const {
    naming(name_, [&] { readExactly(descriptor_, position_ + offset, bytes, to); });
}

}  // namespace tensorf::inline linked::detail
