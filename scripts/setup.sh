#!/bin/sh
# Installs the system packages that the build lacks, saying what it runs. CUDA is optional, and
# is left to you.
set -eu

compiler=${CXX:-c++}
[ "$(id -u)" = 0 ] && sudo= || sudo="sudo "
folders=
if [ "$(uname -s)" = Darwin ]; then
    brew=$(brew --prefix) || { echo "setup: please install Homebrew first" >&2 && exit 1; }
    column=4 install="brew install" sudo= folders="-I$brew/include -I$brew/opt/icu4c/include"
elif command -v apt-get >/dev/null; then column=2 install="apt-get install -y --no-install-recommends"
elif command -v dnf >/dev/null; then column=3 install="dnf install -y"
else column=1 install=
fi

# What to look for (a command or a header), then its package for apt, for dnf and for Homebrew.
# macOS itself has a compiler, a BLAS and zlib, and Homebrew has no stb.
needs="
$compiler g++ gcc-c++
pkg-config pkg-config pkgconf-pkg-config pkgconf
cblas.h libopenblas-dev openblas-devel
stb/stb_image.h libstb-dev stb-devel
nlohmann/json.hpp nlohmann-json3-dev json-devel nlohmann-json
zlib.h zlib1g-dev zlib-devel
cairo/cairo.h libcairo2-dev cairo-devel cairo
libexif/exif-data.h libexif-dev libexif-devel libexif
unicode/ucnv.h libicu-dev libicu-devel icu4c
pcre2.h libpcre2-dev pcre2-devel pcre2
CLI/CLI.hpp libcli11-dev cli11-devel cli11
dlpack/dlpack.h libdlpack-dev dlpack-devel dlpack
doctest/doctest.h doctest-dev doctest-devel doctest"

present() {
    case $1 in
        cblas.h) pkg-config --exists openblas || [ -e /usr/include/openblas/cblas.h ] ;;
        *.h | *.hpp) printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" |
            $compiler -E $folders ${CXXFLAGS:-} -x c++ - ;;
        *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

missing=$(echo "$needs" | while read -r line; do
    [ -z "$line" ] || present "${line%% *}" || echo "$line" | cut -d' ' -f$column
done | xargs)

if [ -n "$missing" ] && [ -z "$install" ]; then
    echo "setup: found neither apt nor dnf. Please install what provides: $missing" >&2
    exit 1
fi
run() {
    echo "$sudo$*"
    $sudo "$@"
}
if [ -n "$missing" ]; then
    [ $column != 2 ] || run apt-get update -q
    run $install $missing
fi
if [ $column = 4 ] && ! present stb/stb_image.h; then
    echo "setup: Homebrew has no stb. Please run: git clone https://github.com/nothings/stb $brew/include/stb" >&2
    exit 1
fi
