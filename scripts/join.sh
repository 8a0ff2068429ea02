#!/bin/sh
# Prints one source file that holds all of the given ones, which is much quicker to compile:
#
#     scripts/join.sh FILE...
#
# Lessons and tests use the same names again and again, so each of them gets a namespace, and their
# headers, but no .cu file, are read before that. Of the other files, no two may use one name.
set -eu
wrapped() { case $1 in lessons/* | tests/*) return 0 ;; *) return 1 ;; esac; }

for file in "$@"; do
    if wrapped "$file"; then awk '/^#include .*\.cu"/ { next } /^#/ { print; next } /^[^\/]/ { exit }' "$file"; fi
done
number=0
for file in "$@"; do
    number=$((number + 1))
    if wrapped "$file"; then
        printf 'namespace file%d {\n#include "%s"\n}\n' $number "$file"
    else
        printf '#include "%s"\n' "$file"
    fi
done
