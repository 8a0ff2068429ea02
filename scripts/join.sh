#!/bin/sh
# Prints one source file that holds all of the given lessons, which is much quicker to compile:
#
#     scripts/join.sh FILE...
#
# They use the same names, so each gets a namespace. Their headers must be read before that.
set -eu
grep -h '^#include' "$@" | sort -u
number=0
for file in "$@"; do
    number=$((number + 1))
    printf 'namespace file%d {\n#include "%s"\n}\n' $number "$file"
done
