# What mnist.sh and gpt2.sh share. They set name, title, mirror and folder, and define `contents FILE`,
# which prints the bytes that a sum is of.

fail() {
    echo "$name: $*" >&2
    exit 1
}
sum() { contents "$1" 2>/dev/null | { sha256sum 2>/dev/null || shasum -a 256; } | cut -d' ' -f1; }
download() {
    if command -v curl >/dev/null; then curl -fL --progress-bar -o "$2" "$1"
    elif command -v wget >/dev/null; then wget -q --show-progress -O "$2" "$1"
    else fail "downloading needs curl or wget"
    fi
}

# Reads lines of a SHA-256 sum and a file's name.
download_all() {
    mkdir -p "$folder"
    while read -r expected each; do
        file=$folder/$each
        [ "$(sum "$file")" != "$expected" ] || continue
        trap 'rm -f "$file.part"' EXIT
        trap 'exit 1' INT TERM
        echo "download $mirror/$each"
        download "$mirror/$each" "$file.part" || fail "$mirror/$each: the download failed"
        [ "$(sum "$file.part")" = "$expected" ] || fail "$mirror/$each: its SHA-256 sum is not $title's"
        mv "$file.part" "$file"
    done
}
