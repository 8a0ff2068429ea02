// The functions of io/file.h. All but InputFile work on pipes and devices too.
#include "io/file.h"

#include <fcntl.h>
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

/*inline*/ OutputFile::OutputFile(const std::string& path) : path_(path) {
    struct stat old {};
    const bool exists = ::stat(path.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        descriptor_ = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
        require(descriptor_ >= 0);
        return;
    }
    char followed[PATH_MAX];
    std::uint32_t random = 0;
    require((!exists || ::realpath(path.c_str(), followed) != nullptr) &&
            ::getentropy(&random, sizeof random) == 0);
    target_ = exists ? followed : path;
    temporary_ = target_.substr(0, target_.rfind('/') + 1) + ".tensorf-" + std::to_string(random);
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
    require(descriptor_ >= 0);
    if (exists) ::fchmod(descriptor_, old.st_mode & 07777);
}

/*inline*/ OutputFile::~OutputFile() {
    if (descriptor_ >= 0) ::close(descriptor_);
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

/*inline*/ void OutputFile::write(std::string_view bytes, Index offset) {
    constexpr std::size_t kMostAtOnce = 1 << 30;  // macOS refuses more than 2 GiB
    while (!bytes.empty()) {
        const std::size_t wanted = std::min(bytes.size(), kMostAtOnce);
        const Index done = offset < 0 ? ::write(descriptor_, bytes.data(), wanted)
                                      : ::pwrite(descriptor_, bytes.data(), wanted, offset);
        if (done < 0 && errno == EINTR) continue;
        require(done > 0);
        bytes.remove_prefix(done);
        if (offset >= 0) offset += done;
    }
}

/*inline*/ void OutputFile::commit() {
    require(temporary_.empty() || ::fsync(descriptor_) == 0);
    require(::close(std::exchange(descriptor_, -1)) == 0);
    require(temporary_.empty() || std::rename(temporary_.c_str(), target_.c_str()) == 0);
    temporary_.clear();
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
