#!/bin/sh
# Lays out the files of an installation in a temporary folder, and then installs or packs them:
#
#     library/package.sh COMMAND LIBRARY SINGLE_HEADER HEADERS EMULATOR LINK_OPTIONS install
#     library/package.sh COMMAND LIBRARY SINGLE_HEADER HEADERS EMULATOR LINK_OPTIONS tarball FOLDER MACHINE
set -eu
command=$1 library=$2 single=$3 headers=$4 emulator=$5 libs=$6 action=$7
version=$("$command" --version | cut -d' ' -f2)
name=tensorf-$version-linux-${9:-}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/$name
umask 022

# Copies files or folders into the folder $1 of the installation.
put() {
    folder=$root/$1
    shift
    mkdir -p "$folder" && cp -R "$@" "$folder"
}
put . library/install.sh
put bin "$command"
put lib "$library"
put lib/tensorf "$emulator"
ln -s ../lib/tensorf/emulator/nvcc "$root/bin/tensorf-nvcc"
put include "$single" "$headers"
put share/tensorf/models models/digits.safetensors
put share/tensorf/models/samples models/samples/*.jpg models/samples/*.png
put share/tensorf/models models/export.py models/model_file.py
put share/tensorf/models/exporter models/exporter/*.py
put share/doc/tensorf README.md CHANGELOG.md LICENSE docs
put lib/pkgconfig library/*.pc
put lib/cmake/tensorf library/*.cmake
sed -i "s|@VERSION@|$version|; s|@LIBS@|$libs|" "$root"/lib/pkgconfig/* "$root"/lib/cmake/tensorf/*
chmod -R u+w,a+rX "$root"

if [ "$action" = install ]; then
    "$root/install.sh"
else
    ln -s share/doc/tensorf/docs/building.md "$root/README.md"
    tar -C "$scratch" --owner=0 --group=0 --sort=name -czf "$8$name.part" "$name"
    mv "$8$name.part" "$8$name.tar.gz"
    echo "write $8$name.tar.gz"
fi
