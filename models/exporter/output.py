"""Puts a model's bytes where a name leads, as cp would, and by the rules of io/file.cpp."""

import errno
import os
import re
import secrets
import stat
from pathlib import Path

MAX_LINKS = 64  # more than the system follows, which then names the loop
HEAD_BYTES = 1 << 20  # which hold any model's header


def write_file(path: Path, contents: bytes) -> None:
    """A failure leaves an earlier file whole."""
    descriptor = _descriptor_named_by(path)
    if descriptor is not None or (path.exists() and not path.is_file()):  # a pipe or a device
        with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
            stream.write(contents)
        return
    try:
        old = path.stat()
    except FileNotFoundError:
        _rename_over(path, contents, None)
        return
    if not old.st_mode & 0o222:  # for root too, whom the system would let write
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    with path.open("r+b") as file:
        _require_model(path, file.read(8 + HEAD_BYTES))
        if old.st_nlink == 1:
            # The folder may be closed, the owner another, or the file mounted by itself.
            try:
                _rename_over(path, contents, old)
                return
            except OSError as failure:
                if failure.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY):
                    raise
        _write_over(file.fileno(), contents, old.st_size)


def _descriptor_named_by(path: Path) -> int | None:
    """1 for /dev/fd/1, and for a link to it, such as /dev/stdout."""
    for _ in range(MAX_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _require_model(path: Path, head: bytes) -> None:
    """Even a bare state dict is another kind of file: it may be the only copy of the training."""
    is_model = head[8:9] == b"{" and b'"tensorf.version"' in head
    is_text = not re.search(rb"[\0-\x08\x0e-\x1f]", head)  # as a Git LFS pointer is
    if head and not is_model and not (is_text and path.suffix == ".safetensors"):
        words = "this is no tensorf model; choose another name, or remove the file first"
        raise OSError(errno.EEXIST, words)


def _rename_over(path: Path, contents: bytes, old: os.stat_result | None) -> None:
    path = path.resolve()
    partial = path.with_name(f".tensorf-{secrets.token_hex(4)}")
    file = partial.open("xb")
    try:
        with file:
            if old is not None and hasattr(os, "fchown"):
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write_over(descriptor: int, contents: bytes, size: int) -> None:
    """The file grows first, so that a full disk leaves it as it was."""

    def put(at: int, end: int) -> None:
        os.lseek(descriptor, at, os.SEEK_SET)
        while at < end:
            at += os.write(descriptor, memoryview(contents)[at:end])
        os.fsync(descriptor)

    try:
        put(size, len(contents))
    except BaseException:
        os.ftruncate(descriptor, size)
        raise
    put(0, min(size, len(contents)))
    os.ftruncate(descriptor, len(contents))
