// `classify` on a 12-megapixel JPEG, as a whole process, against stb's decoding alone.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <random>

// The peer is stb as it comes, not io/picture.cpp with its own allocator.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_JPEG
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

#include "commands/bench/bench.h"

namespace tensorf::inline linked::detail {

namespace {

/// A pen's ring on unevenly lit paper, with a camera's noise.
void writePhoto(const std::string& path) {
    constexpr int kWidth = 4000, kHeight = 3000, kQuality = 90;
    std::minstd_rand random(1);
    Bytes pixels;
    for (int y = 0; y < kHeight; ++y)
        for (int x = 0; x < kWidth; ++x) {
            const double radius = std::hypot((x - 2100) / 450.0, (y - 1400) / 700.0);
            const int light = std::abs(radius - 1) < 0.04 ? 50 : 215 - x / 80 - y / 100;
            for (const int tint : {8, 4, 0})
                pixels.push_back(std::uint8_t(light + tint + random() % 9));
        }
    if (stbi_write_jpg(path.c_str(), kWidth, kHeight, 3, pixels.data(), kQuality) == 0)
        fail(path, ": cannot write the file");
}

void classifyInNewProcess(std::string program, std::string path) {
    std::string command = "classify";
    const std::array<char*, 4> arguments{program.data(), command.data(), path.data(), nullptr};
    posix_spawn_file_actions_t quiet;
    posix_spawn_file_actions_init(&quiet);
    posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child = 0;
    int status = posix_spawnp(&child, program.c_str(), &quiet, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&quiet);
    if (status != 0 || waitpid(child, &status, 0) != child || status != 0)
        fail("bench: `", program, " classify ", path, "` failed");
}

}  // namespace

void benchPhoto(Bench& bench, const std::string& program) {
    std::string folder = std::filesystem::temp_directory_path() / "tensorf-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) fail(folder, ": cannot make the folder");
    const auto remove = [](const std::string* path) {
        std::error_code ignored;
        std::filesystem::remove_all(*path, ignored);
    };
    const std::unique_ptr<std::string, decltype(remove)> cleanUp(&folder, remove);
    const std::string path = folder + "/photo.jpg";
    writePhoto(path);

    const Bytes file = readFile(path);
    const auto decode = [&] {
        int width = 0, height = 0, channels = 0;
        stbi_uc* pixels =
            stbi_load_from_memory(file.data(), int(file.size()), &width, &height, &channels, 0);
        if (pixels == nullptr) fail(path, ": ", stbi_failure_reason());
        stbi_image_free(pixels);
    };
    bench.report({"classify a 12-megapixel JPEG, whole process",
                  race({onWallClock("tensorf", [&] { classifyInNewProcess(program, path); }),
                        onWallClock("stb, decoding only", decode)},
                       bench.seconds)});
}

}  // namespace tensorf::inline linked::detail
