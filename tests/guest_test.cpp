// The library as a guest in someone else's program: its flags, macros, threads and modes.
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <thread>

#include "fast/blas.h"
#include "library/engine.h"
#include "tests/reference.h"
#include "tests/support.h"

using namespace reference;

namespace {

/// A folder in which `cxx` compiles against the single header.
struct Workshop : TempFolder {
    Outcome run(const std::string& commands) const {
        return shell("cd " + shellWord(path("")) + " && cxx() { " + fromMake("TENSORF_CXX") +
                     " -std=c++20 -DTENSORF_NO_LOADER -I" + shellWord(fromMake("TENSORF_BUILD")) +
                     " \"$@\"; } && " + commands);
    }
    std::string printed(const std::string& commands) const {
        const Outcome outcome = run(commands);
        CHECK_MESSAGE(outcome.status == 0, outcome.err);
        return outcome.out + outcome.err;
    }
};

/// Lets a test have several threads on any machine.
struct FourThreads {
    int ours = detail::threadCount(), ofBlas = detail::blasThreads();
    FourThreads() { detail::setThreadCount(4), detail::setBlasThreads(4); }
    ~FourThreads() { detail::setThreadCount(ours), detail::setBlasThreads(ofBlas); }
};

}  // namespace

TEST_SUITE_BEGIN("guest");

TEST_CASE("every job runs once, also from several callers at a time, and an error comes back") {
    const auto manyRounds = [] {
        for (Index jobs = 0; jobs < 300; ++jobs) {
            std::vector<std::atomic<int>> runs(jobs);
            const int threads = 1 + int(jobs % 5);
            detail::parallelFor(jobs, threads, [&](Index job, int thread) {
                runs[job] += thread < threads ? 1 : 9;
            });
            if (std::count(runs.begin(), runs.end(), 1) != jobs) return false;
        }
        return true;
    };
    bool rightBeside = false;
    std::thread beside([&] { rightBeside = manyRounds(); });
    CHECK(manyRounds());
    beside.join();
    CHECK(rightBeside);
    CHECK_FAILS(detail::parallelFor(50, 4,
                                    [](Index job, int) {
                                        if (job == 37) detail::fail("job ", job);
                                    }),
                "job 37");
}

TEST_CASE(
    "a product that is cut up for threads is right, and BLAS has its threads again after it") {
    const FourThreads four;
    const int ofBlas = detail::blasThreads();
    Random random(1);
    for (const auto& [m, n, k] :
         {std::array<Index, 3>{131, 141, 250}, {1, 701, 800}, {2101, 3, 700}})
        for (const Layout layout : {Layout::PaddedRows, Layout::PaddedColumns}) {
            const Tensorf<2> a = random.tensor(m, k), b = random.tensor(k, n),
                             c = random.tensor(m, n);
            const Guarded left(a, layout, Place::Cpu), right(b, layout, Place::Cpu),
                out(c, Layout::PaddedRows, Place::Cpu);
            matmul(left.view, right.view, out.view, {.beta = 0.5});
            CHECK(product(a, b, c, 1, 0.5).mismatch(out.view) == "");
            CHECK(out.guardsIntact());
        }
    CHECK(detail::blasThreads() == ofBlas);
}

TEST_CASE("a forked child runs a network that its parent has run on several threads") {
    const FourThreads four;
    Random random(2);
    const Mlp net(randomLayers({200, 200, 8}, random));
    const Tensorf<2> x = random.tensor(200, 200), y(200, 8);
    for (const Kernel kernel : {Kernel::Fused, Kernel::Layers}) {
        net.forward(x, y, {.kernel = kernel});
        const pid_t child = fork();
        if (child == 0) {
            alarm(20);
            const Tensorf<2> again(200, 8);
            net.forward(x, again, {.kernel = kernel});
            _exit(std::equal(y.data(), y.data() + y.size(), again.data()) ? 0 : 1);
        }
        int status = -1;
        waitpid(child, &status, 0);
        CHECK(status == 0);
    }
}

TEST_CASE(
    "a network takes subnormals for zero, on every thread, and leaves the caller's mode alone") {
    const FourThreads four;
    const Tensorf<2> w(128, 128), x(400, 128), y(400, 128);
    w.fill(1e-40f), x.fill(1e30f);
    const Mlp net({Layer{w}});
    std::fesetround(FE_UPWARD);
    const std::uint64_t mode = detail::floatMode() & ~std::uint64_t{0x3f};  // less x86's flags
    for (const Kernel kernel : {Kernel::Fused, Kernel::Layers}) {
        y.fill(1);
        net.forward(x, y, {.kernel = kernel});
        CHECK((detail::floatMode() & ~std::uint64_t{0x3f}) == mode);
        CHECK(summary(y).max == 0);
    }
    std::fesetround(FE_TONEAREST);
    matmul(x, w, y);
    CHECK(summary(y).min == doctest::Approx(1.28e-8).scale(0).epsilon(1e-3));
}

TEST_ON_BOTH_SIDES("no later activation hides an overflow, whatever the kernel and the batch") {
    // The first layer gives 1e40, so the output would be relu(1e11 - 1e10), or tanh(1e10 - 1e11).
    for (const Activation first : {Activation::Relu, Activation::None, Activation::Silu})
        for (const Activation second : {Activation::Relu, Activation::Tanh}) {
            const Tensorf<2> up(1, 1), down(1, 1), one(1, 1);
            const Tensorf<1> bias(1);
            up.fill(1e20f), down.fill(-1e-30f), one.fill(1), bias.fill(1e11f);
            Mlp net({{up, {}, first}, {down, bias, second}, {one}});
            net.copyToDevice();
            for (const Index batch :
                 {1, 70, place == Place::Device && !detail::gpu::emulated() ? 40'000 : 3})
                for (const Kernel kernel : {Kernel::Fused, Kernel::Layers})
                    for (const Precision precision : {Precision::F32, Precision::TF32}) {
                        const Tensorf<2> x({batch, 1}, place), y({batch, 1}, place);
                        x.fill(1e20f);
                        net.forward(x, y, {.kernel = kernel, .precision = precision});
                        const Summary found = summary(y);
                        const double right = second == Activation::Relu ? 9e10 : 1;
                        CHECK_MESSAGE(
                            (found.nonFinite == batch || std::abs(found.mean / right - 1) < 0.01),
                            found, ", kernel ", int(kernel), ", precision ", int(precision));
                    }
        }
}

TEST_ON_BOTH_SIDES("no activation hides an overflow of its own layer's sum") {
    // Each sum is 4e38 - 4e38 + 0.5, in one order or the other, and must be 0.5 or no number.
    for (const Activation activation : {Activation::Relu, Activation::Elu, Activation::Tanh})
        for (const float sign : {-1.0f, 1.0f})
            for (const bool isLast : {true, false}) {
                const Tensorf<2> w(4, 256), one(1, 4);
                const Tensorf<1> bias(4);
                w.range(1, 0, 128).fill(sign * 0x1p60f), w.range(1, 128, 256).fill(-sign * 0x1p60f);
                one.fill(0.25f), bias.fill(0.5f);
                std::vector<Layer> layers{{w, bias, activation}, {one}};
                layers.resize(isLast ? 1 : 2);
                Mlp net(layers);
                net.copyToDevice();
                for (const Index batch :
                     {1, 200, place == Place::Device && !detail::gpu::emulated() ? 40'000 : 3})
                    for (const Kernel kernel : {Kernel::Fused, Kernel::Layers})
                        for (const Precision precision : {Precision::F32, Precision::TF32}) {
                            const Tensorf<2> x({batch, 256}, place),
                                y({batch, net.outputs()}, place);
                            x.fill(0x1p69f);
                            net.forward(x, y, {.kernel = kernel, .precision = precision});
                            const Summary found = summary(y);
                            const double right = activation == Activation::Tanh ? 0.46212 : 0.5;
                            CHECK_MESSAGE((found.nonFinite == y.size() ||
                                           std::abs(found.mean - right) < 3e-4),
                                          found, ", kernel ", int(kernel), ", batch ", batch);
                        }
            }
}

TEST_ON_BOTH_SIDES("a LayerNorm whose variance overflows does not give its bias") {
    Mlp net({{.bias = Tensorf<1>(2), .type = LayerType::LayerNorm}});
    net.copyToDevice();
    for (const Kernel kernel : {Kernel::Fused, Kernel::Layers}) {
        const Tensorf<2> x(1, 2), y(1, 2);
        x(0, 0) = 1e30f, x(0, 1) = -1e30f;
        net.forward(on(place, x), y, {.kernel = kernel});
        y.copyToCpu();
        CHECK((std::isnan(y(0, 0)) || y(0, 0) == 1));
    }
}

TEST_CASE(
    "the headers bear others' macros, -Wconversion and -ffast-math, and forward allocates "
    "nothing") {
    const Workshop shop;
    shop.write("app.cpp", textOf("tests/programs/guest.cpp"));
    const std::string flags =
        "cxx -O1 -ffast-math -Wall -Wextra -Wconversion -Wsign-conversion -Werror app.cpp ";
    CHECK(shop.printed(flags + "-fopenmp -march=native && ./a.out") == "right\n");
    const std::string build = shellWord(fromMake("TENSORF_BUILD"));
    CHECK(shop.printed(flags + "-DLINKED -I" + build + "/include " + build + "/libtensorf.a " +
                       fromMake("TENSORF_LINK") + " && ./a.out") == "right\n");
}

TEST_CASE("files that are compiled for different processors work together, in either order") {
    const Workshop shop;
    const std::string start = "#include \"tensorf.h\"\nusing namespace tensorf;\n";
    const std::string sum = R"(() {
        const Tensorf<2> w(64, 8), x(7, 8), y(7, 64);
        for (int i = 0; i < 64; ++i) w.slice(i).fill(float(i));
        x.fill(1);
        double sum = 0;
        for (const Kernel kernel : {Kernel::Fused, Kernel::Layers}) {
            Mlp({{w, {}, Activation::Silu}}).forward(x, y, {.kernel = kernel});
            sum += y(6, 63) + y(0, 17);
        }
        return sum; })";
    shop.write("hot.cpp", start + "double hot" + sum);
    shop.write("cold.cpp", start + "double cold" + sum +
                               "double hot(); int main() { std::cout << hot() << ' ' << cold(); }");
    CHECK(shop.printed(
              "cxx -c -march=native hot.cpp && cxx -c cold.cpp && cxx hot.o cold.o && ./a.out && "
              "cxx cold.o hot.o && ./a.out") == "1280 12801280 1280");
}

TEST_CASE("a program lives on after it closes a plug-in that has used threads") {
    const Workshop shop;
    shop.write("plugin.cpp", R"(
        #include "fast/threads.h"
        extern "C" int go() {
            std::atomic<int> sum = 0;
            tensorf::detail::parallelFor(100, 4, [&](int job, int) { sum += job; });
            return sum;
        })");
    shop.write("names", "{ global: go; local: *; };");
    shop.write("host.cpp", R"(
        #include <dlfcn.h>
        #include <unistd.h>
        int main() {
            for (int i = 0; i < 10; ++i, usleep(2000)) {
                void* plugin = dlopen("./plugin.so", RTLD_NOW);
                if (reinterpret_cast<int (*)()>(dlsym(plugin, "go"))() != 4950) return 1;
                dlclose(plugin);
                if (dlopen("./plugin.so", RTLD_NOW | RTLD_NOLOAD)) return 2;
            }
        })");
    CHECK(shop.printed("cxx -fopenmp -fPIC -shared -Wl,--version-script=names -I" +
                       shellWord(sourcePath(".")) +
                       " plugin.cpp -o plugin.so && cxx host.cpp && ./a.out") == "");
}

TEST_CASE("the library exports no name of stb's") {
    const Outcome names =
        shell("nm -g --defined-only " + shellWord(fromMake("TENSORF_BUILD") + "/libtensorf.a"));
    CHECK_CONTAINS(names.out, "loadPicture");
    CHECK(!contains(names.out, " stbi"));
}

TEST_CASE("under ulimit -v a command ends, with its result or a message") {
    if (contains(fromMake("TENSORF_LINK"), "-fsanitize") ||
        contains(fromMake("TENSORF_LINK"), "cublas"))
        return skip("needs a build without sanitizers or CUDA, which reserve terabytes");
    const auto run = [](const char* kilobytes, const std::string& arguments) {
        return shell(std::string("ulimit -v ") + kilobytes + "; timeout 30 " +
                     shellWord(fromMake("TENSORF_BUILD") + "/tensorf") + " " + arguments);
    };
    const std::string classify = "classify models/samples/6_chalk.jpg --kernel layers --threads 4";
    for (const char* kilobytes : {"200000", "300000", "600000"}) {
        CHECK_CONTAINS(run(kilobytes, classify).out, ": 6 (");
        CHECK_CONTAINS(run(kilobytes, "sky").out, "The peak is at");
    }
    CHECK(run("600000", "").status == 0);
    CHECK_CONTAINS(run("200000", "").err, "BLAS needs 256 MB more than `ulimit -v` leaves");
    CHECK_CONTAINS(run("600000", "bench").err, "lift that limit");
}

TEST_SUITE_END;
