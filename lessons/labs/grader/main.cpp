// grader KIT FOLDER SEED ONLY JSON [--speed]
//
// Marks the answers in FOLDER, prints a report and writes JSON. SEED, ONLY and JSON may be empty.
// Both the student's `make grade` and the lecturer's end here. Read exercises.cpp next.
#include <sys/mman.h>

#include <charconv>
#include <cstring>
#include <filesystem>
#include <iomanip>

#include "io/file.h"
#include "io/quotes.h"
#include "lessons/labs/grader/answer.h"
#include "lessons/labs/grader/process.h"

namespace tensorf::inline linked::detail::labs {

namespace {

namespace fs = std::filesystem;

constexpr int kFullMarks = 10, kForRightness = 4;  // the rest are for efficiency, where it counts

/// A probe needs hundredths of a second, and the others one or two. The emulator reserves 8 GiB.
Limits limitsOf(Build build) {
    return {build == Build::Probe ? 2 : 30, build == Build::Emulated ? 10 : 2};
}

struct Grade {
    const Exercise* exercise;
    std::string status, message;
    int marks = 0;
};

// ---- Marking ----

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
            fail("ONLY has ", inQuotes(word), ", which is not a week from 1 to 4, or one of",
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
