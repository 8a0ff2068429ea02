// grader KIT FOLDER SEED ONLY JSON [--speed]
//
// Marks the answers in FOLDER, prints a report and writes JSON. SEED, ONLY and JSON may be empty.
// Both the student's `make grade` and the lecturer's end here. Read exercises.cpp next.
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <charconv>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <functional>

#include "io/file.h"
#include "io/quotes.h"
#include "lessons/labs/grader/exercise.h"

namespace tensorf::inline linked::detail::labs {

namespace {

namespace fs = std::filesystem;

// ---- Work that may crash, flood, eat memory or never end ----
//
// This is no sandbox: it guards against accidents.

struct Limits {
    int seconds;    // of the processor's time, which a busy machine does not stretch
    int gibibytes;  // of addresses
};

struct Ending {
    int status = 0, signal = 0;  // as the process exited, or what killed it
    bool timedOut = false;
    std::string output{};  // the start of what it printed
};

constexpr std::size_t kMostOutput = 3000;
constexpr int kPatience = 20;  // a process that only waits gets this many times its seconds

void limit(int resource, rlim_t soft, rlim_t hard) {
    const rlimit both{soft, hard};
    setrlimit(resource, &both);
}

[[noreturn]] void beChild(Limits limits, int output, const std::function<void()>& work) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // a Ctrl-C reaches only the grader
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(output, STDOUT_FILENO), dup2(output, STDERR_FILENO);
    std::setvbuf(stdout, nullptr, _IONBF, 0);  // or a crash would lose what came before it
    const rlim_t bytes = rlim_t(limits.gibibytes) << 30;
    limit(RLIMIT_CPU, limits.seconds, limits.seconds + 1);
    limit(RLIMIT_AS, bytes, bytes);
    limit(RLIMIT_FSIZE, 1 << 28, 1 << 28);
    limit(RLIMIT_CORE, 0, 0);
    [&]() noexcept { work(); }();  // an exception must not unwind into the grader's own code
    _exit(0);
}

/// Waits briefly for more output, and says whether there was any.
bool readSome(int from, std::string& output) {
    constexpr int kMilliseconds = 5;
    pollfd waiting{from, POLLIN, 0};
    if (poll(&waiting, 1, kMilliseconds) <= 0) return false;
    char part[1 << 16];
    const Index bytes = read(from, part, sizeof part);
    if (bytes > 0) output.append(part, std::min<std::size_t>(bytes, kMostOutput - output.size()));
    return bytes > 0;
}

bool hasEnded(pid_t child) {
    siginfo_t news{};
    return waitid(P_PID, child, &news, WEXITED | WNOHANG | WNOWAIT) != 0 || news.si_pid != 0;
}

/// Runs `work` in a process of its own, and ends whatever that has started.
Ending runLimited(Limits limits, const std::function<void()>& work) {
    std::cout.flush();
    int ends[2];
    const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) fail("cannot start a process: ", std::strerror(errno));
    if (child == 0) beChild(limits, ends[1], work);
    setpgid(child, child);

    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::seconds(kPatience * limits.seconds);
    Ending ending;
    while (!hasEnded(child) && !(ending.timedOut = Clock::now() > deadline))
        readSome(ends[0], ending.output);
    kill(-child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    while (ending.output.size() < kMostOutput && readSome(ends[0], ending.output)) {
    }
    close(ends[0]), close(ends[1]);

    if (ending.output.size() == kMostOutput) ending.output += "\n(and more)";
    if (WIFEXITED(status)) ending.status = WEXITSTATUS(status);
    if (WIFSIGNALED(status)) ending.signal = WTERMSIG(status);
    ending.timedOut |= ending.signal == SIGXCPU;
    return ending;
}

// ---- From a student's file to a library ----
//
// The working directory is the kit: the sources with their marked parts removed, and so with no
// solution that an answer could call.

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

/// The exercise's file in `folder`, with other exercises' parts left blank, so that a mistake in
/// one of them costs nothing here. Throws if it cannot be read as text.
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

/// Returns the library's path; the same answer is compiled only once. Throws the compiler's words.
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

/// Some of the files that release 0.1.0 handed out need its kit. With this one, a right answer in
/// them would get no marks.
void refuseIfOld(const std::string& folder, const Exercise& exercise) {
    std::string answer;
    try {
        answer = answerIn(folder, exercise);
    } catch (const Error&) {
        answer.clear();  // unless it only lies elsewhere, it is marked as missing
    }
    bool old = answer.empty() && fs::path(exercise.file).filename() == "half.h" &&
               fs::exists(folder + "/half.h");
    for (const char* sign : {"void fillElements(", "#include \"options.h\"",
                             "gpu::Grid grid = blockPerTile(", "PairTile::grid("})
        old = old || answer.find(sign) != std::string::npos;
    if (old)
        fail(folder, ": the file of ", exercise.name,
             " is from the labs of tensorf 0.1.0, so nothing was marked. Mark it with that "
             "release, or write a new copy with `make lab LAB=new` and paste the answers into it");
}

// ---- Marking ----

constexpr int kFullMarks = 10, kForRightness = 4;  // the rest are for efficiency, where it counts

/// A probe needs hundredths of a second, and the others one or two.
Limits limitsOf(Build build) { return {build == Build::Probe ? 2 : 30, 2}; }

struct Grade {
    const Exercise* exercise;
    std::string status, message;
    int marks = 0;
};

struct Attempt {
    Outcome outcome;
    Ending ending;
};

Attempt attempt(Build build, const std::function<void(Outcome&)>& work) {
    void* shared =
        mmap(nullptr, sizeof(Outcome), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) fail("cannot share memory: ", std::strerror(errno));
    Attempt result{{}, runLimited(limitsOf(build), [&] { work(*static_cast<Outcome*>(shared)); })};
    result.outcome = *static_cast<Outcome*>(shared);
    munmap(shared, sizeof(Outcome));
    std::end(result.outcome.lastCase)[-1] = std::end(result.outcome.message)[-1] = 0;
    return result;
}

Grade gradeOf(const Exercise& exercise, const Attempt& tried) {
    const auto& [outcome, ending] = tried;
    const std::string where =
        outcome.lastCase[0] == 0 ? "" : std::string(" at ") + outcome.lastCase;
    if (ending.timedOut)
        return {&exercise, "timeout",
                "it did not end" + where + "\nThe limit is " +
                    std::to_string(limitsOf(exercise.build).seconds) +
                    " s of the processor's time. Is there an endless loop?"};
    if (ending.signal != 0)
        return {&exercise, "crash", "it crashed" + where + ": " + strsignal(ending.signal)};
    if (!outcome.finished)
        return {&exercise, "crash",
                "it called exit(" + std::to_string(ending.status) + ")" + where};
    if (!outcome.right) return {&exercise, "wrong", outcome.message};
    if (!outcome.efficient) return {&exercise, "inefficient", outcome.message, kForRightness};
    return {&exercise, "passed", outcome.message, kFullMarks};
}

Grade mark(const Exercise& exercise, const std::string& folder, unsigned seed) {
    std::string answer, library;
    try {
        answer = answerIn(folder, exercise);
        library = compiled(answer, exercise, exercise.build);
    } catch (const Error& error) {
        return {&exercise, answer.empty() ? "missing" : "compile error", error.what()};
    }
    const Attempt tried =
        attempt(exercise.build, [&](Outcome& outcome) { check(exercise, library, seed, outcome); });
    Grade grade = gradeOf(exercise, tried);
    if (!tried.ending.output.empty()) grade.message += "\nIt printed:\n" + tried.ending.output;
    if (grade.marks == 0 && answer == answerIn(".", exercise)) {
        grade.status = "not started";
        if (answer.find("// lab:") != std::string::npos) grade.message.clear();  // a mere stub
    }
    return grade;
}

/// Unlike the marks, the speed is that of the student's own earlier steps too.
std::string speedOf(const Exercise& last, const std::string& folder) {
    const char* const why =
        "not measured: with your earlier steps, at -O3 and with this "
        "processor's kLanes, it is not right";
    std::vector<std::string> libraries;
    try {
        for (const Exercise& step : exercises())
            if (step.build == Build::Counted && &step <= &last)
                libraries.push_back(compiled(answerIn(folder, step), step, Build::Timed));
    } catch (const Error&) {
        return why;
    }
    const Outcome outcome =
        attempt(Build::Timed, [&](Outcome& own) { measureSpeed(libraries, own); }).outcome;
    return outcome.right ? outcome.message : std::string(why) + "\n" + outcome.message;
}

// ---- Telling ----

/// Valid UTF-8 with no control character but the newline, and paths as the student sees them.
std::string tidied(const std::string& message) {
    std::istringstream lines(message);
    std::string result;
    for (std::string line; std::getline(lines, line);) {
        for (const std::string_view up : {"../../emulator/../", "../../"})
            for (std::size_t at = 0; (at = line.find(up)) != std::string::npos;)
                line.replace(at, up.size(), "kit/");
        if (!line.empty()) result += (result.empty() ? "" : "\n") + withEscapes(line);
    }
    return result;
}

void print(const Grade& grade) {
    const Exercise& exercise = *grade.exercise;
    std::cout << "week " << exercise.week << "  " << std::left << std::setw(12) << exercise.name
              << std::right << std::setw(3) << grade.marks << " of " << kFullMarks << "  "
              << std::left << std::setw(15) << grade.status << exercise.file << '\n';
    std::istringstream lines(grade.message);
    for (std::string line; std::getline(lines, line);) std::cout << "        " << line << '\n';
}

std::string jsonString(const std::string& tidy) {
    std::string result = "\"";
    for (const char letter : tidy) {
        if (letter == '"' || letter == '\\' || letter == '\n') result += '\\';
        result += letter == '\n' ? 'n' : letter;
    }
    return result + '"';
}

std::string toJson(const std::vector<Grade>& grades, unsigned seed, int marks) {
    std::ostringstream json;
    json << R"({"seed": )" << seed << R"(, "marks": )" << marks << R"(, "out_of": )"
         << kFullMarks * grades.size() << R"(, "exercises": [)";
    for (const Grade& grade : grades)
        json << (&grade == grades.data() ? "\n" : ",\n") << R"(  {"name": )"
             << jsonString(grade.exercise->name) << R"(, "week": )" << grade.exercise->week
             << R"(, "marks": )" << grade.marks << R"(, "out_of": )" << kFullMarks
             << R"(, "status": )" << jsonString(grade.status) << R"(, "message": )"
             << jsonString(grade.message) << '}';
    return json.str() + "\n]}\n";
}

// ---- The arguments ----

unsigned seedIn(const std::string& word) {
    unsigned seed = 1;
    const char* end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data(), end, seed);
    if (!word.empty() && (error != std::errc() || stop != end))
        fail("SEED is ", inQuotes(word), ", but must be a whole number from 0 to ", ~0U);
    return seed;
}

/// The words are weeks and exercises. No word means all.
std::vector<const Exercise*> chosenBy(const std::string& only) {
    std::vector<bool> wanted(exercises().size(), only.find_first_not_of(' ') == std::string::npos);
    std::istringstream words(only);
    for (std::string word; words >> word;) {
        std::string names;
        bool known = false;
        for (std::size_t i = 0; i < wanted.size(); ++i) {
            const Exercise& exercise = exercises()[i];
            names += std::string(" ") + exercise.name;
            if (word == exercise.name || word == std::to_string(exercise.week))
                wanted[i] = known = true;
        }
        if (!known)
            fail("ONLY has ", inQuotes(word), ", which is not a week from 1 to 5, or one of",
                 names);
    }
    std::vector<const Exercise*> chosen;
    for (std::size_t i = 0; i < wanted.size(); ++i)
        if (wanted[i]) chosen.push_back(&exercises()[i]);
    return chosen;
}

void gradeAll(const fs::path& kit, const fs::path& lab, unsigned seed, const std::string& only,
              const fs::path& json, bool withSpeed) {
    const std::vector<const Exercise*> chosen = chosenBy(only);
    if (!fs::is_directory(lab)) fail(lab.string(), ": there is no such folder");
    const std::string folder = fs::canonical(lab);
    for (const Exercise* exercise : chosen) refuseIfOld(folder, *exercise);
    const fs::path output = fs::absolute(json.empty() ? lab / "grade.json" : json);
    if (fs::is_directory(output) || !fs::is_directory(output.parent_path()))
        fail("JSON is ", inQuotes(json.string()), ", but must be a file in a folder that exists");
    fs::current_path(kit);

    std::vector<Grade> grades;
    int marks = 0;
    for (const Exercise* exercise : chosen) {
        Grade& grade = grades.emplace_back(mark(*exercise, folder, seed));
        grade.message = tidied(grade.message);
        marks += grade.marks;
        print(grade);
        if (withSpeed && exercise->build == Build::Counted && grade.marks > 0)
            std::cout << "        speed, for no marks: " + tidied(speedOf(*exercise, folder)) +
                             "\n";
    }
    std::cout << marks << " of " << kFullMarks * grades.size() << " marks, with seed " << seed
              << '\n'
              << std::flush;
    writeFile(output, {toJson(grades, seed, marks)});
}

}  // namespace
}  // namespace tensorf::inline linked::detail::labs

int main(int count, char** words) try {
    using namespace tensorf::detail;
    const bool withSpeed = count == 7 && words[6] == std::string_view("--speed");
    if (count != 6 && !withSpeed)
        fail("the arguments are KIT FOLDER SEED ONLY JSON; `make grade` gives them");
    labs::gradeAll(words[1], words[2], labs::seedIn(words[3]), words[4], words[5], withSpeed);
    return 0;
} catch (const std::exception& error) {
    std::cerr << "grade: " << tensorf::detail::withEscapes(error.what()) << '\n';
    return 1;
}
