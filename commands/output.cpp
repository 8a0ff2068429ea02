// The functions of commands/output.h.
#include "commands/output.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <filesystem>

#include "io/recording_formats.h"

namespace tensorf::inline linked::detail {

// ---- The terminal ----

std::string format(const char* pattern, ...) {
    std::va_list arguments, again;
    va_start(arguments, pattern);
    va_copy(again, arguments);
    std::string result(std::vsnprintf(nullptr, 0, pattern, arguments), '\0');
    std::vsnprintf(result.data(), result.size() + 1, pattern, again);
    va_end(again);
    va_end(arguments);
    return result;
}

std::string printable(std::string words) {
    std::replace_if(
        words.begin(), words.end(), [](unsigned char c) { return c < 32 || c == 127; }, '?');
    return words;
}

void complain(const std::string& message) {
    std::cerr << "tensorf: " << printable(message) << '\n';
}

std::string counted(Index count, const std::string& noun) {
    return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string withCommas(Index count) {
    std::string digits = std::to_string(count);
    for (Index at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, 1, ',');
    return digits;
}

std::string bar(double share, int width) {
    const int filled = share > 0 ? int(std::lround(std::min(share, 1.0) * width)) : 0;
    return std::string(filled, '#') + std::string(width - filled, ' ');
}

void Progress::show(double done) {
    constexpr std::chrono::milliseconds kPatience{500};
    if (done == 0) return;
    if (std::chrono::steady_clock::now() - start_ < kPatience || isatty(STDERR_FILENO) == 0) return;
    const double share = done / total_;
    std::cerr << format("\r[%s] %3.0f %%", bar(share, 40).c_str(), 100 * share) << std::flush;
    shown_ = true;
}

Progress::~Progress() {
    if (shown_) std::cerr << "\r\033[K" << std::flush;  // erases the line
}

// ---- Files ----

namespace {

namespace fs = std::filesystem;

std::atomic<const char*> toRemove = nullptr;

extern "C" void removeAndEnd(int signal) {
    if (const char* name = toRemove) unlink(name);
    std::signal(signal, SIG_DFL);
    std::raise(signal);
}

/// Through links too, and whether or not the file exists yet. A device, such as /dev/null or a
/// terminal, keeps nothing that another writer could spoil.
bool sameFile(const std::string& first, const std::string& second) {
    struct stat a {
    }, b{};
    if (stat(first.c_str(), &a) == 0 && stat(second.c_str(), &b) == 0)
        return a.st_dev == b.st_dev && a.st_ino == b.st_ino && !S_ISCHR(a.st_mode);
    const auto resolved = [](fs::path path) {
        constexpr int kMostLinks = 64;
        std::error_code error;
        for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links)
            path = path.parent_path() / fs::read_symlink(path, error);
        return fs::weakly_canonical(fs::absolute(path, error), error);
    };
    return !first.empty() && !resolved(first).empty() && resolved(first) == resolved(second);
}

/// Opens the output, starts it as the real one will start, and leaves no trace.
void tryOutput(const std::string& path, std::string_view start,
               const std::vector<std::string>& inputs) {
    std::error_code error;
    // Opening a pipe and closing it again would tell its reader that all has come.
    if (path.empty() || fs::is_other(path, error)) return;
    for (const std::string& input : inputs)
        if (sameFile(input, path))
            fail(path, ": this is an input, which the output would replace; choose another name");
    LongOutput trial(path);
    if (!trial.temporaryName().empty()) trial.append(start);
}

/// A name may have any ending but one that promises another format.
void checkEnding(const std::string& path, const std::string& right) {
    std::string ending = fs::path(path).extension();
    for (char& c : ending) c = char(std::tolower(std::uint8_t(c)));
    for (const char* known :
         {".npy", ".npz", ".csv", ".txt", ".json", ".fits", ".png", ".jpg", ".pdf", ".svg"})
        if (path == "-" || (ending == known && ending != right))
            fail(path, ": this output is a ", right, " file; give it such a name");
}

}  // namespace

std::string fileName(const std::string& path) { return fs::path(path).filename(); }

void checkOutput(const std::string& path, const std::vector<std::string>& inputs) {
    tryOutput(path, "", inputs);
}

void checkOutputs(const std::string& values, const std::string& picture,
                  const std::vector<std::string>& inputs) {
    checkEnding(values, ".npy");
    checkEnding(picture, ".png");
    tryOutput(values, "\x93NUMPY", inputs);
    tryOutput(picture, "\x89PNG", inputs);
    if (!picture.empty() && sameFile(values, picture))
        fail(picture, ": two outputs have this name");
    // Standard output then belongs to that file alone, and the command's words go beside it.
    if (sameFile(values, "/dev/stdout") || sameFile(picture, "/dev/stdout"))
        std::cout.rdbuf(std::cerr.rdbuf());
}

std::optional<NpyHeader> npyAt(const std::string& output) try {
    std::error_code error;
    if (!fs::is_regular_file(output, error)) return std::nullopt;
    return peekNpyHeader(InputFile(output));
} catch (const Error&) {
    return std::nullopt;
}

LongOutput::LongOutput(const std::string& path) : OutputFile(path), leftover_(temporaryName()) {
    toRemove = leftover_.c_str();
    for (const int signal : {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGXCPU})
        if (std::signal(signal, removeAndEnd) == SIG_IGN) std::signal(signal, SIG_IGN);  // nohup
}

LongOutput::~LongOutput() { toRemove = nullptr; }

}  // namespace tensorf::inline linked::detail
