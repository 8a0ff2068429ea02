// tensorf embed: a model as a C++ header.
#include "commands/model_commands.h"

namespace tensorf::inline linked::detail {

int embed(const std::string& output, const std::string&, const Settings&) {
    fail(output, ": this build cannot embed a model");
}

}  // namespace tensorf::inline linked::detail
