"""Times two builds of the command on one CPU core, such as the package against the native one.

    python3 scripts/compare_builds.py build/tensorf build/dist/tensorf [ROUNDS]

They take turns, and each case keeps its best time, since other work can only slow it down.
"""

import json
import subprocess
import sys
from statistics import geometric_mean

_OPTIONS = ["--device", "cpu", "--threads", "1", "--seconds", "0.02", "--json"]


def _microseconds(command: str, workload: str) -> dict[str, float]:
    run = subprocess.run([command, "bench", workload, *_OPTIONS], capture_output=True, check=True)
    return {row["case"]: row["ours_us"] for row in json.loads(run.stdout)["results"]}


def main() -> None:
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    commands, rounds = sys.argv[1:3], int(sys.argv[3]) if len(sys.argv) == 4 else 5
    for workload in ("mlp", "correlate", "beamform"):
        runs = [[_microseconds(command, workload) for command in commands] for _ in range(rounds)]
        ratios = []
        for case in runs[0][0]:
            first, second = (min(run[build][case] for run in runs) for build in (0, 1))
            ratios.append(second / first)
            print(f"{case:60}{first:12.1f} us{second:12.1f} us{ratios[-1]:7.2f}")
        print(f"{workload}: mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f}\n")


if __name__ == "__main__":
    main()
