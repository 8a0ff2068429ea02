#!/usr/bin/env bash
# tests/portability.sh [TOOLS]
#
# Compiles with the compilers, and for the GPUs and systems, that the other tests do not use. TOOLS
# is the folder where `.ci/run full` installs them; a check whose tool is missing is skipped.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=${1:-${TENSORF_CI_TOOLS:-$HOME/.cache/tensorf-ci}}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
passed=0 failed=0 skipped=0

# check NAME COMMAND...: runs the command, if the files and programs of `needs` are there.
check() {
    for tool in "${needs[@]}"; do
        if [ ! -e "$tool" ] && ! command -v "$tool" >/dev/null; then
            echo "skipped: $1, which needs $tool" && skipped=$((skipped + 1)) && return
        fi
    done
    if "${@:2}" >"$scratch/log" 2>&1; then
        passed=$((passed + 1))
    else
        tail -n 30 "$scratch/log"
        echo "failed: $1"
        failed=$((failed + 1))
    fi
}

# Whether a command's output has this pattern.
prints() {
    local output
    output=$("${@:2}" 2>&1)
    echo "$output" && grep -qE -- "$1" <<<"$output"
}

cxx=(-std=c++20 -O0 -g0 -Wall -Wextra -Werror -I. -I"$scratch")
library/single.sh >"$scratch/tensorf.h"

# ---- g++ 11, which has another built-in for shuffles ----

run_kernels() {
    g++-11 "${cxx[@]}" "$@" tests/programs/kernels.cpp -o "$scratch/kernels" && "$scratch/kernels"
}

needs=(g++-11)
check "g++ 11 compiles the core" g++-11 "${cxx[@]}" -fsyntax-only main.cpp
check "the kernels are right with g++ 11" run_kernels -march=native

# ---- DLPack's own header, in which the tests assert the layout ----

needs=("$tools/dlpack/include/dlpack/dlpack.h")
check "DLPack 1.x's header compiles" g++ "${cxx[@]}" -I"$tools/dlpack/include" -fsyntax-only tests/dlpack_test.cpp

# ---- CUDA. Device code differs only where a file asks which GPU or toolkit it is compiled for ----

cuda=(-std=c++20 --expt-relaxed-constexpr -diag-suppress 177 -Werror all-warnings -I. -o "$scratch/gpu.o")

# Unoptimised, the correlator does not fit the registers that its warps ask for.
needs=("$tools/cuda-12.0/bin/nvcc" g++-11)
for file in kernels.cu fast/gpu_affine.cu fast/mlp/floats.cu fast/hopper/*.cu; do
    check "CUDA 12.0 compiles $file" "${needs[0]}" -ccbin g++-11 "${cuda[@]}" -arch=sm_90a -Xptxas -O1 -c "$file"
done

needs=(nvcc)
for pair in 75:fast/mlp/strips.cu 75:fast/radio/beamform.cu 86:fast/mlp/strips.cu 89:fast/hopper/mlp_tiles.cu \
    75:fast/mlp/floats.cu 120:fast/hopper/correlate.cu; do
    check "sm_$pair compiles" nvcc "${cuda[@]}" ${NVCC_OPTIMISE:-} -arch="sm_${pair%:*}" -cubin "${pair#*:}"
done

# Whether sm_$1 has the bulk copy ("yes" or "no"), and its PTX assembles as the version $2.
bulk_copy() {
    nvcc "${cuda[@]}" ${NVCC_OPTIMISE:-} -arch="sm_$1" -ptx fast/mlp/floats.cu &&
        sed "s/^\.version .*/.version $2/" "$scratch/gpu.o" >"$scratch/clusters.ptx" &&
        ptxas -O0 -arch="sm_$1" "$scratch/clusters.ptx" -o "$scratch/gpu.o" &&
        if grep -q cp.async.bulk "$scratch/clusters.ptx"; then echo yes; else echo no; fi
}
check "Hopper's cluster kernel needs no newer PTX than CUDA 12.1's" prints '^yes$' bulk_copy 90 8.1
check "sm_120 has no cluster kernel" prints '^no$' bulk_copy 120 8.7

# ---- macOS on Arm. zig has the system's headers, and gets the libraries' without Linux's own ----

mkdir "$scratch/headers"
ln -s /usr/include/{nlohmann,stb,dlpack} "$scratch/headers"
blas=$(pkg-config --variable=includedir openblas)
for header in cblas.h openblas_config.h; do grep -v 'define OPENBLAS_OS_LINUX' "$blas/$header" >"$scratch/headers/$header"; done

zig=$(echo "$tools"/python/lib/python*/site-packages/ziglang/zig)
needs=("$zig")
for file in main.cpp tests/programs/kernels.cpp; do
    # Without its first macro, the second has the loader too.
    grep -v '^#define TENSORF_NO_LOADER' $file >"$scratch/mac.cpp"
    check "$file compiles for macOS" env ZIG_GLOBAL_CACHE_DIR="$scratch/zig" ZIG_LOCAL_CACHE_DIR="$scratch/zig" \
        "$zig" c++ -target aarch64-macos "${cxx[@]}" -isystem "$scratch/headers" -c "$scratch/mac.cpp" -o "$scratch/mac.o"
done

# ---- What the Makefile would run on other machines, whose programs answer as these do ----

# on PROGRAM=ANSWER... -- COMMAND...
on() (
    programs=$(mktemp -d -p "$scratch")
    while [ "$1" != -- ]; do
        printf '#!/bin/sh\n%s\n' "${1#*=}" >"$programs/${1%%=*}" && chmod +x "$programs/${1%%=*}"
        shift
    done
    PATH=$programs:$PATH "${@:2}"
)
plan=(make -n "BUILD=$scratch/build")
mac=('uname=[ "$1" = -s ] && echo Darwin || echo arm64' 'xcrun=echo /sdk' 'brew=echo /brew' 'nvidia-smi=false')
cuda12='nvcc=printf "release 12.0,\nsm_50\nsm_86\nsm_90\n"'

needs=()
check "a Mac compiles with Accelerate and Homebrew" \
    prints '-mcpu=native .*-isystem /sdk/.*/vecLib.framework/Headers .*-isystem /brew/include .* main.cpp' \
    on "${mac[@]}" -- "${plan[@]}" "$scratch/build/demo"
check "a Mac links with them" prints '-L/brew/opt/icu4c/lib -framework Accelerate .* -o .*demo' \
    on "${mac[@]}" -- "${plan[@]}" "$scratch/build/demo"
check "a Mac's setup installs with Homebrew" prints '^brew install .*libexif .*dlpack' \
    on "${mac[@]}" c++=false -- env CXX=c++ scripts/setup.sh
check "a GPU that is newer than the toolkit gets PTX" prints 'code=sm_90 .*code=compute_90 .* kernels.cu' \
    on "$cuda12" 'nvidia-smi=echo 12.0' -- "${plan[@]}" all
check "a GPU that is older than the toolkit is passed over" prints 'no GPU that it supports' \
    on "$cuda12" 'nvidia-smi=echo 3.5' -- "${plan[@]}" all

echo "$passed passed, $failed failed, $skipped skipped"
[ $failed = 0 ]
