// The functions of io/file.h. They work on pipes and devices too.
#include "io/file.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

namespace tensorf::inline linked::detail {

Bytes readFile(const std::string& path) {
    constexpr std::size_t kMostBytes = std::size_t{1} << 32;  // so that an endless pipe ends
    constexpr std::size_t kChunk = 1 << 16;
    const auto cause = [] { return std::generic_category().message(errno); };
    const auto close = [](std::FILE* opened) { std::fclose(opened); };

    std::error_code error;
    if (std::filesystem::is_directory(path, error)) fail(path, ": this is a folder, not a file");
    const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"), close);
    if (!file) fail(path, ": cannot open the file: ", cause());
    const std::uintmax_t size = std::filesystem::file_size(path, error);

    Bytes bytes;
    for (std::size_t wanted = error ? kChunk : size + 1; !std::feof(file.get()); wanted = kChunk) {
        const std::size_t start = bytes.size();
        if (start + wanted > kMostBytes) fail(path, ": the file is larger than the limit of 4 GiB");
        bytes.resize(start + wanted);
        bytes.resize(start + std::fread(bytes.data() + start, 1, wanted, file.get()));
        if (std::ferror(file.get())) fail(path, ": cannot read the file: ", cause());
    }
    if (bytes.empty()) fail(path, ": the file is empty");
    return bytes;
}

void writeFile(const std::string& path, std::initializer_list<std::string_view> parts) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    const fs::file_status old = fs::status(path, ignored);
    const bool direct = fs::exists(old) && !fs::is_regular_file(old);  // a pipe cannot be replaced
    const fs::path target =
        fs::is_regular_file(old) ? fs::canonical(path, ignored) : fs::path(path);
    fs::path written = target;
    if (!direct) written.replace_filename(".tensorf-" + std::to_string(std::random_device()()));

    std::FILE* file = std::fopen(written.c_str(), direct ? "wb" : "wbx");
    int cause = file == nullptr ? errno : 0;
    const auto attempt = [&](bool succeeded) { cause = cause == 0 && !succeeded ? errno : cause; };
    if (file != nullptr) {
        for (const std::string_view part : parts)
            attempt(part.empty() || std::fwrite(part.data(), 1, part.size(), file) == part.size());
        attempt(std::fflush(file) == 0 && (direct || fsync(fileno(file)) == 0));
        attempt(std::fclose(file) == 0);
        if (!direct && fs::exists(old)) fs::permissions(written, old.permissions(), ignored);
        if (!direct && cause == 0) attempt(std::rename(written.c_str(), target.c_str()) == 0);
        if (!direct && cause != 0) fs::remove(written, ignored);
    }
    if (cause != 0) fail(path, ": cannot write the file: ", std::generic_category().message(cause));
}

}  // namespace tensorf::inline linked::detail
