// Reading a file whole. Pipes work too, so the size is only a hint.
#include "io/file.h"

#include <cerrno>
#include <cstdio>
#include <filesystem>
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

}  // namespace tensorf::inline linked::detail
