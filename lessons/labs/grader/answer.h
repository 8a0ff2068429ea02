// From a student's file to a library. The working directory is the kit: the sources with their
// marked parts removed, and so with no solution that an answer could call.
#pragma once

#include <string>

#include "lessons/labs/grader/exercise.h"

namespace tensorf::inline linked::detail::labs {

/// The exercise's file in `folder`, with other exercises' parts left blank, so that a mistake in
/// one of them costs nothing here. Throws if it cannot be read as text.
std::string answerIn(const std::string& folder, const Exercise& exercise);

/// Returns the library's path; the same answer is compiled only once. Throws the compiler's words.
std::string compiled(const std::string& answer, const Exercise& exercise, Build build);

}  // namespace tensorf::inline linked::detail::labs
