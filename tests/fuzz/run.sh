#!/bin/sh
# Runs the fuzzer's targets one after another, from the root of the source tree:
#
#     tests/fuzz/run.sh FUZZER FOLDER SECONDS [TARGET...]
#
# FOLDER/TARGET keeps the inputs that reached new code, for the next run to start from.
set -eu
fuzzer=$1 folder=$2 seconds=$3
shift 3

export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 UBSAN_OPTIONS=print_stacktrace=1
passed=0 failed=0
for target in ${*:-$("$fuzzer")}; do
    corpus=$folder/$target
    mkdir -p "$corpus"
    # An input is at most 16 KiB, so one that takes 10 s or asks for 256 MB at once is a finding.
    if TENSORF_FUZZ=$target TENSORF_FUZZ_SEEDS=$corpus "$fuzzer" "$corpus" -seed=1 \
        -max_total_time="$seconds" -max_len=16384 -timeout=10 -malloc_limit_mb=256 \
        -print_funcs=0 -artifact_prefix="$corpus-" >"$corpus.log" 2>&1; then
        echo "$target: $(sed -n 's/^Done //p' "$corpus.log")"
        passed=$((passed + 1))
    else
        grep -v '^#[0-9]' "$corpus.log" | tail -n 60
        echo "$target: FAILED. To see it again: TENSORF_FUZZ=$target $fuzzer FILE"
        failed=$((failed + 1))
    fi
done
echo "$passed passed, $failed failed, 0 skipped"
[ $failed = 0 ]
