#!/usr/bin/env bash
# The labs as a lecturer and a student use them. `make test-labs` gives the arguments: the
# lecturer's own copy, whose grader is built, and the emulator's objects in it.
set -u
own=$1 emulator=${*:2}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset SEED ONLY
passed=0 failed=0

# SENTENCE COMMAND...
expect() {
    if "${@:2}"; then
        passed=$((passed + 1))
    else
        failed=$((failed + 1))
        echo "FAILED: $1"
        head -c 6000 "$scratch/report"
    fi
}

run() { $MAKE "$@" >"$scratch/report" 2>&1; }
refused() { ! run "${@:2}" && grep -qF -- "$1" "$scratch/report"; }
grade() { rm -f "$lab/grade.json" && run grade "LAB=$lab" "$@"; }
total() { grep -q "^{\"seed\": $1, \"marks\": $2, \"out_of\": $3," "$lab/grade.json" && grep -q "^$2 of $3 marks" "$scratch/report"; }

# EXERCISE MARKS STATUS PATTERN, which both the JSON's message and the report must have
got() {
    grep -qE "\"name\": \"$1\", .*\"marks\": $2, .*\"status\": \"$3\", \"message\": .*${4-}" "$lab/grade.json" &&
        tr '\n' ' ' <"$scratch/report" | grep -qE " $1 +$2 of 10  $3 .*${4-}"
}

is_json() {
    local value='([0-9]+|"([^"\\[:cntrl:]]|\\["\\n])*")'
    iconv -f UTF-8 -t UTF-8 "$lab/grade.json" >/dev/null && [ "$(tail -1 "$lab/grade.json")" = ']}' ] &&
        ! sed '1d;$d' "$lab/grade.json" | LC_ALL=C grep -qavE "^  \{(\"[a-z_]+\": $value, ){5}\"message\": $value\},?$"
}

# FILE SCRIPT: the solution with a mistake. It must change, or the test has drifted from the source.
spoil() {
    cp "$lab/$1" "$scratch/before"
    sed -E -i "$2" "$lab/$1"
    ! cmp -s "$lab/$1" "$scratch/before" || expect "'$2' changes $1" false
}

# FILE EXERCISE CODE: in the place of its solution
answer() { spoil "$1" "\|// lab: $2|,\|// lab: end|{\|// lab: $2|!{\|// lab: end|!d}}; \|// lab: $2|a $3"; }

files=$(awk '/^== / && !seen[$2]++ { print $2 }' lessons/labs/stubs.txt)
solve() { cp --parents $files "$lab"; }

# ---- The copy ----

lab="$scratch/Ann's lab"
expect "make lab writes a copy" run lab "LAB=$lab"
expect "the lecturer's grader is built from the same copy" diff -r -x build "$lab" "$own"
expect "a second make lab leaves the first alone" refused "may hold someone's work" lab "LAB=$lab"

gives_nothing_away() {
    sed -n '\|// lab: [^e]|,\|// lab: end|p' $files | sed 's/^ *//' | grep -E '.{40}' |
        grep -vE '^(//|for |const Index|void |__global__)' >"$scratch/solutions"
    # The race is planted in a kernel that is whole, and that the next one starts from.
    grep -rhF -f "$scratch/solutions" "$lab" --exclude=3_tiles.cu >"$scratch/report"
    [ "$(wc -l <"$scratch/solutions")" -gt 40 ] && [ ! -s "$scratch/report" ] &&
        ! grep -qE 'lab:|race' "$lab/lessons/correlator/3_tiles.cu" &&
        [ -z "$(find "$lab" -name .git -o -name stubs.txt -o -name '[5-9]_*' ! -path '*/language/*' -o -path '*/fast/language/*.c*' -o -path '*/emulator/half.cpp')" ]
}
expect "no line of a solution is in the copy" gives_nothing_away

# SCRIPT MESSAGE
markers_refused() {
    sed "$1" ops.h >"$scratch/ops.h"
    ! awk -v file=ops.h -f lessons/labs/cut.awk lessons/labs/stubs.txt "$scratch/ops.h" >/dev/null 2>"$scratch/report" &&
        grep -q "^lab: ops.h.*$2" "$scratch/report"
}
expect "a lost first marker is an error" markers_refused '/lab: softmax/d' 'expected `// lab: softmax`'
expect "a lost last marker is an error" markers_refused '/lab: end/d' 'expected `// lab: end`'
expect "a file without markers is an error" markers_refused '/lab:/d' '`// lab: layer` is missing'

# As a student does it, but for the emulator's objects, which take long.
expect "a student can mark the untouched copy" run -C "$own" grade "CXX=$CXX" "EMULATOR=$emulator" "JSON=$lab/grade.json"
expect "it gets no marks" total 1 0 180
expect "all of it compiles" [ "$(grep -c '"status": "not started"' "$lab/grade.json")" = 18 ]
expect "the planted race is found" got race 0 'not started' '3_tiles.cu:[0-9]+: race: .*no barrier'

# ---- The solutions, saved on Windows ----

solve
for file in $files; do sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' "$lab/$file"; done
grade SEED=20251
expect "the solutions get full marks" total 20251 180 180
"$own/kit/build/grader" "$own/kit" "$lab" '' simd '' --speed >"$scratch/report"
expect "a student is told the speed" grep -q 'for no marks: .* GFLOP/s' "$scratch/report"

# ---- Wrong answers ----

solve
sed -i 's/int marks = 0;/int marks = 10;/' "$lab/kit/lessons/labs/grader/main.cpp"
answer tensor.h view 'return "\xff\x01\\\\" no semicolon'
spoil ops.h 's/ - largest\)/)/'
answer ops.h layer 'if (!std::is_constant_evaluated()) for (;;) std::cout << "\\"flood\\xc3\\33[2J";'
answer fast/half.h rounding 'if (value > 0) std::exit(0);'
spoil lessons/cpu_matmul/2_simd.cpp '/for \(; column < n;/d'
answer lessons/cpu_matmul/3_register_tile.cpp cpu-tile \
    'void lessons::addByTiles(Matrix a, Matrix b, Matrix c) { addByVectors(a, b, c); }'
answer lessons/cpu_matmul/4_cache_blocks.cpp blocks \
    'void lessons::addByBlocks(Matrix a, Matrix b, Matrix c) { addByTiles(a, b, c); }'
spoil lessons/gpu_matmul/3_shared_tile.cu 's/x = threadIdx.x, y = threadIdx.y/x = threadIdx.y, y = threadIdx.x/'
spoil lessons/gpu_matmul/4_register_tile.cu '0,/__syncthreads/{/__syncthreads/d}'
rm "$lab/lessons/correlator/3_tiles.cu"
spoil lessons/mlp/2_fused_epilogue.cu 's/^ *CHECKED/std::vector<char> all(30ULL << 30, 1); &/'
spoil lessons/correlator/4_dp4a.cu 's/imAdded - imSubtracted/imSubtracted - imAdded/'
spoil lessons/language/2_cache.cu 's/known\), known/known), 0/'
answer lessons/language/3_memory_speed.cu bandwidth \
    'const Index i = gpu::firstItem(); if (i < step.w.outputs) step.at(blockIdx.y * step.w.outputs + i);'
spoil lessons/language/4_narrow_weights.cu 's|\[i / \(language::kGroup / kInPiece\)\]|[0]|'
spoil lessons/language/5_attention_in_one_pass.cu '/step.remember/d'
answer lessons/language/6_few_launches.cu graph 'return withCache(text);'

expect "the grader survives them all" grade SEED=3
expect "they cost only their own marks, whatever the student's grader says" total 3 30 180
expect "the JSON is valid, whatever was printed" is_json
expect "the report is short" [ "$(wc -c <"$scratch/report")" -lt 20000 ]
expect "a compile error names its line" got view 0 'compile error' 'tensor.h:[0-9]+:[0-9]+: .*error'
expect "and does not cost the other exercise of its file" got strides 10 passed
expect "softmax without the maximum" got softmax 0 wrong 'scores near 100.*NaN.*largest score'
expect "an endless loop that floods" got layer 0 timeout 'endless loop.*flood.*and more'
expect "exit(0)" got rounding 0 crash 'it called exit\(0\)'
expect "a forgotten edge" got simd 0 wrong 'wrong value: c\(0, [0-9]+\).*look at the edges'
expect "no register tile" got cpu-tile 4 inefficient 'each multiply-add: 0\.[0-9]+ \(too many'
expect "no blocks" got blocks 4 inefficient 'cache misses .*\(too many'
expect "right but uncoalesced" got shared-tile 4 inefficient 'sectors .*\(too many.*3_shared_tile.cu:[0-9]+'
expect "a missing barrier" got gpu-tile 0 wrong '4_register_tile.cu:[0-9]+: (race|unwritten)'
expect "a missing file" got race 0 missing '3_tiles.cu: there is no such file'
expect "a huge allocation" got fusion 0 wrong 'bad_alloc'
expect "the wrong conjugate" got correlator 0 wrong 'is the conjugate of the right one'
expect "a new token at position 0" got cache 0 wrong 'wrong value: logits\(1, 0\).*its position'
expect "a thread for each output" got bandwidth 4 inefficient 'sector of weights: [0-9.]+ \(too many'
expect "one scale for a row" got narrow 0 wrong 'int8.*each 32 inputs have a scale'
expect "keys that are not kept" got one-pass 0 wrong 'wrong value: y\(2, .*in the cache'
expect "no graph" got graph 4 inefficient 'each new token: 1 \(too many'

first_shape=$(grep '"simd"' "$lab/grade.json" | grep -o 'at (m, n, k) = ([0-9, ]*)')
answer ops.h softmax 'x.data[1LL << 40] = 0;'
answer lessons/cpu_matmul/3_register_tile.cpp cpu-tile \
    'extern "C" void cblas_sgemm(...); void lessons::addByTiles(Matrix a, Matrix b, Matrix c) { cblas_sgemm(a.data); }'
printf '\377\376/\0/\0' >"$lab/fast/half.h"
grade SEED=4 'ONLY=softmax 2 rounding'
expect "ONLY picks weeks and exercises" total 4 4 50
expect "a crash names its case" got softmax 0 crash 'crashed at \(batch, classes\).*Segmentation'
expect "a call of BLAS" got cpu-tile 0 wrong 'it uses cblas_sgemm.*no BLAS'
expect "a file in UTF-16" got rounding 0 missing 'save it as UTF-8'
expect "another seed has other shapes" [ "$(grep -cF "$first_shape" "$lab/grade.json")" = 0 ]

solve
spoil lessons/cpu_matmul/2_simd.cpp 's/&b\(inner, 0\)/b.data + inner * n/'
spoil lessons/cpu_matmul/3_register_tile.cpp 's/load\(out \+ v \* kLanes\) \+ //'
spoil lessons/gpu_matmul/4_register_tile.cu 's/= cornerOfTile.*/= Corner{blockIdx.y * kTile, blockIdx.x * kTile};/'
grade 'ONLY=simd cpu-tile gpu-tile'
expect "a stride that is ignored" got simd 0 wrong 'in wider matrices.*stride'
expect "a tile that overwrites c" got cpu-tile 0 wrong 'c is not zero.*overwrite'
expect "the textbook's grid" got gpu-tile 0 wrong 'never written.*one dimension'

# The make around it adds nothing to these.
MAKE="$own/kit/build/grader $own/kit"
expect "a seed must be a number" refused 'SEED is "x7"' "$lab" x7 '' ''
expect "an unknown exercise lists the others" refused 'one of strides view' "$lab" '' sofmax ''
expect "a missing folder is an error" refused 'there is no such folder' "$scratch/none" '' '' ''

# EXERCISE FILE LINE: a line that the file had in release 0.1.0
old_refused() {
    local old=$scratch/old-$1
    mkdir -p "$(dirname "$old/$2")" && echo "$3" >"$old/$2" &&
        refused "the file of $1 is from the labs of tensorf 0.1.0" "$old" '' '' '' && [ ! -e "$old/grade.json" ]
}
expect "an old tensor.h is refused, not marked" old_refused strides tensor.h 'void fillElements(const Strided& to);'
expect "so is an old ops.h" old_refused layer ops.h '#include "options.h"'
expect "and a half.h in its old place" old_refused rounding half.h '#pragma once'
expect "and an old matmul" old_refused gpu-tile lessons/gpu_matmul/4_register_tile.cu 'const gpu::Grid grid = blockPerTile(m, n'
expect "and an old correlator" old_refused race lessons/correlator/3_tiles.cu 'launch(tilesKernel, PairTile::grid(x), x, c)'

echo "$passed passed, $failed failed, 0 skipped"
[ $failed = 0 ]
