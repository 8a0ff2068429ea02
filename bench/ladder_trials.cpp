// The cases that the ladders run: a product, a network and a correlation.
#include "bench/ladder.h"
#include "bench/matmul.h"

namespace tensorf::inline linked::detail {

namespace {

/// cuBLAS at its best: F16 operands are stored as such beforehand, so nothing is converted.
Trial::Call narrowCublas(const Tensorf<2>& a, const Tensorf<2>& b, Precision precision,
                         const Tensorf<2>& right) {
    const auto checked = [&]<class T>(const Tensor<T, 2>& left, const Tensor<T, 2>& other,
                                      Precision allowed) -> Trial::Call {
        const Tensor<T, 2> c(right.shape(), Place::Device);
        auto call = [=] { matmul(left, other, c, {.precision = allowed}); };
        call();
        if (const double error = relativeError(c, right); !(error <= 1e-2))
            fail("bench: cuBLAS's result in less precision differs by ", error);
        return call;
    };
    if (precision == Precision::TF32) return checked(a, b, precision);
    return checked(randomOperand<F16, 2>(a.shape(), Place::Device, 1),
                   randomOperand<F16, 2>(b.shape(), Place::Device, 2), Precision::F32);
}

Trial product(Index m, Index n, Index k, Place place) {
    const auto a = randomOperand<float, 2>({m, k}, place, 1),
               b = randomOperand<float, 2>({k, n}, place, 2);
    const Tensorf<2> c({m, n}, place);
    Trial trial{m == n && n == k ? cubed(m) : "(m, n, k) = " + text(std::array{m, n, k}),
                2 * double(m * n * k), c, [=](const KernelEntry& kernel) -> Trial::Call {
                    return [=, entry = std::get<MatmulEntry>(kernel.function)] {
                        requireTaken(entry(view(a), view(b), view(c), {}));
                    };
                }};
    if (place == Place::Device)
        trial.narrowPeer = [=](Precision precision, const Tensorf<2>& right) {
            return narrowCublas(a, b, precision, right);
        };
    return trial;
}

std::vector<Trial> networks(const Digits& digits, const std::vector<Index>& batches, Place place) {
    const Tensorf<2> pool(digits.pool.shape(), place);
    pool.copyFrom(digits.pool);
    const std::vector<Layer> layers = copiesOf(digits.net.layers(), place, 4);
    const double operations = Workload{"", digits.net, pool}.operationsPerRow();

    std::vector<Trial> trials;
    for (const Index batch : batches) {
        const Tensorf<2> y({batch, digits.net.outputs()}, place);
        const auto prepare = [=](const KernelEntry& kernel) -> Trial::Call {
            const Forward forward = prepared(std::get<MlpEntry>(kernel.function), viewsOf(layers));
            return [forward, layers, pool, y, x = view(pool), out = view(y),
                    rows = Rotation{batch}]() mutable {
                forward(contiguous(&x(rows.next(), 0), rows.batch, x.shape[1]), out);
            };
        };
        trials.push_back(
            {"batch " + std::to_string(batch), operations * double(batch), y, prepare});
    }
    return trials;
}

Trial correlation(Index inputs, Index times, Index channels, Place place) {
    const Tensor<Ci8, 3> noise(times, channels, inputs), x(noise.shape(), place);
    std::minstd_rand random(1);
    const auto part = [&] { return std::int8_t(random() >> 8); };
    std::generate_n(noise.data(), noise.size(), [&] { return Ci8{part(), part()}; });
    x.copyFrom(noise);

    const Tensorf<2> parts({channels * inputs, inputs * 2}, place);
    const Results c{.floats = {reinterpret_cast<Complex<float>*>(parts.data()),
                               {channels, inputs, inputs},
                               {inputs * inputs, inputs, 1}}};
    std::ostringstream name;
    name << "ci8, N " << inputs << ", T " << times << ", F " << channels;
    return {name.str(), 4 * double(inputs * (inputs + 1) * times * channels), parts,
            [=](const KernelEntry& kernel) -> Trial::Call {
                return [=, entry = std::get<CorrelateEntry>(kernel.function)] {
                    requireTaken(entry(view(x), c, nullptr));
                };
            }};
}

}  // namespace

std::vector<Trial> trialsOf(const Ladder& ladder, bool small, const Digits* digits) {
    const Place place = ladder.side == Side::Gpu ? Place::Device : Place::Cpu;
    if (ladder.does<MlpEntry>())
        return networks(*digits, small ? std::vector<Index>{4} : std::vector<Index>{1, 64, 1024},
                        place);
    if (ladder.does<CorrelateEntry>() && small) return {correlation(64, 64, 1, place)};
    // Many inputs, and so few that a row of pairs is one warp.
    if (ladder.does<CorrelateEntry>())
        return {correlation(512, 4096, 16, place), correlation(32, 4096, 512, place)};
    const Index side = place == Place::Device ? 4096 : 1024;
    return {small ? product(256, 128, 64, place) : product(side, side, side, place)};
}

}  // namespace tensorf::inline linked::detail
