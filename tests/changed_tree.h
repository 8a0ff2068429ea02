// A copy of the source tree and of its build, to which a test adds files as a user would.
#pragma once

#include <cstdlib>

#include "tests/support.h"

/// Only from `make test` does another make inherit the options that the objects were built with.
inline bool needMake() {
    const bool inMake = std::getenv("MAKELEVEL") != nullptr;
    if (!inMake) skip("needs to be started by make test");
    return inMake;
}

class ChangedTree : public TempFolder {
public:
    /// The files keep their times, so make compiles only what is added.
    ChangedTree() {
        const Outcome copied = shell("copy=" + shellWord(path("")) + R"(
            set -e
            for entry in *; do
                case $entry in build* | data) ;; *) cp -a "$entry" "$copy" ;; esac
            done
            mkdir "$copy/build" && cd "$TENSORF_BUILD"
            cp -a objects *-options "$copy/build")");
        REQUIRE_MESSAGE(copied.status == 0, copied.err);
    }

    /// Runs commands at the top of the copy, until one fails.
    Outcome run(const std::string& commands) const {
        return shell("cd " + shellWord(path("")) + R"(
            make() { command make BUILD=build "$@"; }
            set -e
            )" + commands);
    }
};
