"""The command itself: its options, launches' spellings, and what it refuses."""

import os
import shutil
import subprocess
import unittest
from unittest import mock

from support import HERE, NVCC, Case, needs_full

needs_clang = unittest.skipUnless(shutil.which("clang++"), "needs clang++")
KERNEL = "__global__ void fill(int* x) { *x = VALUE; }\n"
CALLER = """int filled() {
    int* x;
    cudaMallocManaged(&x, 4);
    fill<<<1, 1>>>(x);
    cudaDeviceSynchronize();
    return *x;
}
"""


class Driver(Case):
    def setUp(self):
        self.scratch = self.folder / "for scratch"
        self.scratch.mkdir(exist_ok=True)
        variables = mock.patch.dict(os.environ, TMPDIR=str(self.scratch))
        variables.start()
        self.addCleanup(variables.stop)

    def tearDown(self):
        self.assertEqual(list(self.scratch.iterdir()), [])

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return name

    def succeeds(self, *words):
        result = self.nvcc(*words)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def refusal(self, *words):
        result = self.nvcc("-o", "refused", *words)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertFalse((self.folder / "refused").exists())
        return result.stderr.splitlines()

    def assert_one_line(self, pattern, *words):
        lines = self.refusal(*words)
        self.assertEqual(len(lines), 1, lines)
        self.assertRegex(lines[0], pattern)

    def assert_sides_differ(self, *options):
        self.succeeds(HERE / "two_sides.cu", *options)
        for checks in "01":
            with mock.patch.dict(os.environ, TENSORF_CHECKS=checks):
                self.assertEqual(subprocess.check_output(self.folder / "a.out"), b"2 1 1 1")

    @needs_full
    def test_the_host_and_the_device_each_take_their_own_branch(self):
        self.assert_sides_differ()

    @needs_full
    @needs_clang
    def test_the_host_and_the_device_each_take_their_own_branch_with_clang(self):
        self.assert_sides_differ("-ccbin", "clang++")

    @needs_full
    def test_a_shuffle_without_a_mask_compiles_only_for_an_old_gpu(self):
        text = """
        __global__ void k() { if (threadIdx.x < 2) printf("%d", __shfl_xor(threadIdx.x, 1)); }
        int main() { k<<<1, 32>>>(); cudaDeviceSynchronize(); }"""
        source = self.write("old.cu", text)
        self.assertEqual(self.succeeds(source, "-arch=sm_61", "-run"), "10")
        self.assert_one_line("use __shfl_xor_sync", source, "-arch=sm_120")

    @needs_full
    def test_a_global_may_have_the_name_of_a_standard_algorithm(self):
        text = "#include <iostream>\nusing namespace std;\nint count, search = count;\n"
        self.succeeds("-c", self.write("names.cu", text))

    def test_the_language_is_cpp17_unless_a_later_one_is_asked_for(self):
        source = self.write("version.cpp", "__cplusplus")
        self.assertIn("201703L", self.succeeds("-E", source, "-std=c++11"))
        self.assertIn("202002L", self.succeeds("-E", source, "-std=c++20"))

    def test_launches_run_in_every_spelling(self):
        self.succeeds("-O2", "-arch=sm_80", "--extended-lambda", "-run", HERE / "right_launches.cu")

    @needs_full
    @needs_clang
    def test_launches_run_in_every_spelling_with_clang(self):
        self.succeeds("-ccbin", "clang++", "-run", HERE / "right_launches.cu")

    def test_help_and_version_need_no_file(self):
        self.assertIn("-Xcompiler", self.succeeds("--help"))
        self.assertRegex(self.succeeds("--version"), r"release \d+\.\d+")

    def test_a_wrong_command_gets_one_line(self):
        source = self.write("empty.cu", "")
        self.assert_one_line("unknown option --frobnicate", source, "--frobnicate")
        self.assert_one_line("-ptx is not possible", "-ptx", source)
        self.assert_one_line("-arch needs a value", source, "-arch")
        self.assert_one_line("absent.cu: there is no such file", "absent.cu")
        self.assert_one_line("would overwrite", source, "-o", source)
        self.assert_one_line("only one file", "-c", source, source)
        self.assert_one_line("no input files")

    def test_options_reach_the_compiler_in_all_their_spellings(self):
        self.write("it's here/a.h", "#define A 1\n")
        self.write("b.h", "#define B 2\n")
        source = self.write("sum.c", "#include <a.h>\nA B C D E F\n")
        text = self.succeeds(
            *["-E", source, "--include-path=nowhere,it's here", "-include", "b.h", '-DC="x  $y"'],
            *["-D", "D=4", "-DF", "-UF", "-Xcompiler", "-Wall -DE=5,-P", "-std", "c++11", "-m64"],
            *["-gencode", "arch=compute_80,code=sm_80", "-Xptxas=-v", "-lineinfo", "-rdc=true"],
        )
        self.assertEqual(text.strip(), '1 2 "x  $y" 4 5 F')
        self.assertRegex(self.succeeds("-MM", source, "-I", "it's here"), r"^sum.o: sum.c .*/a.h")

    def test_a_toolkit_is_never_read(self):
        for name in "cuda_runtime_api.h", "cuda_runtime.h", "cusparse.h":
            self.write(f"toolkit/include/{name}", "// Copyright NVIDIA Corporation\n")
        source = self.write("fft.cu", "#include <cuda_runtime.h>\n#include <cusparse.h>\n")
        self.assert_one_line("fft.cu.*no <cusparse.h>", source, "-Itoolkit/include")
        with mock.patch.dict(os.environ, CPATH="toolkit/include"):
            self.assert_one_line("fft.cu.*no <cusparse.h>", source)

    @needs_full
    def test_what_is_missing_gets_one_line(self):
        for text, words in {
            "#include <cuda_absent.h>": "<cuda_absent.h> is not found",
            "texture<float, 1, cudaReadModeElementType> old;": "no texture references",
            "#include <cub/absent.cuh>": "<cub/absent.cuh> is not found",
            "#include <cub/cub.cuh>\nauto a = cub::DeviceSelect::If();": "DeviceSelect is not",
            "#include <cub/cub.cuh>\nvoid f() { cub::BlockScan<int, 8> a; }": "BlockScan is not",
            "#include <curand_kernel.h>\ncurandStateMRG32k3a a;": "curandStateMRG32k3a is not",
            "#include <cuda.h>\nvoid f() { cuMemAlloc(0, 4); }": "cuMemAlloc is not declared",
            "int main() { cudaFrobnicate(); cudaFrobnicate(1); }": "cudaFrobnicate is not declared",
            '__global__ void k(int* x) { asm("bfind.u32 %0, 1;" : "=r"(*x)); }': "PTX: bfind$",
            '__global__ void k() { asm volatile("bar.sync 1, 64;"); }': "PTX: bar$",
            '__global__ void k() { asm volatile("exit;"); }': "inline PTX",
            "__global__ void k(int*) {} int main() { k<<<1, 1>>>(1.5); }": "do not fit the kernel",
            "__global__ int k() { return 1; } int main() { k<<<1, 1>>>(); }": "must return void",
        }.items():
            with self.subTest(text), mock.patch.dict(os.environ, TENSORF_CLANG=""):
                source, line = self.write("lack.cu", f"\n{text}\n"), 2 + text.count("\n")
                self.assert_one_line(f"^lack.cu:{line}:.*{words}", source)

    @needs_full
    @needs_clang
    def test_code_on_the_wrong_side_is_refused_at_its_line(self):
        lines = [
            "int onHost(int x) { return x; }",
            "__device__ int onDevice(int x) { return x; }",
            "int variable; const float constant = 2;",
            "struct Thing { int get() { return 1; } };",
            "__host__ __device__ int both(int x) { return abs(x) + sqrtf(constant); }",
            '__global__ void right(int* x) { printf("%d", both(onDevice(min(*x, 1)))); }',
            "__global__ void a(int* x) { x[threadIdx.x] = onHost(blockDim.x); }  // wrong",
            "__global__ void b(int* x) { *x = variable; }  // wrong",
            "__global__ void c(int* x) { *x = rand(); }  // wrong",
            "__global__ void d(int* x) { *x = Thing().get(); }  // wrong",
            "int e() { return onDevice(1); }  // wrong",
            "void f() { right(nullptr); }  // wrong",
            "struct Sum { Sum() {} Sum operator+(Sum) { return {}; } void operator()() {} };",
            "struct Both { __host__ __device__ Both() {} Both(int) {} }; struct End { ~End() {} };",
            "__global__ void h() { Sum sum; }  // wrong",
            "__global__ void i(Sum sum) { sum + sum; }  // wrong",
            "template <class T> __global__ void j(T call) { call(); }  // wrong",
            "__global__ void k() { Both one(1); }  // wrong",
            "__global__ void l() { End end; }  // wrong",
            "__global__ void m() { Both none; __shared__ Sum sums[2]; } __device__ Sum global;",
            "void n() { j<<<1, 1>>>(Sum()); }",
            "int g() { right<<<1, 1>>>(nullptr); return sizeof(onDevice(1)) + both(1); }",
        ]
        refused = self.refusal("-c", self.write("sides.cu", "\n".join(lines)))
        wrong = [number for number, line in enumerate(lines, 1) if "// wrong" in line]
        self.assertEqual(sorted(int(line.split(":")[1]) for line in refused), wrong)

    @needs_full
    def test_a_makefile_of_several_languages_builds(self):
        self.write("my course/fill.cu", KERNEL + CALLER)
        self.write("seven.c", "int seven(void) { int class = 7; return class; }")
        self.write(
            "main.cpp",
            '#include <cuda_runtime.h>\nextern "C" int seven();\nint filled();\n'
            "float lerp(float a, float, float) { register float b = a; return b; }\n"
            "int main(int count, char**) { return filled() != 800 + seven() + count; }",
        )
        self.succeeds("-dc", "my course/fill.cu", "-DVALUE=__CUDA_ARCH__+10", "-MMD")
        self.assertRegex((self.folder / "fill.d").read_text(), r"^fill.o: my\\ course/fill.cu")
        self.succeeds("-dlink", "fill.o", "-o", "link.o")
        self.succeeds("-lib", "fill.o", "seven.c", "-o", "libcourse.a")
        self.succeeds("-c", "main.cpp")
        libraries = ["-L.", "-lcourse", "-lcudart", "-lcuda"]
        self.succeeds("main.o", "link.o", *libraries, "-run", "-run-args", "a,b")
        self.succeeds("-shared", "fill.o", "seven.c", "-o", "libcourse.so")
        self.succeeds("main.o", *libraries, "-Xlinker", "-rpath=.", "-o", "my app")
        self.assertEqual(subprocess.run(["./my app", "a", "b"], cwd=self.folder).returncode, 0)

    @needs_full
    def test_a_warp_that_trusts_volatile_is_reported_but_gets_its_sum(self):
        text = """__global__ void sum() {
            __shared__ volatile int x[64];
            x[threadIdx.x] = 1, x[threadIdx.x + 32] = 1;
            for (int step = 32; step > 0; step /= 2) x[threadIdx.x] += x[threadIdx.x + step];
            if (threadIdx.x == 0) printf("%d", x[0]);
        }
        int main() { sum<<<1, 32>>>(); cudaDeviceSynchronize(); }"""
        result = self.nvcc("-run", self.write("warp.cu", text))
        self.assertEqual((result.stdout, result.returncode), ("64", 1))
        self.assertIn("warp.cu:4: race", result.stderr)

    @needs_full
    def test_it_can_be_moved_and_needs_no_blas(self):
        moved = shutil.copytree(NVCC.resolve().parent, self.folder / "new home/emulator")
        (moved / "settings").write_text("compiler=c++ blas=\n")
        source = self.write("moved.cu", KERNEL + CALLER + "int main() { return filled(); }")
        command = [moved / "nvcc", source, "-DVALUE=42", "-run"]
        self.assertEqual(subprocess.run(command, cwd=self.folder).returncode, 42)
        command = [moved / "nvcc", self.write("main.c", "int main() {}"), "-lcublas"]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        self.assertIn("cuBLAS needs a BLAS", result.stderr)
