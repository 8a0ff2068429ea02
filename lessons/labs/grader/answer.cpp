// The functions of lessons/labs/grader/answer.h.
#include "lessons/labs/grader/answer.h"

#include <unistd.h>

#include <filesystem>

#include "io/file.h"
#include "lessons/labs/grader/process.h"

namespace tensorf::inline linked::detail::labs {

namespace {

namespace fs = std::filesystem;

constexpr Limits kCompiler{.seconds = 60, .gibibytes = 4};

/// The NAME of a line `// lab: NAME`, or nothing.
std::string markerIn(const std::string& line) {
    std::istringstream words(line);
    std::string slashes, lab, name;
    words >> slashes >> lab >> name;
    return slashes == "//" && lab == "lab:" ? name : "";
}

std::vector<std::string> linesIn(const fs::path& path) {
    if (!fs::is_regular_file(path)) fail(path.string(), ": there is no such file");
    const Bytes bytes = readFile(path, 1 << 20);
    std::string text(bytes.begin(), bytes.end());
    if (text.find('\0') != std::string::npos)
        fail(path.string(), ": this is UTF-16, or not text at all; save it as UTF-8");
    if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
    std::vector<std::string> lines;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line); lines.push_back(line))
        if (line.ends_with('\r')) line.pop_back();
    return lines;
}

}  // namespace

std::string answerIn(const std::string& folder, const Exercise& exercise) {
    std::vector<std::string> lines = linesIn(fs::path(folder) / exercise.file);
    std::string open;  // the exercise whose part began at `start`
    for (std::size_t i = 0, start = 0; i < lines.size(); ++i) {
        const std::string marker = markerIn(lines[i]);
        if (marker.empty()) continue;
        for (const Exercise& other : exercises())
            if (marker == "end" && open == other.name && &other != &exercise)
                while (++start < i) lines[start].clear();  // the rest keep their numbers
        open = marker, start = i;
    }
    std::string answer;
    for (const std::string& line : lines) answer += line + '\n';
    return answer;
}

std::string compiled(const std::string& answer, const Exercise& exercise, Build build) {
    const char* const kinds[]{"probe", "counted", "emulated", "timed"};
    const char* kind = kinds[int(build)];
    std::string library = std::string("build/answers/") + exercise.name + "-" + kind + "-" +
                          std::to_string(std::hash<std::string>()(answer)) + ".so";
    if (fs::exists(library)) return library;

    // There the file has its own name, for the compiler's and the emulator's messages.
    const fs::path work = "build/work-" + std::to_string(getpid());
    fs::remove_all(work);  // an interrupted run may have had the same number
    fs::create_directories((work / exercise.file).parent_path());
    fs::create_directories("build/answers");
    writeFile(work / exercise.file, {answer});
    const Ending ending = runLimited(kCompiler, [&] {
        if (chdir(work.c_str()) == 0)
            execlp("sh", "sh", "../../lessons/labs/compile", kind, exercise.file, nullptr);
        std::perror("lessons/labs/compile");
    });
    std::error_code failed;
    if (ending.status == 0 && ending.signal == 0) fs::rename(work / "answer.so", library, failed);
    fs::remove_all(work);
    if (!fs::exists(library))
        fail(ending.output, ending.timedOut ? "\nthe compiler ran out of time" : "");
    return library;
}

}  // namespace tensorf::inline linked::detail::labs
