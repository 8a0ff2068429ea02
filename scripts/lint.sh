#!/bin/sh
# Checks the format and style of all the code. The arguments are the compiler's include options.
set -eu
cd "$(dirname "$0")/.."

files() {
    find . \( -name '.?*' -o -name 'build*' -o -name data \) -prune -o -type f -print | grep -E "\.($1)\$" | sort
}
clang_tidy=clang-tidy
language="-std=c++20 -Wall -Wextra -fno-caret-diagnostics"
# Debian installs the omp.h of one clang only, which may not be clang-tidy's.
openmp="-fopenmp -idirafter $(clang++ -print-resource-dir 2>/dev/null || true)/include"
precompiled=
# Version 22 is much faster, because it does not search the system's headers for faults.
if command -v clang-tidy-22 >/dev/null && command -v clang++-22 >/dev/null; then
    clang_tidy=clang-tidy-22
    scratch=$(mktemp -d)
    trap 'rm -r "$scratch"' EXIT
    # libstdc++ 12's stable_sort calls a function that the same library deprecates.
    printf '[deprecated-declarations]\nsrc:*/bits/stl_tempbuf.h\n' >"$scratch/ignored"
    language="$language --warning-suppression-mappings=$scratch/ignored"
    printf '#include <%s>\n' algorithm chrono complex filesystem functional iostream map memory sstream variant vector |
        clang++-22 $language $openmp -fpch-instantiate-templates -x c++-header - -o "$scratch/standard.pch"
    precompiled="-include-pch $scratch/standard.pch"
fi
tidy() { python3 scripts/tidy.py $clang_tidy $(cat) -- $language "$@"; }

status=0

echo "clang-format"
files 'h|cpp|cu|cuh' | xargs clang-format --dry-run --Werror || status=1

echo "clang-tidy"
unchecked='^$'
[ -n "${ONNXRUNTIME:-}" ] || { unchecked="$unchecked|/onnxruntime\.cpp" && echo "  not commands/bench/peers/onnxruntime.cpp: ONNXRUNTIME is not set"; }
[ -n "${ONEDNN:-}" ] || { unchecked="$unchecked|/onednn\.cpp" && echo "  not commands/bench/peers/onednn.cpp: ONEDNN is not set"; }
files cpp | grep -vE "$unchecked" | tidy $openmp $precompiled -DLINKED -DTENSORF_SET=withAvx2 -DTENSORF_SOURCE_DIR='"."' "$@" || status=1
# .cu files are read as C++: with the emulator's headers, but for those that it cannot build.
own_cuda='^./(commands/bench/|fast/hopper/|fast/gpu_affine)'
emulated="-Iemulator/include -Itests/nvcc -include cuda_runtime.h -D__shared__= -Wno-unknown-pragmas -Wno-undefined-internal"
files cu | grep -vE "$own_cuda" | tidy $openmp $precompiled $emulated "$@" || status=1
if [ -n "${CUDA_ROOT:-}" ]; then
    files cu | grep -E "$own_cuda" | tidy $openmp $precompiled -isystem "$CUDA_ROOT/include" -isystem scripts \
        -include cuda_for_lint.h -Wno-unknown-pragmas -Wno-undefined-internal "$@" || status=1
else
    echo "  not the .cu files that need cuBLASLt or Hopper: there is no CUDA toolkit"
fi

echo "ruff, mypy"
ruff check --quiet . || status=1
files py | xargs ruff format --quiet --check || status=1
# The last four options let it pass where PyTorch is not installed.
files py | grep -v ^./tests/ | xargs mypy --strict --no-error-summary \
    --ignore-missing-imports --allow-subclassing-any --allow-untyped-decorators --no-warn-return-any || status=1
exit $status
