#!/bin/sh
# Prints the single header: single.h, with each file of ours in the place of its first #include.
#
# Several translation units may hold the result, so a function that a .cpp file of it exports must be
# inline there. It says so itself, with the comment /*inline*/.
set -eu
cd "$(dirname "$0")/.."

awk 'function expand(file,    line, word) {
        if (seen[file]++) return
        if (depth++) printf "\n// ======================== %s ========================\n\n", file
        while ((getline line <file) > 0)
            if (line ~ /^#include "/ && split(line, word, "\"")) expand(word[2])
            else if (depth == 1 || line != "#pragma once") print line
        --depth
    }
    BEGIN { expand("library/single.h") }' |
    sed 's|/\*inline\*/|inline|; s|::inline linked|::inline standalone|' | cat -s
printf '\n/*\n' && cat LICENSE && printf '*/\n'
