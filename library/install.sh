#!/bin/sh
# Installs tensorf from the folder that holds this script, or removes it:
#
#     ./install.sh [--uninstall] [PREFIX]
#
# PREFIX is /usr/local unless it is given, here or in the environment. $DESTDIR goes before it.
set -eu

uninstall=
if [ "${1:-}" = --uninstall ]; then uninstall=1 && shift; fi
case $#:${1:-} in
    0: | 1:[!-]*) ;;
    *) echo "usage: $0 [--uninstall] [PREFIX]" >&2 && exit 2 ;;
esac
prefix=${1:-${PREFIX:-/usr/local}}
case $prefix in "~" | "~/"*) prefix=$HOME${prefix#?} ;; esac  # not every shell expands PREFIX=~
from=$(dirname "$0") to=${DESTDIR:-}$prefix

# The last five are folders that hold nothing but ours.
parts="bin/tensorf bin/tensorf-nvcc lib/libtensorf.a lib/pkgconfig/tensorf.pc lib/pkgconfig/tensorf-single.pc
    include/tensorf.h include/tensorf lib/tensorf lib/cmake/tensorf share/tensorf share/doc/tensorf"

fail() {
    echo "tensorf: $*" >&2
    exit 1
}
cannot_write() { fail "cannot write to $to; use sudo, or a PREFIX such as \$HOME/.local"; }

if [ -n "$uninstall" ]; then
    [ -e "$to/bin/tensorf" ] || fail "nothing is installed in $to"
    for part in $parts; do rm -rf "${to:?}/$part" || cannot_write; done
    echo "removed tensorf from $to"
    exit
fi

[ -e "$from/bin/tensorf" ] || fail "this script comes with a package; in the source, use make install"
umask 022
# Everything is copied before anything is replaced, so a full disk leaves an earlier version whole.
trap 'for part in $parts; do rm -rf "$to/$part.new"; done 2>/dev/null || true' EXIT
for part in $parts; do
    mkdir -p "$(dirname "$to/$part")" && rm -rf "$to/$part.new" &&
        cp -RP "$from/$part" "$to/$part.new" || cannot_write
done
for part in $parts; do
    rm -rf "${to:?}/$part"
    mv "$to/$part.new" "$to/$part"
done
echo "installed tensorf in $to"

missing=$(ldd "$to/bin/tensorf" 2>/dev/null | awk '/not found/ { print $1 }' | xargs)
[ -z "$missing" ] || echo "The command also needs $missing: see $to/share/doc/tensorf/docs/building.md" >&2
