"""TENSORF_REPORT, and the model of time."""

import itertools
import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

from support import HERE, NVCC, Case, needs_full


def line_with(name, text):
    lines = (HERE / name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


class Page(HTMLParser):
    """The elements of a page, and its text."""

    def __init__(self, data):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(data.decode())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def values(self, attribute):
        return [found[attribute] for _, found in self.elements if attribute in found]


class Reporting(Case):
    def report(self, name, *arguments, to="out.json", **variables):
        self.result = self.run_program(name, *arguments, TENSORF_REPORT=to, **variables)
        data = (self.folder / to).read_bytes()
        return json.loads(data.decode()) if to.endswith(".json") else Page(data)


class Lesson(Reporting):
    NAME = "right_transpose.cu"

    def test_events_show_what_a_timing_lesson_was_written_to_show(self):
        result = self.run_program(self.NAME)
        self.assertEqual(result.returncode, 0, result.stderr)
        time = {name: float(value) for name, value in map(str.split, result.stdout.splitlines())}
        self.assertAlmostEqual(time["aligned"], time["offset8"], places=3)
        for order in ("aligned", "offset1", "stride2", "stride8"), ("padded", "tiled", "naive"):
            for faster, slower in itertools.pairwise(order):
                self.assertLess(time[faster] * 1.005, time[slower], (faster, slower))

    def test_each_line_has_its_counts_and_one_warps_addresses(self):
        report = self.report(self.NAME)
        self.assertEqual((report["problems"], report["notes"]), ([], []))
        kernels = {kernel["name"]: kernel for kernel in report["kernels"]}
        self.assertEqual(list(kernels), ["gather", "naive", "tiled<0>", "tiled<1>"])
        warps = 128 * 128 // 32

        def row(kernel, access):
            return next(it for it in kernels[kernel]["lines"] if it["access"] == access)

        store = row("naive", "global store")
        self.assertEqual(store["line"], line_with(self.NAME, "= value;"))
        self.assertEqual((store["requests"], store["sectors"]), (warps, 32 * warps))
        self.assertEqual(
            [at - store["example"][0] for at in store["example"]], [512 * i for i in range(32)]
        )
        self.assertEqual(row("tiled<0>", "shared load")["bank_conflicts"], 31 * warps)
        self.assertEqual(row("tiled<1>", "shared load")["bank_conflicts"], 0)
        sectors = [launch["sectors"] // 64 - 4 for launch in kernels["gather"]["launches"]]
        self.assertEqual(sectors, [4, 5, 4, 8, 32])
        printed = float(self.result.stdout.split()[-1])
        self.assertAlmostEqual(
            kernels["tiled<1>"]["all"]["modelled_seconds"]["total"] * 1e6, printed, places=2
        )

    def test_the_page_draws_sectors_and_banks_and_loads_nothing(self):
        page = self.report(self.NAME, to="out.html")
        self.assertIn("uses 128 bytes, and moves 32 sectors", page.text)
        self.assertIn("This warp takes 32 passes", page.text)
        self.assertIn("This warp takes 1 pass.", page.text)
        self.assertEqual(page.values("src"), [])
        self.assertLessEqual(set(page.values("href")), {"#" + it for it in page.values("id")})

    def test_without_checks_it_says_that_nothing_was_counted(self):
        report = self.report(self.NAME, TENSORF_CHECKS="0")
        self.assertIn("TENSORF_CHECKS=0", report["notes"][0])
        self.assertIn("a guess", self.result.stderr)
        self.assertEqual([kernel["lines"] for kernel in report["kernels"]], [[]] * 4)
        self.assertGreater(float(self.result.stdout.split()[-1]), 0)


@needs_full
class Endings(Reporting):
    NAME = "reported.cu"

    def test_a_race_is_listed_once_with_both_sides(self):
        report = self.report(self.NAME, "race")
        (race,) = report["problems"]
        self.assertEqual(
            {race["at"]["line"], race["other"]["line"]},
            {line_with(self.NAME, "WRITE"), line_with(self.NAME, "READ")},
        )
        self.assertEqual(race["at"]["thread"][0] + race["other"]["thread"][0], 63)
        page = self.report(self.NAME, "race", to="out.html")
        self.assertIn("the other side", page.text)
        self.assertGreaterEqual(page.values("class").count("line blamed"), 2)

    def test_it_is_written_however_the_program_ends(self):
        for mode in "fault", "exit", "crash", "assert":
            with self.subTest(mode):
                report = self.report(self.NAME, mode)
                self.assertNotEqual(self.result.returncode, 0)
                self.assertEqual(report["kernels"][0]["name"], "fill")
                if mode == "fault":
                    self.assertEqual(
                        report["problems"][0]["at"]["line"], line_with(self.NAME, "FILL")
                    )
                if mode == "assert":
                    self.assertIn("ended early", report["notes"][0])

    def test_idle_multiprocessors_contended_atomics_and_pageable_memory_cost_time(self):
        report = self.report(self.NAME, "times")
        self.assertEqual([it["name"] for it in report["kernels"]], ["fill", "count<int>"])
        for kernel in report["kernels"]:
            good, bad = (it["modelled_seconds"]["total"] for it in kernel["launches"])
            self.assertGreater(bad, 2 * good, kernel["name"])
        calls = {call["name"]: call["modelled_seconds"] for call in report["calls"]}
        self.assertLess(
            calls["cudaMemcpy to the host"], calls["cudaMemcpy to the host, not pinned"]
        )

    def test_blocks_that_were_left_out_are_told_and_scaled_up(self):
        report = self.report(self.NAME, "large")
        self.assertEqual(self.result.returncode, 0, self.result.stderr)
        self.assertRegex(report["notes"][0], "fill: only .* of 7,232 blocks")
        _, whole, *_, part = report["kernels"][0]["launches"]
        self.assertEqual((whole["checked_blocks"], part["checked_blocks"]), (1024, 2))
        self.assertEqual(part["sectors"], 12 * 2**20 * 4 // 32)
        self.assertEqual(part["modelled_seconds"], whole["modelled_seconds"])

    def test_a_bad_name_is_told_at_the_start_and_no_other_file_is_overwritten(self):
        (self.folder / "folder.html").mkdir()
        for name in "mine.cu", "mine.json":
            (self.folder / name).write_text("{}")
        for name, reason in [
            ("mine.cu", "must end in .html or .json"),
            ("mine.json", "is not a report"),
            ("folder.html", "not an ordinary file"),
            ("nowhere/out.html", "No such file"),
        ]:
            result = self.run_program(self.NAME, "race", TENSORF_REPORT=name)
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn(reason, result.stderr)
        self.assertEqual({it.read_text() for it in self.folder.glob("mine.*")}, {"{}"})


@needs_full
class OddSource(Case):
    FILE = "a <b>&'é.cu"
    TEXT = "\t// </script></code><img src=x> &lt; \"'\\ \x1b[0m é 🙂 "
    BROKEN = b"\xff \xc0\xaf \xed\xa0\x80 \xe2\x82"

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        lines = [
            b"__global__ void k(int* x) { *x = 1; }" + cls.TEXT.encode() + cls.BROKEN,
            b"int main() { int* x; cudaMalloc(&x, 4); k<<<1, 1>>>(x); }",
        ]
        for folder in "source", "far/away":
            (cls.folder / folder).mkdir(parents=True)
        cls.source = cls.folder / "source" / cls.FILE
        cls.source.write_bytes(b"\r\n".join(lines))
        subprocess.run([NVCC, cls.FILE, "-o", "../far/away/app"], cwd=cls.source.parent, check=True)

    def written(
        self,
        name,
    ):
        variables = os.environ | {"TENSORF_REPORT": str(self.folder / name)}
        subprocess.run([self.folder / "far/away/app"], cwd=self.folder, env=variables, check=True)
        return (self.folder / name).read_bytes()

    def check_page(self, page):
        self.assertIn(
            self.TEXT.replace("\x1b", "␛") + self.BROKEN.decode(errors="replace")[:7], page.text
        )
        self.assertIn(self.FILE, page.text)
        self.assertFalse({"img", "script"} & {tag for tag, _ in page.elements})

    def test_source_text_stays_text(self):
        self.check_page(Page(self.written("out.html")))
        (source,) = json.loads(self.written("out.json").decode())["sources"]
        self.assertEqual(source["file"], self.FILE)
        self.assertIn(self.TEXT, source["lines"][0])
        self.assertTrue(source["lines"][0].endswith("\ufffd"))

    def test_a_source_that_has_changed_or_gone_is_told(self):
        kept = self.folder / "kept"
        self.source.rename(kept)
        self.addCleanup(kept.rename, self.source)
        page = Page(self.written("out.html"))
        self.assertIn("was not found", page.text)
        self.assertIn("global store", page.text)
        shutil.copy(kept, self.source)
        self.assertIn("has changed", Page(self.written("out.html")).text)
