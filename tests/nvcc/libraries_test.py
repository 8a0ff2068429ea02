"""CUDA's device functions and libraries. Each program checks its own results."""

from support import HERE, Case, needs_full


class Libraries(Case):
    @classmethod
    def build(cls, name):
        return super().build(name, *["-lcublas"] * ("cublas" in name))

    def right(self, name):
        ran = self.run_program(name)
        self.assertEqual((ran.returncode, ran.stdout, ran.stderr), (0, "", ""))

    def reports(self, name, argument, call, kind, details):
        """The report names the last line of the program that has `call` in it."""
        lines = (HERE / name).read_text().splitlines()
        line = max(number for number, text in enumerate(lines, 1) if call in text)
        ran = self.run_program(name, argument)
        self.assertRegex(ran.stderr, f"{name}:{line}: {kind}: .*{details}")
        return ran.stdout

    def test_device_functions_give_what_cuda_defines(self):
        self.right("right_functions.cu")

    def test_a_fragment_is_loaded_through_the_checks(self):
        for leading, kind, details in [
            ("20", "misaligned", "multiple of 16 bytes, not 40"),
            ("128", "out of bounds", "which has 2048"),
            ("16", "unwritten", ""),
        ]:
            self.reports("right_functions.cu", leading, "load_matrix_sync(left", kind, details)

    def test_a_trap_ends_the_launch(self):
        self.reports("right_functions.cu", "trap", "__trap()", "trap", "")

    def test_inline_ptx_does_what_its_manual_says_and_is_checked(self):
        self.right("right_ptx.cu")
        self.reports("right_ptx.cu", "long", "ld.global.nc", "out of bounds", "reads 16 bytes")

    @needs_full
    def test_cufft_gives_the_sums_that_define_it(self):
        self.right("right_cufft.cu")
        self.reports("right_cufft.cu", "short", "cufftExecC2C(", "out of bounds", "the output")

    @needs_full
    def test_cublas_gives_exact_results_for_small_integers(self):
        self.right("right_cublas.cu")

    @needs_full
    def test_cublas_refuses_wrong_operands_at_their_line(self):
        for argument, call, kind, details, status in [
            ("leading", "cublasSgemm(", "cuBLAS", "2 columns of 2.* dimension is 1", 7),
            ("long", "cublasSscal(", "out of bounds", "20 bytes.* has 16", 13),
            ("host", "cublasSaxpy(", "host pointer", "the first operand", 13),
        ]:
            printed = self.reports("right_cublas.cu", argument, call, kind, details)
            self.assertEqual(printed, f"{status}\n")

    @needs_full
    def test_thrust_cub_and_curand_give_known_results(self):
        self.right("right_thrust.cu")

    @needs_full
    def test_thrust_throws_at_a_wrong_range(self):
        for argument, call, kind, details in [
            ("short", "inclusive_scan(", "out of bounds", "16 bytes.* has 12"),
            ("host", "scatter(", "host pointer", "an indexed element"),
        ]:
            printed = self.reports("right_thrust.cu", argument, call, kind, details)
            self.assertEqual(printed, "thrown\n")
