// The emulator's reports and counts. tests/instructions_test.cu has what it computes.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <fstream>
#include <map>

#include "commands/check/checker.h"
#include "examples/my_kernel.cu"  // NOLINT(bugprone-suspicious-include)
#include "fast/cuda.cuh"
#include "fast/half.h"
#include "fast/matmul.h"
#include "tests/support.h"

namespace {

bool needEmulator() {
    if (!gpu::emulated()) skip("needs make test CUDA=emulated");
    return gpu::emulated();
}

/// A program of tests/programs, compiled for the emulator by each compiler that is here.
std::vector<std::string> buildWithEach(const TempFolder& folder, const std::string& name) {
    std::vector<std::string> programs;
    for (const std::string compiler : {"g++", "clang++"}) {
        if (shell("command -v " + compiler).status != 0) {
            skip("needs g++ and clang++ for the whole of it");
            continue;
        }
        const std::string program = shellWord(folder.path(compiler));
        std::ostringstream command;
        command << "emulator/compile tests/programs/" << name << ".cu " << program << ".o "
                << compiler << " -Wall -Wextra -Werror && " << fromMake("TENSORF_CXX") << ' '
                << program << ".o " << shellWord(fromMake("TENSORF_BUILD") + "/libtensorf.a") << ' '
                << fromMake("TENSORF_LINK") << " -o " << program;
        const Outcome built = shell(command.str());
        REQUIRE_MESSAGE(built.status == 0, built.err);
        programs.push_back(program + " ");
    }
    return programs;
}

struct Planted {
    std::string name, kind, place;
};

std::vector<Planted> plantedFaults() {
    std::vector<Planted> faults;
    std::istringstream source(textOf("tests/programs/faults.cu"));
    int number = 0;
    for (std::string line; ++number, std::getline(source, line);) {
        const std::size_t comment = line.find("  // ");
        if (comment == std::string::npos) continue;
        std::istringstream marks(line.substr(comment + 5));
        for (std::string name, kind; std::getline(marks >> std::ws, name, ':') &&
                                     std::getline(marks >> std::ws, kind, ',');)
            faults.push_back({name, kind, "faults.cu:" + std::to_string(number)});
    }
    return faults;
}

enum class Fault { None, LastRowUnwritten, EmptyRowDivides, TailDropped, SumNotCleared };

/// Faults that no access shows: only the result does.
template <Fault kFault>
__global__ void faultyKernel(const float* a, const float* b, float* c, Index m, Index n, Index k) {
    const Index item = gpu::firstItem(), row = item / n, column = item % n;
    if (row >= (kFault == Fault::LastRowUnwritten ? m - 1 : m)) return;
    float sum = kFault == Fault::SumNotCleared ? c[item] : 0;
    for (Index i = 0; i < (kFault == Fault::TailDropped ? k / 4 * 4 : k); ++i)
        sum += a[row * k + i] * b[i * n + column];
    c[item] = kFault == Fault::EmptyRowDivides ? sum * float(row) / float(row) : sum;
}

template <Fault kFault>
std::string verdictOn() {
    const auto run = [](const float* a, const float* b, float* c, Index m, Index n, Index k) {
        CHECKED(gpu::launch(faultyKernel<kFault>, gpu::threadPerItem(m * n, nullptr), a, b, c, m, n,
                            k));
    };
    const Verdict verdict = checkKernel({"faulty", Side::Gpu, entryFor(+run, Side::Gpu)}, 1);
    return verdict.passed() ? "passed" : verdict.problems.at(0).kind;
}

__global__ void longLoopKernel(const float* x, float* y, int rounds) {
    float sum = 0;
    for (int i = 0; i < rounds; ++i) sum += x[(threadIdx.x + i) % 32];
    y[threadIdx.x] = sum;
}

__global__ void orderKernel(int* next, int* order) {
    order[atomicAdd(next, 1)] = int(gpu::firstItem());
}

__constant__ int factors[2];

__global__ void countKernel(int* count) { atomicAdd(count, 1); }

__global__ void factorKernel(int* x) { x[threadIdx.x] *= factors[threadIdx.x]; }

/// At every value of the type, and at the middle of the gap above it and to either side of that.
template <class Emulated, class Ours>
int roundingsThatDiffer() {
    const auto valueOf = [](int bits) { return double(std::bit_cast<Ours>(std::uint16_t(bits))); };
    int count = 0;
    for (int bits = 0; bits < 0xffff; ++bits) {
        const double low = valueOf(bits), middle = (low + valueOf(bits + 1)) / 2;
        for (const double x : {low, middle, std::nextafter(middle, 0), middle * 1.0001, low * 3}) {
            const float found = Emulated(x), expected = Ours(x);
            count += std::isnan(expected)
                         ? !std::isnan(found)
                         : std::bit_cast<int>(found) != std::bit_cast<int>(expected);
        }
    }
    return count;
}

long peakKibibytes() {
    const std::string status = textOf("/proc/self/status");
    return std::stol(status.substr(status.find("VmHWM:") + 6));
}

}  // namespace

TEST_CASE("each planted fault is reported at its line by both compilers, and nothing else is") {
    if (!needEmulator()) return;
    const TempFolder folder;
    const std::vector<Planted> faults = plantedFaults();
    CHECK(faults.size() == 32);
    for (const std::string& program : buildWithEach(folder, "faults")) {
        for (const Planted& fault : faults) {
            const Outcome run = shell(program + fault.name);
            INFO(program, fault.name, ": ", run.err);
            CHECK(run.status == 1);
            CHECK(contains(run.err, ": " + fault.kind + ": "));
            CHECK(contains(run.err, fault.place));
            CHECK(std::ranges::count(run.err, '\n') == 1);
        }
        for (const char* name :
             {"bytes", "half-warps", "last-block", "spinning", "lock", "compare", "dynamic"}) {
            CHECK(shell(program + "right-" + name).out == "no error\n");
            CHECK(shell("TENSORF_CHECKS=0 " + program + "right-" + name).out == "no error\n");
        }
        CHECK_CONTAINS(shell(program + "edge-off-by-one").err,
                       "block (2, 0, 0), thread (16, 0, 0): it writes 4 bytes at byte 256 of a "
                       "device allocation, which has 256");
        CHECK_CONTAINS(
            shell(program + "missing-barrier").err,
            "thread (32, 0, 0): it writes byte 128 of tile, which thread (31, 0, 0) reads");
        CHECK_CONTAINS(shell(program + "host-reads-device").err, "host code used a device pointer");
        CHECK(shell("TENSORF_CHECKS=0 " + program + "missing-barrier").status == 0);
        CHECK(shell("TENSORF_CHECKS=0 " + program + "barrier-in-a-branch").status == 1);
    }
}

TEST_CASE("both compilers give the counts that Nsight Compute measured") {
    if (!needEmulator()) return;
    const TempFolder folder;
    const std::string manual = textOf("docs/emulator.md");
    for (const std::string& program : buildWithEach(folder, "patterns")) {
        std::istringstream rows(shell(program).out);
        int count = 0;
        for (std::string row; std::getline(rows, row); ++count)
            CHECK_MESSAGE(contains(manual, row), program, row);
        CHECK(count == 24);
    }
}

TEST_CASE("the emulator includes nothing else of the tree") {
    const Outcome found = shell(
        "grep -rh '^#include \"[^\"]*/' emulator | cut -d'\"' -f2 | grep -v ^emulator/ | xargs -r "
        "ls");
    CHECK(found.out == "");  // a path that is not found from the root is from one header to another
    CHECK(shell("grep -rE '^#include .(tensor|ops)[.]h' emulator").status == 1);
}

TEST_CASE("the emulator's 16-bit floats round as the engine's do") {
    if (!needEmulator()) return;
    CHECK(roundingsThatDiffer<__half, F16>() == 0);
    CHECK(roundingsThatDiffer<__nv_bfloat16, Bf16>() == 0);
}

TEST_CASE("faults that only the result shows are caught too [GPU]") {
    if (!needGpu()) return;
    CHECK(verdictOn<Fault::None>() == "passed");
    CHECK(verdictOn<Fault::LastRowUnwritten>() == "never written");
    CHECK(verdictOn<Fault::EmptyRowDivides>() == "NaN");
    CHECK(verdictOn<Fault::TailDropped>() == "wrong value");
    CHECK(verdictOn<Fault::SumNotCleared>() != "passed");
}

TEST_CASE("the example's 128-cubed matmul is right when emulated, with counts worked by hand") {
    if (!needEmulator()) return;
    const Tensorf<2> a({128, 128}, Place::Device), c(a.shape(), Place::Device);
    a.fill(0.5f);
    const emulator::Findings found =
        emulator::inspect([&] { myMatmul(a.data(), a.data(), c.data(), 128, 128, 128); });
    CHECK(found.problems.empty());
    c.copyToCpu();
    CHECK(std::count(c.data(), c.data() + c.size(), 32.f) == c.size());

    std::map<std::string, std::pair<Index, Index>> totals;
    for (const emulator::Traffic& row : found.traffic)
        totals[row.what].first += row.requests, totals[row.what].second += row.cost;
    // In each step a warp loads one value of a and 32 neighbours of b: one sector and four.
    constexpr Index kBlocks = 128 * 128 / kOutputs, kSteps = kBlocks * 128;
    CHECK(totals["global load"] == std::pair(2 * kSteps, kSteps * (1 + 4)));
    CHECK(totals["shared store"] == std::pair(kBlocks * kParts, kBlocks * kParts));
    CHECK(totals["shared load"] == std::pair(kBlocks * (kParts - 1), kBlocks * (kParts - 1)));
    CHECK(totals["global store"] == std::pair(kBlocks, kBlocks * 4));
    CHECK_CONTAINS(emulator::trafficTable(found.traffic),
                   "global store        512   4.0 sectors\n");
}

TEST_CASE("the emulator's memory does not grow with the number of accesses") {
    if (!needEmulator()) return;
    const Tensorf<1> x({32}, Place::Device), y({32}, Place::Device);
    const auto run = [&](int rounds) {
        return emulator::inspect([&] {
            CHECKED(gpu::launch(longLoopKernel, {1, 32}, x.data(), y.data(), rounds));
        });
    };
    run(2000);
    std::ofstream("/proc/self/clear_refs") << "5";  // forgets the peak so far
    const long before = peakKibibytes();
    CHECK(run(200'000).traffic.at(0).requests == 200'000);  // kept, they would take 50 MB
    CHECK(peakKibibytes() - before < 5000);
}

TEST_CASE("emulated threads take their turns in the same order in every run") {
    if (!needEmulator()) return;
    const auto order = [] {
        const Tensor<int, 1> next({1}, Place::Device), found({200}, Place::Device);
        CHECKED(gpu::launch(orderKernel, {2, 100}, next.data(), found.data()));
        found.copyToCpu();
        return std::vector(found.data(), found.data() + 200);
    };
    CHECK(order() == order());
}

TEST_CASE("the emulator refuses a copy or a product that leaves an allocation") {
    if (!needEmulator()) return;
    const Tensorf<2> x({4, 4}, Place::Device), host(4, 5);
    const auto wide = Tensorf<2>::wrap(x.data(), {4, 5}, Place::Device);
    CHECK_FAILS(host.copyFrom(wide), "the copy reaches outside an allocation");
    CHECK_FAILS(matmul(wide, wide.transpose(), x.clone()), "not wholly in one device allocation");
}

TEST_CASE("waiting for an emulated kernel that failed gives its error") {
    if (!needEmulator()) return;
    emulator::inspect([] {
        orderKernel<<<1, 1>>>(nullptr, nullptr);
        CHECK(cudaDeviceSynchronize() != cudaSuccess);
        CHECK(cudaStreamSynchronize(nullptr) != cudaSuccess);
    });
    CHECK(cudaDeviceSynchronize() == cudaSuccess);
}

TEST_CASE("a kernel can use managed and constant memory [GPU]") {
    if (!needGpu()) return;
    int* x = nullptr;
    CHECKED(cudaMallocManaged(&x, 3 * sizeof(int)));
    x[0] = 2, x[1] = 3, x[2] = 4;
    CHECKED(cudaMemcpyToSymbol(factors, x, 2 * sizeof(int)));
    CHECKED(gpu::launch(factorKernel, {1, 2}, x));
    CHECKED(cudaDeviceSynchronize());
    CHECK(x[1] == 9);
    CHECK(cudaMemcpyToSymbol(factors, x, 3 * sizeof(int)) == cudaErrorInvalidValue);
    cudaGetLastError();
    CHECKED(cudaFree(x));
}

TEST_CASE("a launch can be as large as the device's properties say, on mapped memory [GPU]") {
    if (!needGpu()) return;
    cudaDeviceProp device{};
    CHECKED(cudaGetDeviceProperties(&device, 0));
    int* x = nullptr;
    CHECKED(cudaHostAlloc(&x, sizeof(int), cudaHostAllocMapped));
    *x = 0;
    CHECKED(gpu::launch(countKernel, {1, unsigned(device.maxThreadsPerBlock)}, x));
    CHECKED(cudaDeviceSynchronize());
    CHECK(*x == 1024);
    CHECK(device.warpSize == 32);
    CHECK(device.sharedMemPerBlock == 49152);
    CHECKED(cudaFreeHost(x));
}

TEST_CASE("a GPU without memory pools gives an operation its scratch memory, and takes it back") {
    if (!needEmulator()) return;
    const Tensorf<4> a({2, 3, 2, 2}, Place::Device), c = a.clone();
    a.fill(3);
    const auto nextAddress = [] { return gpuMemory().allocate(8, Place::Device).get(); };
    const void* before = nextAddress();
    setenv("TENSORF_GPU_LACKS", "pools", 1);
    const std::string error =
        errorOf([&] { matmul(a, a.slice(0), c); });  // needs a list of pointers
    void* pooled = nullptr;
    CHECK(cudaMallocFromPoolAsync(&pooled, 8, nullptr, nullptr) == cudaErrorNotSupported);
    cudaGetLastError();
    unsetenv("TENSORF_GPU_LACKS");
    CHECK(error == "(no error was thrown)");
    CHECK(nextAddress() == before);
    c.copyToCpu();
    CHECK(std::count(c.data(), c.data() + 24, 18.0f) == 24);
}

TEST_CASE("a GPU that the build has no code for is passed over, and asking for it tells why") {
    if (!needEmulator()) return;
    const std::string run = "TENSORF_GPU_LACKS=code " + shellWord(fromMake("TENSORF_BUILD")) + "/";
    CHECK_CONTAINS(shell(run + "rnn").out, "Wh on the CPU");
    const Outcome asked = shell(run + "tensorf classify models/samples/6_chalk.jpg --device cuda");
    CHECK(asked.status == 1);
    CHECK_CONTAINS(asked.err, "no code that this GPU can load");
}
