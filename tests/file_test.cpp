#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "tests/support.h"

using detail::writeFile;

TEST_CASE("a write that fails half way leaves the earlier file whole, and nothing else") {
    const TempFolder folder;
    const std::string path = folder.write("out", "earlier");
    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit small{100, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    const std::string error = errorOf([&] { writeFile(path, {"a", std::string(1000, 'b')}); });
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);
    CHECK_CONTAINS(error, "out: cannot write the file: File too large");
    CHECK(textOf(path) == "earlier");
    CHECK(shell("ls -A " + folder.path("")).out == "out\n");
}

TEST_CASE("a write goes through a link and keeps the file's permissions") {
    namespace fs = std::filesystem;
    const TempFolder folder;
    const std::string path = folder.write("out", "earlier");
    fs::permissions(path, fs::perms::owner_all);
    fs::create_symlink(path, folder.path("link"));
    writeFile(folder.path("link"), {"la", "ter"});
    CHECK(textOf(path) == "later");
    CHECK(fs::status(path).permissions() == fs::perms::owner_all);
}

TEST_CASE("a file or an endless device past the reader's limit is refused") {
    const TempFolder folder;
    const std::string path = folder.write("in", std::string(1 << 20, 'a'));
    CHECK(detail::readFile(path, 1 << 20).size() == 1 << 20);
    std::filesystem::resize_file(path, (1 << 20) + 1);
    CHECK_FAILS(detail::readFile(path, 1 << 20), "in: the file is larger than the limit of 1 MiB");
    CHECK_FAILS(detail::readFile("/dev/zero", 1 << 20), "the limit of 1 MiB");
}

TEST_CASE("a place that cannot be written is named, with the cause") {
    const TempFolder folder;
    CHECK_FAILS(writeFile(folder.path("none/out"), {"a"}),
                "none/out: cannot write the file: No such");
    CHECK_FAILS(writeFile(folder.path(""), {"a"}), "Is a directory");
    CHECK_FAILS(writeFile("/dev/full", {"a"}), "No space left");
}
