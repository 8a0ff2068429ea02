#!/bin/sh
# write_copy.sh FOLDER ENGINE_SOURCE...
#
# Writes a student's copy, from the repository's root: the files of stubs.txt with their marked parts
# replaced, the handouts, and in kit/ the grader and all that those files include.
set -eu
labs=lessons/labs
case $1 in /*) folder=$1 ;; *) folder=./$1 ;; esac
shift

refuse() {
    printf 'lab: %s\n' "$1" >&2
    exit 1
}

if [ -e "$folder" ] && { [ ! -d "$folder" ] || [ -n "$(ls -A "$folder")" ]; }; then
    refuse "${folder#./} exists and may hold someone's work; remove it, or choose another with LAB=folder"
fi

exercises=$(awk '/^== / && !seen[$2]++ { print $2 }' $labs/stubs.txt)
# Any other lesson would give an answer away.
reading="kernels.cu docs/emulator.md lessons/cpu_matmul/1_loop_order.cpp lessons/gpu_matmul/1_thread_an_output.cu
    lessons/gpu_matmul/2_coalescing.cu lessons/mlp/1_layer_by_layer.cu lessons/correlator/2_triangle.cu
    lessons/language/1_no_cache.cu models/gpt2.h"

# The given files, what they include, and so on.
with_includes() {
    awk 'function visit(file,    line, word) {
            if (seen[file]++ || (getline line <file) < 0) return
            print file
            do if (line ~ /^#include "/ && split(line, word, "\"")) queue[++count] = word[2]
            while ((getline line <file) > 0)
            close(file)
        }
        BEGIN { for (count = 0; count + 1 < ARGC;) { ++count; queue[count] = ARGV[count] }
                for (i = 1; i <= count; ++i) visit(queue[i]) }' "$@"
}

for file in $exercises $reading "$@"; do [ -f "$file" ] || refuse "$file is missing"; done
files=$(with_includes $exercises $reading "$@" $labs/grader/* $labs/probes/* $labs/compile emulator/compile emulator/rewrite emulator/ptx.awk \
    $(find emulator/include -type f))

mkdir -p "$(dirname "$folder")"
new=$(mktemp -d "$(dirname "$folder")/.lab-XXXXXX")
trap 'rm -rf "$new"' EXIT
mkdir -p "$new/copy/kit"
cp --parents $files "$new/copy/kit"
# The rest of the manual is not in the copy, so links to it become plain words.
sed -E 's/\[([^]]*)\]\([a-z]+\.md[^)]*\)/\1/g' docs/emulator.md >"$new/copy/kit/docs/emulator.md"
for file in $( (echo "$exercises"; grep -l '// lab:' $(echo "$files" | grep -v "^$labs/")) | sort -u); do
    awk -v file="$file" -f $labs/cut.awk $labs/stubs.txt "$file" >"$new/cut"
    cp "$new/cut" "$new/copy/kit/$file"
done
(cd "$new/copy/kit" && cp --parents $exercises ..)
cp $labs/handouts/*.md LICENSE "$new/copy"
cp $labs/student.mk "$new/copy/Makefile"
printf '%s\n' /kit/build/ /grade.json >"$new/copy/.gitignore"
printf '%s\n' -xc++ -std=c++20 -DTENSORF_NO_BLAS -Ikit/emulator/include -Ikit -includecuda_runtime.h >"$new/copy/compile_flags.txt"

# A folder that exists may be someone's working directory, so it is filled and not replaced.
if [ -d "$folder" ]; then cp -R "$new/copy/." "$folder"; else mv -T "$new/copy" "$folder"; fi
