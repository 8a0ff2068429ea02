// The check of each exercise. Where efficiency counts, the first case is the one that is measured.
// Its shape is the same for every seed, so students see the figures that their lecturer will.
#include <chrono>

#include "fast/cpu_pack.h"
#include "lessons/labs/grader/counter.h"
#include "lessons/labs/grader/trial.h"

namespace tensorf::inline linked::detail::labs {

namespace {

using namespace checking;

/// For a probe that does its own checking, since only it can see the student's types.
template <const char* kName>
void selfChecking(Trial& trial) {
    trial.probe<void(unsigned)>(kName)(trial.seed);
}

constexpr char kStrides[] = "checkStrides", kView[] = "checkView", kHalves[] = "checkRounding";

// ---- Week 1 ----

void layer(Trial& trial) {
    const auto matmul = trial.probe<decltype(plain::matmul)>("matmulOfStudent");
    const auto finish = trial.probe<decltype(plain::biasAndActivate)>("epilogueOfStudent");
    Rig& rig = trial.rig;
    const auto anyShape = [&] {
        return Shape{trial.ragged(3, 9), trial.ragged(11, 29), trial.ragged(31, 49)};
    };

    for (const double beta : {0.0, -2.0}) {
        const Shape shape = anyShape();
        const auto [m, n, k] = shape;
        const Tensorf<2> a = rig.random.tensor(m, k), b = rig.random.tensor(k, n),
                         c = rig.random.tensor(m, n);
        const Matrix left = rig.input("a", a), right = rig.input("b", b),
                     out = rig.output("c", c, beta != 0);
        const MatmulOptions options{.alpha = beta == 0 ? 1 : 0.5, .beta = beta};
        trial.require(
            "matmulAt, (m, n, k) = " + text(shape) + (beta == 0 ? "" : ", alpha = 0.5, beta = -2"),
            product(a, b, c, options.alpha, beta), [&] { matmul(left, right, out, options); },
            beta == 0 ? "c starts as NaNs here. With beta = 0, it must not be read." : "");
    }
    for (const Activation activation : {Activation::Relu, Activation::Tanh}) {
        const Shape shape = anyShape();
        const auto [batch, outputs, inputs] = shape;
        const bool biased = activation == Activation::Relu;
        const Tensorf<2> x = rig.random.tensor(batch, inputs);
        const Layer given{rig.random.tensor(outputs, inputs),
                          biased ? rig.random.tensor(outputs) : Tensorf<1>(outputs), activation};
        const Matrix in = rig.input("x", x), weight = rig.input("weight", given.weight),
                     y = rig.output("y", Tensorf<2>(batch, outputs));
        const Vector bias = biased ? rig.input("bias", given.bias) : Vector{};
        const Tensorf<2> sums(batch, outputs);
        trial.require("a layer, (batch, outputs, inputs) = " + text(shape) +
                          (biased ? ", ReLU" : ", tanh, an empty bias"),
                      network({given}, x), [&] {
                          matmul(in, transposed(weight), view(sums), {});
                          finish(view(sums), bias, y, activation);
                      });
    }
}

void softmax(Trial& trial) {
    const auto kernel = trial.probe<decltype(plain::softmax)>("softmaxOfStudent");
    struct Case {
        float level;  // of the even rows' scores. The others' are near 0
        bool inPlace;
        const char *name, *hint;
    };
    for (const Case& one :
         {Case{0, false, "", ""},
          Case{100, false, ", scores near 100",
               "A float's exp overflows from 89 up. Is each row's own largest score subtracted?"},
          Case{-200, false, ", scores near -200",
               "A float's exp is 0 there. Can your search for the largest give a negative score?"},
          Case{0, true, ", y is x", "A score is gone once its place in y has been written."}}) {
        const Tensorf<2> x = trial.rig.random.tensor(trial.ragged(3, 9), trial.ragged(5, 59));
        for (Index row = 0; row < x.shape(0); ++row)
            for (Index i = 0; i < x.shape(1); ++i)
                x(row, i) = 4 * x(row, i) + (row % 2 == 0 ? one.level : 0);
        const Matrix out = trial.rig.output("y", x, one.inPlace);
        const Matrix in = one.inPlace ? out : trial.rig.input("x", x);
        trial.require(
            "(batch, classes) = " + text(x.shape()) + one.name, probabilities(x),
            [&] { kernel(in, out); }, one.hint);
    }
}

// ---- Weeks 2 and 3: matmul ----

/// Returns what the CPU's counter saw.
Counts tryMatmul(Trial& trial, const Shape& shape, const char* hint) {
    const auto kernel = trial.kernel<MatmulEntry>();
    const Index m = shape[0], n = shape[1], k = shape[2];
    Rig& rig = trial.rig;
    const Tensorf<2> a = rig.random.tensor(m, k), b = rig.random.tensor(k, n), c(m, n);
    const Matrix left = rig.input("a", a), right = rig.input("b", b), out = rig.output("c", c);
    const auto work = [&] { requireTaken(kernel(left, right, out, {})); };
    Counts counts;
    trial.require(
        "(m, n, k) = " + text(shape), product(a, b, c, 1, 0),
        [&] {
            counts = countAccesses({right.data, std::size_t(k * n)}, work);
        },
        hint);
    return counts;
}

/// As a later step calls this one: c holds a sum already, and each row has `gap` more values.
void tryAsPart(Trial& trial, const Shape& shape, Index gap, const char* hint) {
    const auto step = trial.probe<void(Matrix, Matrix, Matrix)>("stepOfStudent");
    const Index m = shape[0], n = shape[1], k = shape[2];
    Rig& rig = trial.rig;
    const Tensorf<2> a = rig.random.tensor(m, k + gap), b = rig.random.tensor(k, n + gap),
                     c = rig.random.tensor(m, n + gap);
    // With zeros for the rest of b, the rest of c is expected to stay as it is. The grader cannot
    // use Tensor::range, which is an exercise.
    const Tensorf<2> used(k + gap, n + gap);
    for (Index row = 0; row < k; ++row) std::copy_n(&b(row, 0), n, &used(row, 0));
    const Matrix left = part(rig.input("a", a), 0, 0, m, k),
                 right = part(rig.input("b", b), 0, 0, k, n),
                 out = part(rig.output("c", c, true), 0, 0, m, n);
    trial.require(
        "(m, n, k) = " + text(shape) + (gap == 0 ? ", c is not zero" : ", in wider matrices"),
        product(a, used, c, 1, 1), [&] { step(left, right, out); }, hint);
}

double productsIn(const Shape& shape) { return double(shape[0] * shape[1] * shape[2]); }

/// With a limit on the cache's misses, b is twice as large as the cache.
void cpuMatmul(Trial& trial, int step, double mostAccesses, double mostFetches = 0) {
    checkedStep = step;
    const Shape whole = mostFetches > 0 ? Shape{24, 1024, 256} : Shape{24, 96, 128};
    const Counts counts = tryMatmul(trial, whole, "");
    trial.limit("loads and stores for each multiply-add", counts.accesses / productsIn(whole),
                mostAccesses);
    const double linesOfB = double(whole[1] * whole[2]) * sizeof(float) / kLineBytes;
    if (mostFetches > 0)
        trial.limit("cache misses for each line of b", counts.misses / linesOfB, mostFetches);
    trial.requireOwnWork(counts.readsAll);

    const auto few = [&] { return trial.ragged(3, 9); };
    const auto some = [&] { return trial.ragged(19, 41); };
    const auto many = [&] { return trial.ragged(513, 599); };
    for (const Shape& shape : {Shape{some(), some(), some()}, Shape{some() + 1, some() + 1, few()},
                               Shape{many(), some(), few()}, Shape{few(), some(), many()},
                               Shape{few(), many(), few()}, Shape{1, 1, 1}})
        tryMatmul(trial, shape, kEdges);
    if (mostFetches > 0) tryMatmul(trial, {few(), trial.ragged(257, 279), many()}, kEdges);
    const Shape shape{some(), trial.ragged(129, 139), few()};
    tryAsPart(trial, shape, 0, "A c of zeros was right. Do you add to c, or overwrite it?");
    tryAsPart(trial, shape, 3,
              "Whole matrices were right. The next row starts stride[0] values on.");
}

void vectors(Trial& trial) { cpuMatmul(trial, 2, 1); }
void cpuTile(Trial& trial) { cpuMatmul(trial, 3, 0.25); }
void blocks(Trial& trial) { cpuMatmul(trial, 4, 0.3, 3); }

/// The limits are for 1,000 products. `inputBytes` must all have been loaded by a kernel.
void limitTraffic(Trial& trial, double products, Index inputBytes, double mostSectors,
                  double mostPasses) {
    constexpr double kSectorBytes = 32;
    trial.limit("global sectors for 1,000 products", 1000 * trial.traffic("global") / products,
                mostSectors);
    if (mostPasses > 0)
        trial.limit("shared passes for 1,000 products", 1000 * trial.traffic("shared") / products,
                    mostPasses);
    trial.requireOwnWork(trial.traffic("global load") * kSectorBytes >= double(inputBytes));
    trial.explainTraffic();
}

void gpuMatmul(Trial& trial, const Shape& whole, double mostSectors, double mostPasses) {
    tryMatmul(trial, whole, "");
    limitTraffic(trial, productsIn(whole), (whole[0] + whole[1]) * whole[2] * Index{sizeof(float)},
                 mostSectors, mostPasses);
    tryMatmul(
        trial, {2 * whole[0], whole[1], 16},
        "Fewer tiles were right. The grid has one dimension: cornerOfTile finds a block's tile.");
    const auto few = [&] { return trial.ragged(3, 9); };
    for (const Shape& shape :
         {Shape{trial.ragged(33, 47), trial.ragged(17, 31), trial.ragged(33, 47)},
          Shape{trial.ragged(129, 139), trial.ragged(33, 47), few()},
          Shape{1, trial.ragged(129, 139), 1}})
        tryMatmul(trial, shape, kEdges);
}

void sharedTile(Trial& trial) { gpuMatmul(trial, {64, 64, 64}, 25, 80); }
void gpuTile(Trial& trial) { gpuMatmul(trial, {128, 128, 32}, 10, 20); }

// ---- Weeks 3 and 4: the correlator ----

void tryCorrelation(Trial& trial, const Tensor<Ci8, 3>& x, const RadioOptions& options,
                    const char* hint) {
    const auto kernel = trial.kernel<CorrelateEntry>();
    const Tensorf<4> c = trial.rig.random.tensor(x.shape(1), x.shape(2), x.shape(2), 2);
    const auto problemsAgainst = [&](const Expected& expected) {
        const Samples<Ci8> in = trial.rig.input("x", x);
        const Parts out = trial.rig.output("c", c, options.beta != 0);
        return trial.problemsAt(
            "(times, channels, inputs) = " + RadioCase<3>{x.shape(), options}.name(), expected,
            [&] { requireTaken(kernel(in, resultsIn(out, options), nullptr)); });
    };
    const Expected expected = correlations(view(x), view(c), options);
    const std::string problems = problemsAgainst(expected);
    if (problems.empty()) return;

    for (Index i = 1; i < expected.value.size(); i += 2) expected.value.data()[i] *= -1;
    if (problems.find("wrong value") != std::string::npos && problemsAgainst(expected).empty())
        hint = "Every answer is the conjugate of the right one. It is input i that is conjugated.";
    fail(problems, hint);
}

void correlator(Trial& trial, double mostPasses) {
    Random& random = trial.rig.random;
    constexpr Index kTimes = 128, kInputs = 64, kPairs = kInputs * (kInputs + 1) / 2;
    tryCorrelation(trial, random.samples(kTimes, 1, kInputs), {}, "");
    limitTraffic(trial, kTimes * kPairs, kTimes * kInputs * Index{sizeof(Ci8)}, 20, mostPasses);
    tryCorrelation(trial, random.samples(trial.ragged(5, 27), 2, trial.ragged(33, 39)),
                   {.alpha = 0.5, .beta = 2}, kEdges);

    const Tensor<Ci8, 3> loud = random.samples(trial.ragged(641, 699), 1, 3);
    for (Ci8& sample : std::span(loud.data(), loud.size()))
        sample = {std::int8_t(sample.re % 2 - 127), std::int8_t(sample.im < 0 ? -128 : 127)};
    tryCorrelation(trial, loud, {},
                   "These sums pass 2^24, where a float drops digits, and -128 has no negative in "
                   "8 bits.");
}

void race(Trial& trial) { correlator(trial, 100); }
void fourAtOnce(Trial& trial) { correlator(trial, 30); }

// ---- Week 4: fusion ----

void tryNetwork(Trial& trial, Index batch, const std::vector<Index>& widths, Activation activation,
                const char* hint) {
    Rig& rig = trial.rig;
    std::vector<Layer> layers = randomLayers(widths, rig.random);
    layers.front().activation = activation;
    std::vector<LayerView> placed(layers.size());
    for (std::size_t i = 0; i < layers.size(); ++i)
        placed[i] = {rig.input("weight", layers[i].weight), rig.input("bias", layers[i].bias),
                     layers[i].activation};
    const Forward forward = prepared(trial.kernel<MlpEntry>(), placed);
    const Tensorf<2> x = rig.random.tensor(batch, widths.front());
    const Matrix in = rig.input("x", x), out = rig.output("y", Tensorf<2>(batch, widths.back()));
    trial.require(
        "batch = " + std::to_string(batch) + ", widths = " + text(widths), network(layers, x),
        [&] { forward(in, out); }, hint);
}

void fusion(Trial& trial) {
    constexpr Index kBatch = 16, kWidth = 64;
    tryNetwork(trial, kBatch, {kWidth, kWidth}, Activation::Relu, "");
    trial.limit(
        "bytes stored for each output",
        32 * (trial.traffic("global store") + trial.traffic("global atomic")) / (kBatch * kWidth),
        4);
    limitTraffic(trial, kBatch * kWidth * kWidth, (kBatch + kWidth) * kWidth * Index{sizeof(float)},
                 200, 0);
    tryNetwork(trial, trial.ragged(9, 17), {trial.ragged(5, 19), trial.ragged(33, 47), 10},
               Activation::Relu, kEdges);
    tryNetwork(trial, 1, {trial.ragged(3, 9), trial.ragged(257, 299)}, Activation::Tanh,
               "This layer's activation is tanh.");
}

constexpr Exercise kExercises[]{
    {"strides", 1, "tensor.h", Build::Probe, selfChecking<kStrides>},
    {"view", 1, "tensor.h", Build::Probe, selfChecking<kView>},
    {"layer", 1, "ops.h", Build::Probe, layer},
    {"softmax", 1, "ops.h", Build::Probe, softmax},
    {"simd", 2, "lessons/cpu_matmul/2_simd.cpp", Build::Counted, vectors},
    {"cpu-tile", 2, "lessons/cpu_matmul/3_register_tile.cpp", Build::Counted, cpuTile},
    {"blocks", 2, "lessons/cpu_matmul/4_cache_blocks.cpp", Build::Counted, blocks},
    {"shared-tile", 3, "lessons/gpu_matmul/3_shared_tile.cu", Build::Emulated, sharedTile},
    {"gpu-tile", 3, "lessons/gpu_matmul/4_register_tile.cu", Build::Emulated, gpuTile},
    {"race", 3, "lessons/correlator/3_tiles.cu", Build::Emulated, race},
    {"fusion", 4, "lessons/mlp/2_fused_epilogue.cu", Build::Emulated, fusion},
    {"rounding", 4, "fast/half.h", Build::Probe, selfChecking<kHalves>},
    {"correlator", 4, "lessons/correlator/4_dp4a.cu", Build::Emulated, fourAtOnce},
    {"cache", 5, "lessons/language/2_cache.cu", Build::Emulated, cache},
    {"bandwidth", 5, "lessons/language/3_memory_speed.cu", Build::Emulated, bandwidth},
    {"narrow", 5, "lessons/language/4_narrow_weights.cu", Build::Emulated, narrow},
    {"one-pass", 5, "lessons/language/5_attention_in_one_pass.cu", Build::Emulated, onePass},
    {"graph", 5, "lessons/language/6_few_launches.cu", Build::Emulated, graph},
};

/// `work` returns the message of an answer that is right, and throws that of any other.
void record(Outcome& outcome, const std::function<std::string()>& work) {
    std::string message;
    try {
        message = work();
        outcome.right = true;
    } catch (const std::exception& error) {
        message = error.what();
    }
    std::snprintf(outcome.message, sizeof outcome.message, "%s", message.c_str());
    outcome.finished = true;
}

}  // namespace

std::span<const Exercise> exercises() { return kExercises; }

void check(const Exercise& exercise, const std::string& library, unsigned seed, Outcome& outcome) {
    Trial trial(exercise.build == Build::Emulated ? Side::Gpu : Side::Cpu, seed, outcome);
    record(outcome, [&] {
        trial.load(library);
        exercise.check(trial);
        outcome.efficient = trial.efficient;
        return trial.counts;
    });
}

void measureSpeed(std::span<const std::string> libraries, Outcome& outcome) {
    Trial trial(Side::Cpu, 1, outcome);
    record(outcome, [&] {
        for (const std::string& library : libraries) trial.load(library);
        tryMatmul(trial, {13, 139, 11}, "");

        using Clock = std::chrono::steady_clock;
        constexpr Index kRows = 240, kSide = 1024;
        const Tensorf<2> a(kRows, kSide), b(kSide, kSide), c(kRows, kSide);
        a.fill(1), b.fill(1);
        std::chrono::duration<double> best = std::chrono::hours(1);
        for (int round = 0; round < 3; ++round) {
            const Clock::time_point start = Clock::now();
            requireTaken(trial.kernel<MatmulEntry>()(view(a), view(b), view(c), {}));
            best = std::min<decltype(best)>(best, Clock::now() - start);
        }
        std::ostringstream words;
        words.precision(3);
        words << 2e-9 * kRows * kSide * kSide / best.count() << " GFLOP/s on one core";
        return words.str();
    });
}

}  // namespace tensorf::inline linked::detail::labs
