// The demo, top to bottom: pictures become digits, and antennas' noise becomes a sky and beams. It
// needs OpenBLAS, stb, nlohmann/json and the folder models/, and one of these lines:
// clang-format off
//     g++ -std=c++20 -I. main.cpp -lopenblas && ./a.out
//     nvcc -std=c++20 --expt-relaxed-constexpr -I. main.cpp kernels.cu -lopenblas -lcublas && ./a.out
// clang-format on
// Every answer comes from a plain loop of ops.h, so an edit there shows here. Each workload also
// runs through the vendor's library, and through a tuned kernel if one is linked; all must agree.
#include <chrono>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numbers>
#include <random>
#include <valarray>

#include "models/mlp.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#include <stb/stb_image.h>

using namespace tensorf;
using namespace tensorf::detail;
namespace fs = std::filesystem;

/// From a photo to the digit in it, (28, 28). `make run` links code that fills this in; without it,
/// the demo reads pictures that have that size already.
Tensorf<2> (*findDigitInPhoto)(const std::string& path) = nullptr;

namespace {

// ---- Three ways to each answer ----

using Values = std::vector<float>;
using Work = std::function<void()>;

Place place = Place::Cpu;  // of all the demo's operands
bool timed = true;
std::ostringstream times;  // a line for each workload

template <class T, int N>
Tensor<T, N> copyTo(Place side, const Tensor<T, N>& tensor) {
    const Tensor<T, N> copy(tensor.shape(), side);
    copy.copyFrom(tensor);
    return copy;
}

template <class T, int N>
Values valuesOf(const Tensor<T, N>& tensor) {
    const Tensor<T, N> onCpu = copyTo(Place::Cpu, tensor);
    return {reinterpret_cast<float*>(onCpu.data()),
            reinterpret_cast<float*>(onCpu.data() + onCpu.size())};
}

/// Sums in another order round differently, so equal means close.
void requireEqual(const char* operation, const Values& plain, const Values& other,
                  const char* source) {
    if (plain.size() != other.size()) fail(operation, ": ", source, " gives another size");
    float largest = 0;
    for (const float value : other) largest = std::max(largest, std::abs(value));
    for (std::size_t i = 0; i < plain.size(); ++i)
        if (!std::isfinite(other[i]) || !(std::abs(plain[i] - other[i]) <= 1e-4f * largest))
            fail(operation, ": output ", i, " is ", plain[i], " by the plain loop, but ", other[i],
                 " by ", source);
}

/// The quickest of as many runs as fit in 20 ms. A GPU must be waited for.
double microsecondsOf(const Work& work) {
    using Clock = std::chrono::steady_clock;
    std::chrono::duration<double, std::micro> best(INFINITY);
    for (const auto end = Clock::now() + std::chrono::milliseconds(20); Clock::now() < end;) {
        const auto start = Clock::now();
        work();
        if (place == Place::Device) gpuMemory().wait(nullptr);
        best = std::min<decltype(best)>(best, Clock::now() - start);
    }
    return best.count();
}

/// Runs a workload three ways, by taking rows out of the table, and returns the plain loop's output
/// on the CPU. `read` gives the values that are compared.
template <class Entry, class Output>
Output race(const char* operation, Entry Entries::*entry, const Output& output, const Work& work,
            const Work& byVendor, Values (*read)(const Output&) = valuesOf) {
    Table& rows = table(place == Place::Device);
    const Table all = rows;
    const auto run = [&](const Table& allowed, const Work& way) {
        rows = allowed;
        output.zero();
        way();
        if (timed) times << std::setw(12) << microsecondsOf(way);
        rows = all;
        return copyTo(Place::Cpu, output);
    };
    times << "\n  " << std::setw(12) << operation << std::fixed << std::setprecision(1);
    const Output plain = run({.plain = all.plain}, work);
    const Output vendor = run({.vendor = all.vendor, .plain = all.plain}, byVendor);
    requireEqual(operation, read(plain), read(vendor), "the vendor's library");
    if (all.tuned.*entry)
        requireEqual(operation, read(plain), read(run(all, work)), "the tuned kernel");
    return plain;
}

char shade(double share) { return " .:-=+*#%@"[int(std::clamp(share, 0.0, 0.99) * 10)]; }
std::string bar(double share) { return std::string(std::lround(20 * share), '#'); }

// ---- Digits ----

/// A safetensors file is │ 8 bytes: the header's length │ the header, in JSON │ the values │.
/// A vector comes back as a matrix of one row.
std::map<std::string, Tensorf<2>> readTensors(const fs::path& path) try {
    std::ifstream file;
    file.exceptions(std::ios::failbit);
    file.open(path, std::ios::binary);
    Index length = 0;
    file.read(reinterpret_cast<char*>(&length), sizeof length);
    std::string header(std::clamp<Index>(length, 0, 1 << 20), ' ');
    file.read(header.data(), std::ssize(header));

    std::map<std::string, Tensorf<2>> tensors;
    const auto entries = nlohmann::json::parse(header);
    for (const auto& [name, entry] : entries.items()) {
        if (name == "__metadata__") continue;
        if (entry.at("dtype") != "F32") fail(name, " is not of floats");
        const std::vector<Index> shape = entry.at("shape");
        const Tensorf<2> values(shape.size() == 1 ? 1 : shape.at(0), shape.at(shape.size() - 1));
        file.seekg(8 + length + Index(entry.at("data_offsets").at(0)));
        file.read(reinterpret_cast<char*>(values.data()), values.size() * Index{sizeof(float)});
        tensors[name] = values;
    }
    return tensors;
} catch (const std::exception& error) {
    fail(path.string(), ": the weights are missing or damaged (", error.what(), ")");
}

/// From 0 for paper to 255 for ink.
Tensorf<2> readSmallPicture(const std::string& path) {
    int width = 0, height = 0, channels = 0;
    const std::shared_ptr<stbi_uc> grey(stbi_load(path.c_str(), &width, &height, &channels, 1),
                                        stbi_image_free);
    if (!grey || width != 28 || height != 28) fail(path, ": not a PNG of 28 x 28 pixels");
    const Tensorf<2> pixels(28, 28);
    std::copy_n(grey.get(), pixels.size(), pixels.data());
    return pixels;
}

/// x (batch, 784): a row of pixels for each picture. Returns the scores, (batch, 10).
Tensorf<2> runNetwork(const fs::path& weights, const Tensorf<2>& x) {
    const auto tensors = readTensors(weights);
    const auto tensor = [&](const std::string& name) {
        if (!tensors.contains(name)) fail(weights.string(), ": there is no tensor ", name);
        return copyTo(place, tensors.at(name));
    };
    Mlp net({{tensor("layers.0.weight"), tensor("layers.0.bias").slice(0), Activation::Relu},
             {tensor("layers.1.weight"), tensor("layers.1.bias").slice(0), Activation::Relu},
             {tensor("layers.2.weight"), tensor("layers.2.bias").slice(0), Activation::None}});
    if (place == Place::Device) net.copyToDevice();

    // The first layer's product, which is most of the work.
    const Tensorf<2> w = tensor("layers.0.weight"), hidden({x.shape(0), w.shape(0)}, place);
    const Work multiply = [&] { matmul(x, w.transpose(), hidden); };
    race("matmul", &Entries::matmul, hidden, multiply, multiply);

    // The training stored a few inputs with their outputs, which try what follows the product.
    const Tensorf<2> expected = tensor("check.outputs"), found(expected.shape());
    const Entries tuned = std::exchange(table(x.onDevice()).tuned, {});
    net.forward(tensor("check.inputs"), found, {.kernel = Kernel::Layers});
    table(x.onDevice()).tuned = tuned;
    requireEqual("affine's bias and activation", valuesOf(found), valuesOf(expected),
                 "the training");

    const Tensorf<2> scores({x.shape(0), net.outputs()}, place);
    const Work forward = [&] {
        const bool hasFused = bool(table(x.onDevice()).tuned.network);
        net.forward(x, scores, {.kernel = hasFused ? Kernel::Fused : Kernel::Layers});
    };
    return race("forward", &Entries::network, scores, forward, forward);
}

/// These two operations have no second kernel, so the standard library checks them.
void checkRow(const Tensorf<1>& scores, const Tensorf<1>& probabilities, Index label) {
    const std::valarray<float> x(scores.data(), scores.size());
    const std::valarray<float> shares = std::exp(x - x.max()) / std::exp(x - x.max()).sum();
    requireEqual("softmax", valuesOf(probabilities), {begin(shares), end(shares)}, "its formula");
    requireEqual("argmax", {float(label)}, {float(std::ranges::max_element(x) - begin(x))},
                 "max_element");
}

void drawDigit(const Tensorf<2>& ink, const Tensorf<1>& probabilities) {
    for (int line = 0; line < 14; ++line) {  // a character is twice as tall as it is wide
        std::string cells;
        for (int i = 0; i < 28; ++i) cells += shade((ink(2 * line, i) + ink(2 * line + 1, i)) / 2);
        std::printf("  |%s|", cells.c_str());
        if (const int digit = line - 2; digit >= 0 && digit < 10)
            std::printf("  %d %-20s %5.1f %%", digit, bar(probabilities[digit]).c_str(),
                        100 * probabilities[digit]);
        std::printf("\n");
    }
}

/// Each picture's name starts with its digit. Returns whether all are read so.
bool readDigits(const fs::path& models) {
    std::vector<fs::path> pictures;
    for (const fs::path& path :
         fs::directory_iterator(models / (findDigitInPhoto ? "samples" : "samples/28x28")))
        if (path.extension() == ".png" || path.extension() == ".jpg") pictures.push_back(path);
    if (pictures.empty()) fail(models.string(), ": the sample pictures are missing");
    std::sort(pictures.begin(), pictures.end());

    const Index batch = std::ssize(pictures), shown = std::min<Index>(3, batch - 1);
    const Tensorf<3> ink(batch, 28, 28);
    for (Index i = 0; i < batch; ++i)
        ink.slice(i).copyFrom(
            (findDigitInPhoto ? findDigitInPhoto : readSmallPicture)(pictures[i]));
    for (float& pixel : std::span(ink.data(), ink.size())) pixel /= 255;

    // An operation runs where its inputs are, so this copy is all that the GPU needs.
    const Tensorf<2> x = copyTo(place, ink.reshape(batch, -1));
    const Tensorf<2> scores = runNetwork(models / "digits.safetensors", x),
                     probabilities(scores.shape());
    const Tensor<Index, 1> labels(batch);
    softmax(scores, probabilities);
    argmax(scores, labels);
    for (Index i = 0; i < batch; ++i) checkRow(scores.slice(i), probabilities.slice(i), labels[i]);

    std::printf("What the network sees in %s:\n", pictures[shown].filename().c_str());
    drawDigit(ink.slice(shown), probabilities.slice(shown));
    bool allRight = true;
    for (Index i = 0; i < batch; ++i) {
        const std::string name = pictures[i].filename();
        const bool right = name[0] == '0' + labels[i];
        std::printf("  %-28s %d %-5s%s", name.c_str(), int(labels[i]), right ? "ok" : "WRONG",
                    i % 2 == 1 || i + 1 == batch ? "\n" : "");
        allRight = allRight && right;
    }
    return allRight;
}

// ---- The sky ----

constexpr Index kAntennas = 32, kTimes = 64;
constexpr double kTurn = 2 * std::numbers::pi;

/// A place in the sky, in tenths of the way from straight up to the horizon.
struct Direction {
    double east, north;
    bool operator==(const Direction&) const = default;
};
constexpr std::array<Direction, 3> kSources{{{3.5, 5}, {-4.5, 1}, {1.5, -5}}};

std::string listed(std::span<const Direction> places) {
    std::ostringstream list;
    list << std::showpos << std::fixed << std::setprecision(2);
    for (const Direction& s : places)
        list << (&s == places.data() ? "(" : " (") << s.east / 10 << ", " << s.north / 10 << ')';
    return list.str();
}

/// A wave from one side reaches some antennas sooner. This is the turn of phase that undoes that.
Cf32 weight(Direction from, Index antenna) {
    constexpr double kRadius = 3.2;  // of the array, in wavelengths
    // Antennas stand like a sunflower's seeds, since rows would show each source several times.
    const auto i = double(antenna);
    const Cf64 at =
        std::polar(kRadius * std::sqrt((i + 0.5) / kAntennas), kTurn * std::numbers::phi * i);
    return Cf32(std::polar(1.0, -kTurn * (from.east * at.real() + from.north * at.imag()) / 10));
}

/// (times, 1 channel, antennas). A source is noise that every antenna hears, each at its own phase,
/// under louder noise of the antenna's own.
Tensor<Ci8, 3> observe() {
    std::mt19937 random(1);
    const auto volts = [&](int most) { return float(int(random() % (2 * most + 1)) - most); };
    const auto hiss = [&](int most) { return Cf32{volts(most), volts(most)}; };
    const Tensor<Ci8, 3> x(kTimes, 1, kAntennas);
    for (Index time = 0; time < kTimes; ++time) {
        const std::array waves{hiss(15), hiss(15), hiss(15)};
        for (Index i = 0; i < kAntennas; ++i) {
            Cf32 heard = hiss(30);
            for (int s = 0; s < 3; ++s) heard += waves[s] * std::conj(weight(kSources[s], i));
            x(time, 0, i) = {std::int8_t(heard.real()), std::int8_t(heard.imag())};
        }
    }
    return x;
}

Cf32 valueOf(Ci8 sample) { return {float(sample.re), float(sample.im)}; }

/// The vendor's way to both radio operations: a complex product, out (1, m, n) = a (m, k) · b (k,
/// n), as one matmul of reals. Only that is timed, and not this rearranging:
///     an element of a becomes  │ re  im │      and one of b  │  re  im │
///                                                            │ -im  re │
template <class A, class B>
Work byMatmul(const A& a, const B& b, Index k, const Tensor<Cf32, 3>& out) {
    const auto [one, m, n] = out.shape();
    const Tensorf<2> left(m, 2 * k), right(2 * k, 2 * n);
    for (Index p = 0; p < k; ++p) {
        for (Index i = 0; i < m; ++i)
            left(i, 2 * p) = a(i, p).real(), left(i, 2 * p + 1) = a(i, p).imag();
        for (Index j = 0; j < n; ++j) {
            right(2 * p, 2 * j) = right(2 * p + 1, 2 * j + 1) = b(p, j).real();
            right(2 * p, 2 * j + 1) = b(p, j).imag(), right(2 * p + 1, 2 * j) = -b(p, j).imag();
        }
    }
    return [first = copyTo(place, left), second = copyTo(place, right),
            parts = Tensorf<2>::wrap(reinterpret_cast<float*>(out.data()), {m, 2 * n}, place)] {
        matmul(first, second, parts);
    };
}

/// Summed over time, the antennas' own noise cancels, and c(0, i, j) keeps what i and j share.
Tensor<Cf32, 3> correlateAntennas(const Tensor<Ci8, 3>& samples) {
    const Tensor<Ci8, 3> x = copyTo(place, samples);
    const Tensor<Cf32, 3> c({1, kAntennas, kAntennas}, place);
    const auto at = [&](Index time, Index i) { return valueOf(samples(time, 0, i)); };
    const auto conjugate = [&](Index i, Index time) { return std::conj(at(time, i)); };
    const auto lowerTriangle = +[](const Tensor<Cf32, 3>& whole) {
        for (Index i = 0; i < kAntennas; ++i)
            whole.slice(0).slice(i).range(0, i + 1, kAntennas).zero();
        return valuesOf(whole);
    };
    const Work work = [&] { correlate(x, c); };
    return race("correlate", &Entries::correlate, c, work, byMatmul(conjugate, at, kTimes, c),
                lowerTriangle);
}

/// The phases of the correlations tell where the shared noise came from.
double brightness(const Tensor<Cf32, 3>& c, Direction towards) {
    std::array<Cf32, kAntennas> w;
    double sum = 0;
    for (Index i = 0; i < kAntennas; ++i) {
        w[i] = weight(towards, i);
        for (Index j = 0; j < i; ++j) sum += std::real(std::conj(w[i]) * c(0, i, j) * w[j]);
    }
    return sum;
}

/// The power from each direction. A beam is the sum of the antennas, each turned by its weight.
std::vector<double> listen(const Tensor<Ci8, 3>& samples,
                           const std::vector<Direction>& directions) {
    const Index beams = std::ssize(directions);
    const Tensor<Ci8, 3> x = copyTo(place, samples);
    const Tensor<Cf32, 3> w(beams, 1, kAntennas), out({1, beams, kTimes}, place);
    const auto weightOf = [&](Index b, Index i) { return weight(directions[b], i); };
    const auto at = [&](Index i, Index time) { return valueOf(samples(time, 0, i)); };
    for (Index b = 0; b < beams; ++b)
        for (Index i = 0; i < kAntennas; ++i) w(b, 0, i) = weightOf(b, i);
    if (place == Place::Device) w.copyToDevice();
    const Work work = [&] { beamform(w, x, out); };
    const auto y =
        race("beamform", &Entries::beamform, out, work, byMatmul(weightOf, at, kAntennas, out));

    std::vector<double> power(beams);
    for (Index b = 0; b < beams; ++b)
        for (Index time = 0; time < kTimes; ++time) power[b] += std::norm(y(0, b, time));
    return power;
}

/// Returns whether the loud beams, and no others, point at the sources.
bool findSources() {
    const Tensor<Ci8, 3> x = observe();
    const Tensor<Cf32, 3> c = correlateAntennas(x);

    // The correlator sees the whole sky, here in 19 lines. The beamformer listens to chosen places:
    // the brightest of each line.
    const Tensor<double, 2> sky(19, 41);
    std::vector<Direction> brightest;
    const auto at = [](Index line, Index column) {
        return Direction{double(20 - column) / 2, double(9 - line)};
    };
    for (Index line = 0; line < 19; ++line) {
        for (Index column = 0; column < 41; ++column) {
            const Direction s = at(line, column);
            sky(line, column) = std::hypot(s.east, s.north) <= 10 ? brightness(c, s) : -INFINITY;
        }
        const std::span pixels(&sky(line, 0), 41);
        brightest.push_back(at(line, std::ranges::max_element(pixels) - pixels.begin()));
    }
    const std::vector<double> power = listen(x, brightest);

    std::puts("\nThe sky by the correlator, with east on the left.   A beam, and its power.");
    const double peak = *std::max_element(sky.data(), sky.data() + sky.size()),
                 loudest = std::ranges::max(power);
    std::vector<Direction> found;
    for (Index line = 0; line < 19; ++line) {
        std::string cells;
        for (const double pixel : std::span(&sky(line, 0), 41))
            cells += std::isinf(pixel) ? ' ' : shade(std::max(pixel / peak, 0.1));
        std::printf("   %s   %s %s\n", cells.c_str(), listed({&brightest[line], 1}).c_str(),
                    bar(power[line] / loudest).c_str());
        if (line > 0 && line < 18 &&
            power[line] > std::max({power[line - 1], power[line + 1], loudest / 2}))
            found.push_back(brightest[line]);
    }
    std::printf("Sources planted at %s\n      and found at %s\n", listed(kSources).c_str(),
                listed(found).c_str());
    return std::ranges::equal(found, kSources);
}

}  // namespace

/// Returns the exit status. A GPU that the CPU only imitates has no times worth printing.
int demo(const std::string& models, bool onGpu, bool withTimes) {
    place = onGpu ? Place::Device : Place::Cpu;
    timed = withTimes;
    const bool digitsRight = readDigits(models), skyRight = findSources();
    std::printf("\nOn the %s, every way gives the plain loop's answer.\n", onGpu ? "GPU" : "CPU");
    if (timed)
        std::printf("  microseconds  plain loop %11s       tuned%s\n", onGpu ? "cuBLAS" : "BLAS",
                    times.str().c_str());
#ifdef OPENBLAS_VERSION  // it is slow on a processor that it takes for an older one
    if (timed && !onGpu)
        std::printf("BLAS is OpenBLAS, with its kernels for %s.\n", openblas_get_corename());
#endif
    return digitsRight && skyRight ? 0 : 1;
}

/// Weak, so that a program with a command line can link this file and bring a main of its own.
[[gnu::weak]] int main() try {
    return demo("models", hasGpu(), true);
} catch (const std::exception& error) {
    std::cerr << "tensorf: " << error.what() << '\n';
    return 1;
}
