#!/bin/sh
# Downloads MNIST (LeCun, Cortes and Burges) to data/mnist. A file gets its name only once its sum
# is right. MNIST_URL names another mirror, and MNIST_DIR another folder.
set -eu

mirror=${MNIST_URL:-https://ossci-datasets.s3.amazonaws.com/mnist}
folder=${MNIST_DIR:-data/mnist}

fail() {
    echo "mnist: $*" >&2
    exit 1
}
# Of the unpacked bytes, because mirrors do not all compress alike.
sum() { gzip -dc "$1" 2>/dev/null | { sha256sum 2>/dev/null || shasum -a 256; } | cut -d' ' -f1; }
download() {
    if command -v curl >/dev/null; then curl -fsSL -o "$2" "$1"
    elif command -v wget >/dev/null; then wget -q -O "$2" "$1"
    else fail "downloading needs curl or wget"
    fi
}

mkdir -p "$folder"
while read -r expected name; do
    file=$folder/$name
    [ "$(sum "$file")" != "$expected" ] || continue
    trap 'rm -f "$file.part"' EXIT
    echo "download $mirror/$name"
    download "$mirror/$name" "$file.part" || fail "$mirror/$name: the download failed"
    [ "$(sum "$file.part")" = "$expected" ] || fail "$mirror/$name: its SHA-256 sum is not MNIST's"
    mv "$file.part" "$file"
done <<SUMS
0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7 t10k-images-idx3-ubyte.gz
ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2 t10k-labels-idx1-ubyte.gz
ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db train-images-idx3-ubyte.gz
65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5 train-labels-idx1-ubyte.gz
SUMS
