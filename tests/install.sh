#!/usr/bin/env bash
# Installs tensorf from a clone, deletes the clone, and uses what is left. With TENSORF_FULL=1 it does
# the same with the package. The arguments go to make. It needs git, cmake and, on x86-64, qemu-user.
set -euo pipefail
cd "$(dirname "$0")/.."
tree=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
passed=0 failed=0 skipped=0

check() {
    local name=$1
    shift
    if "$@" >"$scratch/log" 2>&1; then
        passed=$((passed + 1))
    else
        tail -n 30 "$scratch/log"
        echo "failed: $name"
        failed=$((failed + 1))
    fi
}

# Whether a command succeeds and prints these words.
prints() {
    local words=$1 output
    shift
    output=$("$@") && echo "$output" && grep -qF -- "$words" <<<"$output"
}

# ---- The clone is of the tree as it is now, committed or not ----

snapshot() { git --git-dir="$scratch/tensorf.git" -c user.name=test -c user.email=test@example.com "$@"; }
snapshot -c init.defaultBranch=main init -q --bare
snapshot --work-tree=. add -A
snapshot --work-tree=. commit -qm "The working tree"
git clone -q "file://$scratch/tensorf.git" "$scratch/clone"

# It borrows the objects that the same files have just been compiled into.
if [ -d build/objects ]; then
    git -C "$scratch/clone" ls-files | while read -r file; do touch -r "$file" "$scratch/clone/$file"; done
    mkdir "$scratch/clone/build"
    cp -a build/objects build/*-options "$scratch/clone/build"
fi

cd "$scratch"
make -C clone install "$@" DESTDIR="$scratch/staging area" PREFIX=/opt/tensorf
mv "staging area/opt/tensorf" cloned
cp clone/library/install.sh .
names=cloned
if [ -n "${TENSORF_FULL:-}" ]; then
    make -C clone dist "$@"
    tar -xf clone/build/tensorf-*.tar.gz
    tensorf-*/install.sh "$scratch/packaged"
    names="cloned packaged"
fi
rm -rf clone tensorf-*/ "staging area"
cp "$tree/models/samples/3_ruled_paper.jpg" photo.jpg
cp -r "$tree/tests/consumer" "$tree/tests/nvcc/right_launches.cu" .

# ---- What a user does next ----

# The example looks for models/digits.safetensors.
example_runs() { (cd "$prefix/share/tensorf" && prints "Tensor (64, 10)" "$@"); }

with_pkg_config() {
    local options
    options=$(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs "$1") &&
        ${CXX:-c++} "${@:2}" consumer/app.cpp $options -o "$prefix-$1" && example_runs "$prefix-$1"
}

with_cmake() {
    cmake -S consumer -B "$prefix-build" -DCMAKE_PREFIX_PATH="$prefix" &&
        cmake --build "$prefix-build" --target "$1" && example_runs "$prefix-build/$1"
}

for name in $names; do
    prefix=$scratch/$name
    check "$name: the command reads a picture" prints '"label":3' "$prefix/bin/tensorf" classify photo.jpg --json
    check "$name: the demo finds its pictures" prints '9_table_edge.jpg' "$prefix/bin/tensorf"
    check "$name: tensorf-nvcc builds a program" "$prefix/bin/tensorf-nvcc" --extended-lambda -run right_launches.cu
    check "$name: pkg-config links the library" with_pkg_config tensorf -DLINKED
    check "$name: CMake links the library" with_cmake linked
done
check "pkg-config finds the single header" with_pkg_config tensorf-single
check "CMake finds the single header" with_cmake single

# ---- The package on other processors ----

if [ "$names" = cloned ]; then
    echo "skipped (slow: set TENSORF_FULL=1): the package"
    skipped=10
elif [ "$(uname -m)" = x86_64 ] && command -v qemu-x86_64 >/dev/null; then
    unset OPENBLAS_CORETYPE  # it would name the kernels of this processor
    old="qemu-x86_64 -cpu Nehalem"  # of 2008: it has no AVX
    check "the demo runs on an old processor" prints '9_table_edge.jpg' $old packaged/bin/tensorf
    check "the engine's kernels, and a lesson's, are right on it" $old packaged/bin/tensorf check \
        mlp-cpu-fused correlate-cpu-simd beamform-cpu-simd matmul-cpu-threads
    check "they are right with AVX2 alone" qemu-x86_64 -cpu Haswell packaged/bin/tensorf check \
        mlp-cpu-fused correlate-cpu-simd beamform-cpu-simd
    check "a program with the library runs on it" example_runs $old "$prefix-tensorf"
else
    echo "skipped (needs x86-64 and qemu-x86_64): the package on an old processor"
    skipped=4
fi

bits=128
if grep -qw avx2 /proc/cpuinfo; then bits=256; fi
if grep -qw avx512bw /proc/cpuinfo; then bits=512; fi
[ "$names" = cloned ] || check "the package takes this processor's widest vectors" prints "\"vector_bits\":\"$bits\"" \
    packaged/bin/tensorf bench correlate --device cpu --threads 1 --seconds 0 --json

./install.sh --uninstall "$prefix"
check "uninstalling leaves no file" test -z "$(find "$prefix" ! -type d)"

echo "$passed passed, $failed failed, $skipped skipped"
[ $failed = 0 ]
