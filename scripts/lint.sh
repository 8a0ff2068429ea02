#!/bin/sh
# Checks the format and style of all the code. The arguments are the compiler's include options.
set -eu
cd "$(dirname "$0")/.."

files() {
    find . \( -name '.?*' -o -name 'build*' -o -name data \) -prune -o -type f -print | grep -E "\.($1)\$" | sort
}
tidy() { xargs -P "$(getconf _NPROCESSORS_ONLN)" -I{} clang-tidy --quiet {} -- -x c++ -std=c++20 -Wall -Wextra -fno-caret-diagnostics "$@"; }

echo "clang-format"
files 'h|cpp|cu|cuh' | xargs clang-format --dry-run --Werror

echo "clang-tidy"
if [ -n "${ONNXRUNTIME:-}" ]; then unchecked='^$'; else unchecked='/onnxruntime\.cpp'; echo "  not bench/onnxruntime.cpp: ONNXRUNTIME is not set"; fi
files cpp | grep -v "$unchecked" | tidy -fopenmp -DTENSORF_SOURCE_DIR='"."' "$@"
if [ -n "${CUDA_ROOT:-}" ]; then
    files cu | tidy -isystem "$CUDA_ROOT/include" -isystem scripts -include cuda_for_lint.h \
        -Wno-unknown-pragmas -Wno-undefined-internal "$@"
else
    echo "  not the .cu files: there is no CUDA toolkit"
fi

echo "ruff, mypy"
ruff check --quiet .
files py | xargs ruff format --quiet --check
# The last four options let it pass where PyTorch is not installed.
files py | grep -v ^./tests/ | xargs mypy --strict --no-error-summary \
    --ignore-missing-imports --allow-subclassing-any --allow-untyped-decorators --no-warn-return-any
