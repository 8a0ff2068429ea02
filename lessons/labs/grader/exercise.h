// The exercises of the labs, and what trying one gives. docs/labs.md is the manual.
#pragma once

#include <span>
#include <string>

namespace tensorf::inline linked::detail::labs {

class Trial;

/// How a student's file becomes a library that a check can load. lessons/labs/compile does it.
enum class Build {
    Probe,     // a header, through a file in lessons/labs/probes/ that includes it
    Counted,   // for the CPU, with every access reported to counter.h
    Emulated,  // for the emulated GPU
    Timed,     // for the CPU at full speed, which is only reported
};

struct Exercise {
    const char* name;
    int week;
    const char* file;
    Build build;
    void (*check)(Trial&);
};

std::span<const Exercise> exercises();

/// The step of lessons/cpu_matmul that is being checked. It may call only those before it.
inline int checkedStep = 0;

/// A check runs in a process that may die at any moment, so it keeps this up to date, in memory
/// that the grader shares.
struct Outcome {
    bool finished, right, efficient;
    char lastCase[256], message[4096];
};

void check(const Exercise& exercise, const std::string& library, unsigned seed, Outcome& outcome);

/// Times the kernel of the last library, which may call the others.
void measureSpeed(std::span<const std::string> libraries, Outcome& outcome);

}  // namespace tensorf::inline linked::detail::labs
