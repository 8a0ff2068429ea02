"""The checks inside kernels, and launches that are large."""

import itertools
import json
import os
import re
import subprocess
import unittest

from support import HERE, Case, needs_full

MISTAKES = "kernel_mistakes.cu"
CORES = os.sched_getaffinity(0)


def planted():
    """Each mistake's name, with the start of its report."""
    for number, line in enumerate((HERE / MISTAKES).read_text().splitlines(), 1):
        for name, kind in re.findall(r"([a-z-]+): ([a-z ]+)", line.partition("  // ")[2]):
            yield name, f"{MISTAKES}:{number}: {kind}: "


class Kernels(Case):
    def test_each_mistake_is_reported_at_its_line(self):
        self.assertEqual(len(dict(planted())), 26)
        for name, start in planted():
            if name != "long":
                with self.subTest(name):
                    ran = self.run_program(MISTAKES, name)
                    self.assertIn(start, ran.stderr.partition("\n")[0])
                    self.assertGreater(ran.returncode, 0)

    def test_an_unwritten_read_names_the_allocation_and_the_short_copy(self):
        lines = (HERE / MISTAKES).read_text().splitlines()
        ran = self.run_program(MISTAKES, "short-copy")
        for deed, call in ("allocated", "cudaMalloc"), ("copied to in part", "cudaMemcpy"):
            number = re.search(rf"\n    {deed} at .*:(\d+)", ran.stderr)[1]
            self.assertIn(call, lines[int(number) - 1])

    def test_the_first_block_that_fails_an_assert_is_reported_on_any_number_of_cores(self):
        ran = self.run_program(MISTAKES, "assert", TENSORF_CHECKS="0")
        self.assertIn("assert: block (90000, 0, 0), thread (0, 0, 0)", ran.stderr)
        self.assertEqual(ran.stdout, "cudaErrorAssert")

    def test_a_block_that_spins_for_a_later_one_is_told_without_the_checks_too(self):
        for name in "spins", "spins-volatile":
            ran = self.run_program(MISTAKES, name, TENSORF_CHECKS="0")
            self.assertRegex(ran.stderr, rf"^.*{dict(planted())[name]}.*cooperative launch.*\n$")

    @unittest.skipIf(len(CORES) < 2, "needs two cores")
    def test_checked_blocks_use_all_cores_and_give_what_one_core_gives(self):
        def run(deed, cores):
            os.sched_setaffinity(0, cores)
            ran = self.run_program("many_blocks.cu", str(deed), TENSORF_REPORT="many.json")
            output, _, runners = ran.stdout.rpartition("\n")
            return (ran.stderr, output, (self.folder / "many.json").read_text()), int(runners)

        self.build("many_blocks.cu")
        self.addCleanup(os.sched_setaffinity, 0, CORES)
        kinds = ["", *["race"] * 4, "unwritten", "missing wait", "race", "out of bounds"]
        for deed, kind in enumerate(kinds + [""] * 3):
            with self.subTest(deed):
                alone, runners = run(deed, [min(CORES)])
                self.assertEqual(runners, kind != "out of bounds")
                self.assertRegex(alone[0], rf"^\S+ {kind}: " if kind else "^$")
                self.assertNotIn("TENSORF_CHECKS", alone[0])  # so no block was left out
                together, runners = run(deed, sorted(CORES)[:2])
                self.assertEqual(together, alone)
                self.assertTrue(runners > 1 or kind == "out of bounds")
                # With many cores the very first trial reaches the deed, and may be undone.
                together, runners = run(deed, CORES)
                self.assertEqual(together, alone)
                self.assertTrue(runners > 1 or deed > 0)

    def test_a_repeated_launch_is_replayed_only_where_nothing_shows_it(self):
        ran = self.run_program("repeats.cu", TENSORF_CHECKS="0")
        self.assertEqual((ran.returncode, ran.stdout, ran.stderr), (0, "." * 8, ""))

    @unittest.skipIf(len(CORES) < 2, "needs two cores")
    def test_blocks_that_end_in_atomics_use_all_cores_and_keep_their_order(self):
        ran = self.run_program("late_atomics.cu", TENSORF_CHECKS="0")
        self.assertEqual((ran.returncode, ran.stdout, ran.stderr), (0, "", ""))

    @needs_full
    def test_what_only_an_unchecked_block_has_allocated_is_not_taken_for_the_hosts(self):
        for case in "late-malloc", "late-new":
            ran = self.run_program(MISTAKES, case)
            self.assertEqual((ran.returncode, ran.stderr.count("\n")), (0, 1), ran.stderr)
            self.assertIn("TENSORF_CHECKS=all", ran.stderr)

    def test_a_mistake_is_printed_once_however_often_it_is_launched(self):
        ran = self.run_program(MISTAKES, "repeats")
        self.assertEqual(re.findall(r"cu:\d+: (\w+): ", ran.stderr), ["race", "unwritten"])

    def test_a_racing_sum_loses_updates(self):
        self.assertIn(int(self.run_program(MISTAKES, "lost-updates").stdout), range(4, 100))

    def test_a_warp_goes_through_each_printf_together(self):
        for checks in "01":
            ran = self.run_program(MISTAKES, "prints", TENSORF_CHECKS=checks)
            self.assertEqual(ran.stdout, "only\na0.0 a0.1 b0.0 b0.1 only\na1.0 a1.1 b1.0 b1.1 ")

    @needs_full
    def test_a_long_launch_says_what_is_left_out_and_still_checks_its_last_block(self):
        ran = self.run_program(MISTAKES, "long")
        self.assertEqual(ran.stderr.count("TENSORF_CHECKS=all"), 1)
        self.assertIn(dict(planted())["long"] + "block (999, 0, 0), thread (99, 0, 0)", ran.stderr)

    @needs_full
    def test_the_checks_keep_within_a_limit_on_memory(self):
        command = ["sh", "-c", 'ulimit -v 400000 && "$0" wide', self.build(MISTAKES)]
        ran = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(ran.returncode, 0, ran.stderr)
        self.assertEqual(ran.stderr.count("more memory than the checks have room for"), 1)

    def test_right_kernels_get_no_report_with_or_without_the_checks(self):
        self.build("beyond_blocks.cu", "-rdc=true")
        for name, checks in itertools.product(("right_blocks.cu", "beyond_blocks.cu"), "01"):
            with self.subTest(name, checks=checks):
                ran = self.run_program(name, TENSORF_CHECKS=checks)
                self.assertEqual((ran.returncode, ran.stdout, ran.stderr), (0, "", ""))

    def test_a_kernel_has_one_entry_in_the_report_whoever_launches_it(self):
        self.build("beyond_blocks.cu", "-rdc=true")
        self.run_program("beyond_blocks.cu", TENSORF_REPORT="both.json")
        kernels = json.loads((self.folder / "both.json").read_text())["kernels"]
        self.assertEqual([one["all"]["count"] for one in kernels if one["name"] == "append"], [9])

    @needs_full
    def test_textures_give_the_values_of_the_programming_guide(self):
        ran = self.run_program("textures.cu")
        self.assertEqual((ran.returncode, ran.stdout, ran.stderr), (0, "", ""))
        ran = self.run_program("textures.cu", "beyond")
        self.assertRegex(ran.stderr, r"textures.cu:\d+: out of bounds: .* outside the surface")

    @needs_full
    def test_a_kernel_with_few_accesses_and_much_arithmetic_is_not_checked_for_ever(self):
        for case in "arithmetic", "one-block":
            ran = self.run_program(MISTAKES, case)
            self.assertEqual((ran.returncode, ran.stderr.count("TENSORF_CHECKS=all")), (0, 1))

    @needs_full
    def test_a_kernel_and_a_function_of_another_file_are_checked(self):
        (self.folder / "a.cu").write_text(
            "template <class T> __global__ void fill(T* x);\n"
            "__device__ void put(int* x) { x[4] = 1; }\n"
            "int main() { int* x; cudaMalloc(&x, 16); fill<<<1, 1>>>(x); }\n"
        )
        (self.folder / "b.cu").write_text(
            "__device__ void put(int* x);\n"
            "template <class T> __global__ void fill(T* x) { put(x); }\n"
            "template __global__ void fill(int*);\n"
        )
        built = self.nvcc("-rdc=true", "a.cu", "b.cu", "-o", "two")
        self.assertEqual(built.returncode, 0, built.stderr)
        ran = subprocess.run([self.folder / "two"], capture_output=True, text=True)
        self.assertRegex(ran.stderr, r"(?s)a.cu:2: out of bounds: .*called from .*b.cu:2")
