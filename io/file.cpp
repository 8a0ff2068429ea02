// The functions of io/file.h. All but InputFile work on pipes and devices too.
#include "io/file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <utility>

namespace tensorf::inline linked::detail {

/*inline*/ std::string lastCause() { return std::generic_category().message(errno); }

/*inline*/ Bytes readFile(const std::string& path, Index mostBytes) {
    constexpr std::size_t kChunk = 1 << 16;
    const auto close = [](std::FILE* opened) { std::fclose(opened); };

    const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
    struct stat status {};
    if (!file || ::fstat(::fileno(file.get()), &status) != 0)
        fail(path, ": cannot open the file: ", lastCause());
    if (S_ISDIR(status.st_mode)) fail(path, ": this is a folder, not a file");
    const std::size_t size = S_ISREG(status.st_mode) ? status.st_size : 0;  // a pipe has none
    const auto requireRoom = [&](std::uintmax_t bytes) {
        if (bytes <= std::uintmax_t(mostBytes)) return;
        const bool large = mostBytes % (1 << 30) == 0;
        fail(path, ": the file is larger than the limit of ", mostBytes >> (large ? 30 : 20),
             large ? " GiB" : " MiB");
    };
    requireRoom(size);

    Bytes bytes;
    for (std::size_t wanted = size + 1; !std::feof(file.get()); wanted = kChunk) {
        const std::size_t start = bytes.size();
        bytes.resize(start + wanted);
        bytes.resize(start + std::fread(bytes.data() + start, 1, wanted, file.get()));
        if (std::ferror(file.get())) fail(path, ": cannot read the file: ", lastCause());
        requireRoom(bytes.size());
    }
    if (bytes.empty()) fail(path, ": the file is empty");
    return bytes;
}

/*inline*/ Descriptor owned(int descriptor) {
    return {new int(descriptor), [](const int* opened) {
                ::close(*opened);
                delete opened;
            }};
}

/*inline*/ void readExactly(const Descriptor& file, Index offset, Index bytes, void* to) {
    for (Index done = 0; done < bytes;) {
        const Index got =
            ::pread(*file, static_cast<char*>(to) + done, bytes - done, offset + done);
        if (got < 0 && errno != EINTR) fail("cannot read the file: ", lastCause());
        if (got == 0) fail("the file became shorter while it was being read");
        done += std::max<Index>(got, 0);
    }
}

/*inline*/ InputFile::InputFile(const std::string& path) {
    // Without O_NONBLOCK, opening a pipe would wait for its writer.
    const int opened = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (opened < 0) fail("cannot open the file: ", lastCause());
    descriptor_ = owned(opened);
    struct stat status {};
    if (::fstat(opened, &status) != 0) fail("cannot read the file: ", lastCause());
    if (S_ISDIR(status.st_mode)) fail("this is a folder, not a file");
    if (!S_ISREG(status.st_mode)) fail("this is a pipe or a device; save its data to a file first");
    size_ = status.st_size;
    if (size_ == 0) fail("the file is empty");
}

/*inline*/ std::string InputFile::peek(Index offset, Index bytes) const {
    std::string result(std::max<Index>(0, std::min(bytes, size_ - offset)), '\0');
    read(offset, std::ssize(result), result.data());
    return result;
}

// ---- Outputs ----
//
//     the name leads to                       the bytes go
//     an open descriptor, as /dev/fd/1 does   through it, from where it stands
//     a pipe or a device                      straight there
//     a file, or nothing yet                  to a temporary file, which then takes the name
//
// Where taking the name would cut a hard link or change the owner, or is not allowed, the temporary
// file is copied over the old one instead.

/// With its last slash; empty for a bare name.
/*inline*/ std::string folderOf(const std::string& path) {
    return path.substr(0, path.rfind('/') + 1);
}

/// 1 for /dev/fd/1 and for /proc/self/fd/1; -1 for a name that is no descriptor of ours.
/*inline*/ int descriptorNamedBy(const std::string& path) {
    const std::string folder = folderOf(path), number = path.substr(folder.size());
    char theirs[PATH_MAX], ours[PATH_MAX];
    if (number.empty() || number.size() > 9 ||
        number.find_first_not_of("0123456789") != path.npos ||
        ::realpath((folder + ".").c_str(), theirs) == nullptr)
        return -1;
    for (const char* descriptors : {"/dev/fd", "/proc/self/fd", "/proc/thread-self/fd"})
        if (::realpath(descriptors, ours) != nullptr && std::string_view(theirs) == ours)
            return std::stoi(number);
    return -1;
}

/// Where symbolic links lead, whether or not a file is there yet.
/*inline*/ std::string endOfLinks(std::string path) {
    constexpr int kMostLinks = 64;  // more than the system follows, which then names the loop
    char next[PATH_MAX];
    for (int links = 0; links < kMostLinks && descriptorNamedBy(path) < 0; ++links) {
        const Index length = ::readlink(path.c_str(), next, sizeof next);
        if (length <= 0) break;
        path = (next[0] == '/' ? "" : folderOf(path)) + std::string(next, next + length);
    }
    return path;
}

/// Throws unless a file that starts with `head` may take the place of the one at `path`.
/*inline*/ void requireSameKind(const std::string& path, std::string_view head) {
    struct Kind {
        std::string_view words, ending;
    };
    const auto kindOf = [](std::string_view start) -> Kind {
        if (start.starts_with("\x93NUMPY")) return {"a .npy file", ".npy"};
        if (start.starts_with("\x89PNG")) return {"a PNG picture", ".png"};
        const auto isText = [](char c) {
            return std::uint8_t(c) >= ' ' || (c >= '\t' && c <= '\r');
        };
        return {std::all_of(start.begin(), start.end(), isText) ? "text" : "binary data", ""};
    };
    constexpr Index kTelling = 1 << 19;  // past the longest header of text that a recording has
    struct stat old {};
    if (::stat(path.c_str(), &old) != 0 || old.st_size == 0 || ::access(path.c_str(), R_OK) != 0)
        return;
    const Kind was = kindOf(naming(path, [&] { return InputFile(path).peek(0, kTelling); }));
    const Kind becomes = kindOf(head.substr(0, kTelling));
    const bool standsIn =  // as a Git LFS pointer does
        was.words == "text" && !becomes.ending.empty() && path.ends_with(becomes.ending);
    if (was.words != becomes.words && !standsIn)
        fail(path, ": this is ", was.words, ", and the output is ", becomes.words,
             "; choose another name, or remove the file first");
}

/*inline*/ OutputFile::OutputFile(const std::string& path)
    : path_(path), target_(endOfLinks(path)), descriptor_(-1) {
    if (const int given = descriptorNamedBy(target_); given >= 0) {
        const int access = ::fcntl(given, F_GETFL);
        errno = EBADF;
        require(access >= 0 && (access & O_ACCMODE) != O_RDONLY);
        descriptor_ = ::fcntl(given, F_DUPFD_CLOEXEC, 0);
        require(descriptor_ >= 0);
        return;
    }
    struct stat old {};
    const bool exists = ::stat(path.c_str(), &old) == 0;
    require(exists || errno == ENOENT);
    if (exists) {
        errno = EACCES;  // for root too, whom the system would let write
        require(!S_ISREG(old.st_mode) || (old.st_mode & 0222) != 0);
        descriptor_ = ::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOCTTY);
        require(descriptor_ >= 0);
        if (!S_ISREG(old.st_mode)) return;
        ::close(descriptor_);
    }
    const auto createIn = [&](const std::string& folder, mode_t mode) {
        std::uint32_t random = 0;
        require(::getentropy(&random, sizeof random) == 0);
        temporary_ = folder + ".tensorf-" + std::to_string(random);
        descriptor_ = ::open(temporary_.c_str(), O_RDWR | O_CLOEXEC | O_CREAT | O_EXCL, mode);
    };
    createIn(folderOf(target_), exists ? 0600 : 0666);
    if (descriptor_ < 0 && exists) {  // a file may be writable in a folder that is not
        const char* scratch = std::getenv("TMPDIR");
        createIn(std::string(scratch != nullptr && *scratch != '\0' ? scratch : "/tmp") + "/",
                 0600);
    }
    require(descriptor_ >= 0);
}

/*inline*/ OutputFile::~OutputFile() {
    if (descriptor_ >= 0) ::close(descriptor_);
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

/*inline*/ void OutputFile::write(std::string_view bytes, Index offset) {
    constexpr std::size_t kMostAtOnce = 1 << 30;  // macOS refuses more than 2 GiB
    if (!temporary_.empty() && !bytes.empty() &&
        (offset < 0 ? ::lseek(descriptor_, 0, SEEK_CUR) : offset) == 0)
        requireSameKind(path_, bytes);
    while (!bytes.empty()) {
        const std::size_t wanted = std::min(bytes.size(), kMostAtOnce);
        const Index done = offset < 0 ? ::write(descriptor_, bytes.data(), wanted)
                                      : ::pwrite(descriptor_, bytes.data(), wanted, offset);
        pollfd full{descriptor_, POLLOUT, 0};  // whoever gave us a pipe may have made it not wait
        if (done < 0 && (errno == EINTR || (errno == EAGAIN && ::poll(&full, 1, -1) != 0)))
            continue;
        require(done > 0);
        bytes.remove_prefix(done);
        if (offset >= 0) offset += done;
    }
}

/// Gives a file the bytes of another. It grows first, so that a full disk leaves it as it was.
/*inline*/ bool copyOver(int from, const std::string& path) {
    const int opened = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
    if (opened < 0) return false;
    const Descriptor to = owned(opened);
    const Index had = ::lseek(*to, 0, SEEK_END), size = ::lseek(from, 0, SEEK_END);
    Bytes piece(1 << 20);
    const auto copy = [&](Index at, Index end) {
        while (at < end) {
            const Index wanted = std::min<Index>(std::ssize(piece), end - at);
            const Index got = ::pread(from, piece.data(), std::size_t(wanted), at);
            const Index put = got > 0 ? ::pwrite(*to, piece.data(), std::size_t(got), at) : -1;
            if (put <= 0) return false;
            at += put;
        }
        return ::fsync(*to) == 0;
    };
    if (copy(had, size)) return copy(0, std::min(had, size)) && ::ftruncate(*to, size) == 0;
    const int cause = errno;
    if (::ftruncate(*to, had) == 0) errno = cause;
    return false;
}

/*inline*/ void OutputFile::commit() {
    if (temporary_.empty()) return require(::close(std::exchange(descriptor_, -1)) == 0);
    struct stat old {};
    const bool exists = ::stat(path_.c_str(), &old) == 0;
    const bool passesForIt =
        !exists || (old.st_nlink == 1 && ::fchown(descriptor_, old.st_uid, old.st_gid) == 0);
    if (exists && passesForIt) ::fchmod(descriptor_, old.st_mode & 07777);
    require(::fsync(descriptor_) == 0);
    if (passesForIt && std::rename(temporary_.c_str(), target_.c_str()) == 0)
        temporary_.clear();
    else
        require(exists && copyOver(descriptor_, path_));
}

/*inline*/ void OutputFile::require(bool succeeded) const {
    if (!succeeded) fail(path_, ": cannot write the file: ", lastCause());
}

/*inline*/ void writeFile(const std::string& path, std::initializer_list<std::string_view> parts) {
    OutputFile file(path);
    for (const std::string_view part : parts) file.append(part);
    file.commit();
}

}  // namespace tensorf::inline linked::detail
