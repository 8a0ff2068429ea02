// libFuzzer's two entry points. One program holds every target, and TENSORF_FUZZ names the one to
// run; without it, the program lists them.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "fuzz/targets.h"
#include "io/file.h"
#include "io/quotes.h"

namespace {

using namespace fuzz;

Target chosen;

/// Most readers take a path, so the bytes go into a file that lives in memory.
Input inputOf(std::string_view bytes) {
    static const int file = memfd_create("input", 0);
    const auto size = std::ssize(bytes);
    require(ftruncate(file, size) == 0 && pwrite(file, bytes.data(), size, 0) == size,
            "the input can be saved");
    return {bytes, "/proc/self/fd/" + std::to_string(file)};
}

/// A message may quote the file, but not at any length, nor so that it steers a terminal.
void checkMessage(std::string_view message) {
    constexpr std::size_t kLongest = 2000;
    const auto isControl = [](unsigned char c) { return c < ' ' && c != '\n' && c != '\t'; };
    if (message.size() > kLongest || std::any_of(message.begin(), message.end(), isControl))
        require(false, "this message is short and plain: " + tensorf::detail::inQuotes(message));
}

/// Returns the messages of the readings that refused the bytes.
std::vector<std::string> feed(std::string_view bytes) {
    const Input input = inputOf(bytes);
    std::vector<std::string> refusals;
    for (const Reading& read : chosen.readings) {
        try {
            read(input);
        } catch (const tensorf::Error& error) {
            checkMessage(refusals.emplace_back(error.what()));
        }
    }
    return refusals;
}

/// A seed that was refused would lead the fuzzer nowhere, so each is read first.
void plantSeeds(const std::string& folder) {
    int number = 0;
    for (const std::string& seed : chosen.seeds()) {
        const std::string path = folder + "/seed-" + std::to_string(number++);
        tensorf::detail::writeFile(path, {seed});
        const std::vector<std::string> refusals = feed(seed);
        if (refusals.size() == chosen.readings.size())
            tensorf::detail::fail(path, ": ", refusals[0]);
    }
}

}  // namespace

void fuzz::require(bool holds, std::string_view what) {
    if (holds) return;
    std::cerr << "ERROR: it is not true that " << what << '\n';
    std::abort();
}

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    const char* name = std::getenv("TENSORF_FUZZ");
    for (const Target& target : targets())
        if (name != nullptr && target.name == name) chosen = target;
    if (chosen.name.empty()) {
        for (const Target& target : targets()) std::cout << target.name << '\n';
        std::exit(name == nullptr ? 0 : 2);
    }
    if (const char* folder = std::getenv("TENSORF_FUZZ_SEEDS")) plantSeeds(folder);
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
    feed({bytes, size});
    return 0;
}
