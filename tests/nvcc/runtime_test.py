"""CUDA's runtime, and the mistakes that host code can make with it."""

import re
import subprocess

from support import HERE, Case, needs_full


class Runtime(Case):
    @needs_full
    def test_a_right_program_gets_no_report_with_a_gigabyte_of_addresses(self):
        limited = ["sh", "-c", 'ulimit -v 1000000 && exec "$0"', self.build("right_runtime.cu")]
        run = subprocess.run(limited, capture_output=True, text=True, timeout=300)
        self.assertEqual((run.returncode, run.stdout, run.stderr), (0, "", ""))

    def test_each_mistake_gets_one_report_at_its_line_and_fails_the_program(self):
        lines = (HERE / "host_mistakes.cu").read_text().splitlines()
        marks = [re.search(r";  // ([a-z-]+): (.*)", line) for line in lines]
        planted = [(number, *mark.groups()) for number, mark in enumerate(marks, 1) if mark]
        self.assertEqual(len(planted), 34)
        for number, name, kind in planted:
            with self.subTest(name):
                run = self.run_program("host_mistakes.cu", name)
                self.assertRegex(run.stderr, rf"\A\S*host_mistakes.cu:{number}: {kind}: .*\n\Z")
                self.assertIn("started\n", run.stdout)
                self.assertNotEqual(run.returncode, 0)

    def test_volatile_keeps_a_warp_in_step_without_the_checks(self):
        run = self.run_program("host_mistakes.cu", "in-step", TENSORF_CHECKS="0")
        self.assertEqual(run.stdout, "started\n64\n")

    def test_a_fault_in_a_kernel_fails_every_call_until_a_reset(self):
        run = self.run_program("host_mistakes.cu", "sticky")
        self.assertEqual(run.stdout, "started\ncudaErrorIllegalAddress 700 0\n")
        self.assertRegex(run.stderr, r"\A.*: out of bounds: .*\n    allocated at .*\n\Z")

    def test_a_fault_does_not_hide_the_failed_allocation_that_caused_it(self):
        run = self.run_program("host_mistakes.cu", "no-room")
        self.assertRegex(run.stderr, r"null pointer\n.*: failed call: .*MemoryAllocation\n\Z")

    @needs_full
    def test_a_long_queue_is_not_watched_but_what_follows_it_is(self):
        run = self.run_program("host_mistakes.cu", "long-queue")
        self.assertRegex(run.stderr, r"\Aemulator: .* unchecked .*\n.*: missing wait: .*\n\Z")

    def test_an_upload_and_a_download_overlap_only_in_two_streams(self):
        run = self.run_program("host_mistakes.cu", "overlap")
        one_stream, two_streams = map(float, run.stdout.split()[1:])
        self.assertAlmostEqual(two_streams / one_stream, 0.5, delta=0.1)
        self.assertEqual((run.returncode, run.stderr.count("model")), (0, 1))
