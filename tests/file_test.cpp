#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "io/npy.h"
#include "tests/support.h"

using detail::writeFile;
namespace fs = std::filesystem;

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
    const TempFolder folder;
    const std::string path = folder.write("out", "earlier");
    fs::permissions(path, fs::perms::owner_all);
    fs::create_symlink(path, folder.path("link"));
    writeFile(folder.path("link"), {"la", "ter"});
    CHECK(textOf(path) == "later");
    CHECK(fs::status(path).permissions() == fs::perms::owner_all);
}

TEST_CASE("links to nothing get their target, and a loop of links is an error") {
    const TempFolder folder;
    fs::create_directory(folder.path("in"));
    fs::create_symlink("in/second", folder.path("first"));
    fs::create_symlink("target", folder.path("in/second"));
    writeFile(folder.path("first"), {"new"});
    CHECK(textOf(folder.path("in/target")) == "new");
    CHECK(fs::is_symlink(folder.path("first")));
    fs::create_symlink("loop", folder.path("loop"));
    CHECK_FAILS(writeFile(folder.path("loop"), {"a"}), "symbolic links");
    CHECK(fs::is_symlink(folder.path("loop")));
}

TEST_CASE("every hard link to a file sees the new bytes, whether they are more or fewer") {
    const TempFolder folder;
    const std::string path = folder.write("out", "earlier");
    fs::create_hard_link(path, folder.path("twin"));
    for (const std::string& content : {std::string(3 << 20, 'a') + "z", std::string("b")}) {
        writeFile(path, {content});
        CHECK((textOf(folder.path("twin")) == content));
    }
    CHECK(shell("ls -A " + folder.path("")).out == "out\ntwin\n");
}

TEST_CASE("a file keeps its owner, and may stand in a folder that cannot be written") {
    const TempFolder folder;
    const std::string path = folder.write("out", "earlier");
    const uid_t owner = getuid() == 0 ? 12345 : getuid();
    REQUIRE(chown(path.c_str(), owner, gid_t(-1)) == 0);
    fs::permissions(folder.path(""), fs::perms::owner_write, fs::perm_options::remove);
    const std::string error = errorOf([&] { writeFile(path, {"later"}); });
    fs::permissions(folder.path(""), fs::perms::owner_write, fs::perm_options::add);
    CHECK_MESSAGE(textOf(path) == "later", error);
    struct stat status {};
    REQUIRE(stat(path.c_str(), &status) == 0);
    CHECK(status.st_uid == owner);
}

TEST_CASE("a write-protected file is kept") {
    const TempFolder folder;
    const std::string path = folder.write("out.npy", "kept");
    fs::permissions(path, fs::perms::owner_read);
    CHECK_FAILS(saveNpy(path, Tensorf<1>(2)), "out.npy: cannot write the file: Permission denied");
    CHECK(textOf(path) == "kept");
}

TEST_CASE("a file is replaced only by one of its kind") {
    const TempFolder folder;
    const std::string recording = std::string(9000, 'A') + '\1';
    CHECK_FAILS(saveNpy(folder.write("a.npy", recording), Tensorf<1>(2)),
                "a.npy: this is binary data, and the output is a .npy file");
    CHECK(textOf(folder.path("a.npy")) == recording);
    CHECK_FAILS(writeFile(folder.path("a.npy"), {"1,2\n"}), "and the output is text");
    CHECK_FAILS(saveNpy(folder.write("notes", "words\n"), Tensorf<1>(2)), "this is text");
    CHECK_FAILS(saveNpy(folder.write("plot", "\x89PNG"), Tensorf<1>(2)), "this is a PNG picture");
    for (const std::string& path : {folder.write("empty", ""), folder.write("b.npy", "pointer")})
        for (const Index size : {2, 3}) {
            saveNpy(path, Tensorf<1>(size));
            CHECK(loadNpy<float, 1>(path).size() == size);
        }
}

TEST_CASE("a descriptor is written from where it stands, and stays open") {
    const TempFolder folder;
    const std::string path = folder.write("log", "kept\n");
    const auto log = detail::owned(open(path.c_str(), O_WRONLY | O_APPEND));
    const std::string name = "/dev/fd/" + std::to_string(*log);
    fs::create_symlink(name, folder.path("link"));
    writeFile(name, {"one\n"});
    writeFile(folder.path("link"), {"two\n"});
    CHECK(write(*log, "end", 3) == 3);
    CHECK(textOf(path) == "kept\none\ntwo\nend");

    const auto input = detail::owned(open(path.c_str(), O_RDONLY));
    CHECK_FAILS(writeFile("/dev/fd/" + std::to_string(*input), {"a"}), "Bad file descriptor");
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
