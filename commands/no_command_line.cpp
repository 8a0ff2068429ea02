// Stands in for the commands, so that the demo need not wait for them to compile.
#include "commands/commands.h"

namespace tensorf::inline linked::detail {

int runCommandLine(int argc, char** argv, const std::function<int(const Settings&)>& demo) {
    if (argc > 1)
        fail(argv[0], " is the demo alone; `make` builds tensorf, which has the commands");
    return demo({});
}

}  // namespace tensorf::inline linked::detail
