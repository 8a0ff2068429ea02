#include "io/idx.h"

#include "tests/files.h"

using detail::loadIdxImages;

TEST_CASE("an IDX file reads the same plain and gzipped, whatever its name") {
    const TempFolder folder;
    const std::string plain = folder.write("a.gz", idxFile({2, 1, 3}, "\x01\x02\x03\x04\x05\xff"));
    const std::string zipped = folder.write("b.idx", shell("gzip -c <" + plain).out);
    const std::string joined = folder.write(
        "c.gz", shell("head -c 9 " + plain + " | gzip; tail -c +10 " + plain + " | gzip").out);
    for (const std::string& path : {plain, zipped, joined}) {
        const auto images = loadIdxImages(path);
        CHECK(images.shape() == std::array<Index, 2>{2, 3});
        CHECK(images(0, 1) == 2);
        CHECK(images(1, 2) == 255);
    }
}

TEST_CASE("a wrong IDX file is refused with its name and the cause") {
    const TempFolder folder;
    const auto images = [&](const std::string& content) {
        return loadIdxImages(folder.write("x", content));
    };
    CHECK_FAILS(loadIdxImages(folder.path("none")), "none: cannot open the file: No such file");
    CHECK_FAILS(loadIdxImages(folder.path("")), "is a folder");
    CHECK_FAILS(images(""), "x: the file is empty");
    CHECK_FAILS(images("label,pixel0\n"), "x: this is not an IDX file");
    CHECK_FAILS(images(idxFile({1, 1}, "abcd", 13)), "not unsigned bytes");
    CHECK_FAILS(images(idxFile({1, 1}, "").substr(0, 9)), "the header is cut short");
    CHECK_FAILS(images(idxFile({3, 2}, "abcde")), "it promises 3 images, but holds 2");
    CHECK_FAILS(images(idxFile({2, 2}, "abcde")), "holds more than the 2 images");
    CHECK_FAILS(images(idxFile({1 << 16, 1 << 12}, "a")), "cut short");
    CHECK_FAILS(images(idxFile({~0U, ~0U, ~0U}, "a")), "exceeds the limit");
    CHECK_FAILS(images(idxFile(std::vector(65, 1U), "a")), "65 axes exceed the limit");
    CHECK_FAILS(images(idxFile({1}, "a")), "holds labels, not images");
}

TEST_CASE("a gzipped IDX file that is cut anywhere, or damaged, is refused") {
    const TempFolder folder;
    std::string zipped = shell("gzip -c <" + folder.write("a", idxFile({2, 3}, "abcdef"))).out;
    for (std::size_t size = 0; size < zipped.size(); ++size)
        CHECK_FAILS(loadIdxImages(folder.write("cut.gz", zipped.substr(0, size))), "cut.gz: ");
    zipped[zipped.size() - 6] ^= 1;  // in the checksum
    CHECK_FAILS(loadIdxImages(folder.write("bad.gz", zipped)), "bad.gz: the gzip data is damaged");
}
