"""Runs clang-tidy on many files, for a fraction of the time that it takes on each.

    python3 scripts/tidy.py CLANG_TIDY FILE... -- OPTION...

Nearly all of that time goes into headers, so a folder's files are joined and read as one. Joining
can cause complaints of its own, such as two helpers with one name. So a file that draws any
complaint is read again alone, and only that verdict counts.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_LAUNCH = re.compile(r"<<<((?:[^;<]|<<?[^;<])*?)>>>")
_COMPLAINT = re.compile(r"^(?P<file>\S+):(?P<line>\d+):\d+: (fatal )?error: .*", re.MULTILINE)
_ROOT = Path(__file__).resolve().parent.parent
_HEADERS_WITH_LAUNCHES = ["lessons/gpu_matmul/fragments.cuh", "examples/my_kernel.cu"]


def _source(file: Path) -> str:
    """CUDA is read as C++, so a kernel's launch is spelt as the emulator spells it."""
    if file.match("tests/nvcc/*.cu"):  # these have every spelling
        with tempfile.NamedTemporaryFile("w+") as copy:
            Path(copy.name).write_text(file.read_text())
            subprocess.run([_ROOT / "emulator/rewrite", copy.name], check=True)
            return Path(copy.name).read_text()
    return _LAUNCH.sub(r"->*::tensorf::detail::emulator::Chevrons(\1)", file.read_text())


def _joined(files: list[Path]) -> list[tuple[Path, str]]:
    """The lines of all the files, each with the file that it came from."""
    lines = []
    for number, file in enumerate(files):
        own = _source(file).splitlines()
        if file.parts[0] in ("lessons", "tests"):  # its names and `using` must not reach the next
            start = 1 + max(i for i, line in enumerate(own) if line.startswith("#include"))
            own[start:] = [f"namespace file{number} {{", *own[start:], "}"]
        lines += [(file, line) for line in own]
    return lines


class _Tidy:
    def __init__(self, program: str, options: list[str]) -> None:
        self._command = [program, "--quiet", f"--config-file={_ROOT / '.clang-tidy'}"]
        self._options = ["--", "-x", "c++", "-ferror-limit=0", *options]

    def _complaints(self, text: str, name: str) -> str:
        """Nothing if the text is clean. The messages call it by the name."""
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "copy.cpp")
            copy.write_text(text)
            for header in _HEADERS_WITH_LAUNCHES:  # found beside the copy, before the originals
                Path(folder, header).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, header).write_text(_source(_ROOT / header))
            command = [*self._command, str(copy), *self._options]
            run = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if run.returncode == 0:
            return ""
        return (run.stdout or f"{name}: clang-tidy failed\n{run.stderr}").replace(str(copy), name)

    def alone(self, file: Path) -> str:
        return self._complaints(_source(file), str(file))

    def together(self, files: list[Path]) -> str:
        if len(files) == 1:
            return self.alone(files[0])
        lines = _joined(files)
        complaints = self._complaints("".join(line + "\n" for _, line in lines), "joined")
        if not complaints:
            return ""

        suspects, in_headers, whole = set(), "", "file not found" not in complaints
        found = list(_COMPLAINT.finditer(complaints))
        for complaint in found:
            if complaint["file"] == "joined":
                suspects.add(lines[int(complaint["line"]) - 1][0])
            else:
                in_headers += complaint[0] + "\n"
        if not found or not whole or "[clang-diagnostic-error]" in in_headers:
            print(f"  slow: {files[0].parent}/ cannot be read as one: {complaints.splitlines()[0]}")
            suspects, in_headers = set(files), ""
        return in_headers + "".join(map(self.alone, sorted(suspects)))


def main() -> int:
    split = sys.argv.index("--")
    tidy = _Tidy(sys.argv[1], sys.argv[split + 1 :])
    groups = defaultdict(list)
    for file in map(Path, sys.argv[2:split]):
        program = re.search(r"\bint main\(", file.read_text(), re.MULTILINE)
        alone = program or file.match("fast/radio/*.cu")  # these two have names in common
        folder = Path("lessons") if file.match("lessons/*/[0-9]*") else file.parent
        groups[file if alone else folder].append(file)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        largest_first = sorted(groups.values(), key=len, reverse=True)
        complaints = "".join(pool.map(tidy.together, largest_first))
    print(complaints, end="")
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
