// The commands that are about a model itself. Both take it from loadChosenModel(settings).
#pragma once

#include <string>

#include "commands/settings.h"

namespace tensorf::inline linked::detail {

int info(const Settings& settings);

/// Writes the model as a C++ header. An empty `name` is taken from the output's.
int embed(const std::string& output, const std::string& name, const Settings& settings);

}  // namespace tensorf::inline linked::detail
