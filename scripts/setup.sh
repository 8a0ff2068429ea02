#!/bin/sh
# Installs the system packages that the build lacks, saying what it runs. CUDA is optional, and
# is left to you.
set -eu

compiler=${CXX:-c++}
if command -v apt-get >/dev/null; then column=2 install="apt-get install -y --no-install-recommends"
elif command -v dnf >/dev/null; then column=3 install="dnf install -y"
else column=1 install=
fi

# What to look for (a command or a header), then its package for apt and for dnf.
needs="
$compiler g++ gcc-c++
pkg-config pkg-config pkgconf-pkg-config
cblas.h libopenblas-dev openblas-devel
stb/stb_image.h libstb-dev stb-devel
nlohmann/json.hpp nlohmann-json3-dev json-devel
zlib.h zlib1g-dev zlib-devel
cairo/cairo.h libcairo2-dev cairo-devel
libexif/exif-data.h libexif-dev libexif-devel
unicode/ucnv.h libicu-dev libicu-devel
CLI/CLI.hpp libcli11-dev cli11-devel
dlpack/dlpack.h libdlpack-dev dlpack-devel
doctest/doctest.h doctest-dev doctest-devel"

present() {
    case $1 in
        cblas.h) pkg-config --exists openblas || [ -e /usr/include/openblas/cblas.h ] ;;
        *.h | *.hpp) printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" |
            $compiler -E ${CXXFLAGS:-} -x c++ - ;;
        *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

missing=$(echo "$needs" | while read -r line; do
    [ -z "$line" ] || present "${line%% *}" || echo "$line" | cut -d' ' -f$column
done | xargs)
[ -n "$missing" ] || exit 0

if [ -z "$install" ]; then
    echo "setup: found neither apt nor dnf. Please install what provides: $missing" >&2
    exit 1
fi
[ "$(id -u)" = 0 ] && sudo= || sudo="sudo "
run() {
    echo "$sudo$*"
    $sudo "$@"
}
[ $column != 2 ] || run apt-get update -q
run $install $missing
