// The functions of io/file.h. They work on pipes and devices too.
#include "io/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>
#include <utility>

namespace tensorf::inline linked::detail {

std::string lastCause() { return std::generic_category().message(errno); }

Bytes readFile(const std::string& path, Index mostBytes) {
    constexpr std::size_t kChunk = 1 << 16;
    const auto close = [](std::FILE* opened) { std::fclose(opened); };

    std::error_code error;
    if (std::filesystem::is_directory(path, error)) fail(path, ": this is a folder, not a file");
    const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
    if (!file) fail(path, ": cannot open the file: ", lastCause());
    const std::uintmax_t size = std::filesystem::file_size(path, error);
    const auto requireRoom = [&](std::uintmax_t bytes) {
        if (bytes <= std::uintmax_t(mostBytes)) return;
        const bool large = mostBytes % (1 << 30) == 0;
        fail(path, ": the file is larger than the limit of ", mostBytes >> (large ? 30 : 20),
             large ? " GiB" : " MiB");
    };
    if (!error) requireRoom(size);

    Bytes bytes;
    for (std::size_t wanted = error ? kChunk : size + 1; !std::feof(file.get()); wanted = kChunk) {
        const std::size_t start = bytes.size();
        bytes.resize(start + wanted);
        bytes.resize(start + std::fread(bytes.data() + start, 1, wanted, file.get()));
        if (std::ferror(file.get())) fail(path, ": cannot read the file: ", lastCause());
        requireRoom(bytes.size());
    }
    if (bytes.empty()) fail(path, ": the file is empty");
    return bytes;
}

OutputFile::OutputFile(const std::string& path) : path_(path) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    const fs::file_status old = fs::status(path, ignored);
    if (fs::exists(old) && !fs::is_regular_file(old)) {
        descriptor_ = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
    } else {
        fs::path name = fs::exists(old) ? fs::canonical(path, ignored) : fs::path(path);
        target_ = name;
        temporary_ = name.replace_filename(".tensorf-" + std::to_string(std::random_device()()));
        descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666);
    }
    require(descriptor_ >= 0);
    if (fs::is_regular_file(old)) fs::permissions(temporary_, old.permissions(), ignored);
}

OutputFile::~OutputFile() {
    if (descriptor_ >= 0) ::close(descriptor_);
    if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes, Index offset) {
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

void OutputFile::commit() {
    require(temporary_.empty() || ::fsync(descriptor_) == 0);
    require(::close(std::exchange(descriptor_, -1)) == 0);
    require(temporary_.empty() || std::rename(temporary_.c_str(), target_.c_str()) == 0);
    temporary_.clear();
}

void OutputFile::require(bool succeeded) const {
    if (!succeeded) fail(path_, ": cannot write the file: ", lastCause());
}

void writeFile(const std::string& path, std::initializer_list<std::string_view> parts) {
    OutputFile file(path);
    for (const std::string_view part : parts) file.append(part);
    file.commit();
}

}  // namespace tensorf::inline linked::detail
