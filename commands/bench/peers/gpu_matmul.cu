// matmul and affine on the GPU, against calling cuBLAS and cuBLASLt directly.
#include "commands/bench/operands.h"
#include "commands/bench/peers/gpu.cuh"
#include "fast/cublaslt.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

/// The peer's own handle, set up once.
struct Direct {
    OwnedStream stream = newStream();
    Owned<cublasHandle_t, cublasDestroy> cublas;
    Tensor<std::byte, 1> memory{{kWorkspaceBytes}, Place::Device};
    std::span<std::byte> workspace{memory.data(), kWorkspaceBytes};  // for both contestants

    Direct() {
        CHECKED(cublasCreate(&cublas.handle));
        CHECKED(cublasSetStream(cublas, stream));
        CHECKED(cublasSetWorkspace(cublas, workspace.data(), workspace.size()));
    }

    template <class T>
    void multiply(const T* a, const T* b, T* c, Index side, Precision precision) const {
        const cublasComputeType_t compute = computeType<T>(precision);
        const Scalar one(1, compute), zero(0, compute);
        const cudaDataType type = dataType<T>();
        const int n = int(side);
        CHECKED(cublasGemmEx(cublas, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, one.bytes, b, type, n, a,
                             type, n, zero.bytes, c, type, n, compute, CUBLAS_GEMM_DEFAULT));
    }

    /// Calls one after another, with no graph, until the GPU has finished: whichever is slower,
    /// the CPU's queueing or the GPU's work, is what counts.
    Contestant timed(std::string name, std::function<void()> call) const {
        return {std::move(name), [call = std::move(call), this](Index calls) {
                    return secondsOf([&] {
                        for (Index i = 0; i < calls; ++i) call();
                        gpuMemory().wait(stream);
                    });
                }};
    }

    /// Only the CPU's part, in bursts too short to fill the stream's queue.
    Contestant queueing(std::string name, std::function<void()> call) const {
        return {std::move(name), [call = std::move(call), this](Index calls) {
                    constexpr Index kBurst = 100;
                    double seconds = 0;
                    for (Index left = calls; left > 0; left -= kBurst, gpuMemory().wait(stream))
                        seconds += onWallClock("", call).time(std::min(left, kBurst));
                    return seconds;
                }};
    }
};

template <class T>
void square(Bench& bench, const Direct& direct, const std::string& type, Precision precision,
            const Tensor<double, 2>& exact) {
    const Index side = exact.shape(0);
    const auto a = randomOperand<T, 2>(exact.shape(), Place::Device, 1),
               b = randomOperand<T, 2>(exact.shape(), Place::Device, 2);
    const Tensor<T, 2> c(exact.shape(), Place::Device);
    const auto ours = [&] {
        matmul(a, b, c,
               {.precision = precision, .stream = direct.stream, .workspace = direct.workspace});
    };
    const auto peer = [&] { direct.multiply(a.data(), b.data(), c.data(), side, precision); };
    const std::string name = "gpu matmul " + type + ", " + cubed(side);
    ours(), gpuMemory().wait(direct.stream);
    const Tensor<T, 2> product = c.clone();
    c.zero();
    peer(), gpuMemory().wait(direct.stream);
    requireAgreement(name, product, c);

    Comparison result(name, race({onDeviceClock("tensorf", direct.stream, ours),
                                  onDeviceClock("cublasGemmEx", direct.stream, peer)},
                                 bench.seconds));
    if (!std::is_same_v<T, double>) result.error = relativeError(product, exact);
    bench.report(result);
    if (side < 4096 && precision == Precision::F32 &&
        (std::is_same_v<T, float> || std::is_same_v<T, F16>))
        bench.report({name + ", no graph",
                      race({direct.timed("tensorf", ours), direct.timed("cublasGemmEx", peer)},
                           bench.seconds)});
}

/// 32 by 32 small products, of which a is shared along one axis and b along the other.
void broadcast(Bench& bench, const Direct& direct) {
    constexpr Index kCount = 32, kSide = 64;
    const auto a = randomOperand<float, 4>({kCount, 1, kSide, kSide}, Place::Device, 1);
    const auto b = randomOperand<float, 3>({kCount, kSide, kSide}, Place::Device, 2);
    const Tensorf<4> c({kCount, kCount, kSide, kSide}, Place::Device),
        out(c.shape(), Place::Device);
    const auto eachProduct = [&] {
        for (Index i = 0; i < kCount * kCount; ++i)
            direct.multiply(a.data() + i / kCount * a.stride(0),
                            b.data() + i % kCount * b.stride(0), out.data() + i * out.stride(1),
                            kSide, Precision::F32);
    };
    const std::vector contestants{
        direct.timed("tensorf", [&] { matmul(a, b, c, {.stream = direct.stream}); }),
        direct.timed("a loop of cublasGemmEx", eachProduct)};
    const std::string name = "gpu matmul f32, 32 x 32 of 64^3, broadcast";
    for (const Contestant& contestant : contestants) contestant.time(1);
    requireAgreement(name, c, out);
    bench.report({name, race(contestants, bench.seconds)});
}

/// What a call of affine costs the CPU, beside the bare cuBLASLt call and beside having no cache.
void costOfAffine(Bench& bench, const Direct& direct) {
    const auto x = randomOperand<float, 2>({64, 64}, Place::Device, 1),
               w = randomOperand<float, 2>({64, 64}, Place::Device, 2);
    const auto bias = randomOperand<float, 1>({64}, Place::Device, 3);
    const Tensorf<2> y({64, 64}, Place::Device), out({64, 64}, Place::Device);
    const Gemm<float> product = asGemm(view(x), transposed(view(w)), view(out)).value();
    const MatmulOptions options{.stream = direct.stream};
    LtLayer<float> prepared(product, Activation::Relu, Precision::F32);
    const LtAlgorithm algorithm = prepared.algorithms(product, bias.data(), 0, 1).at(0);

    const Contestant ours = direct.queueing("tensorf", [&] {
        affine(x, w, bias, y, {.activation = Activation::Relu, .stream = direct.stream});
    });
    const Contestant bare = direct.queueing("cublasLtMatmul, all prepared", [&] {
        prepared.run(product, bias.data(), algorithm, options);
    });
    const Contestant uncached = direct.queueing("descriptors and heuristic each time", [&] {
        LtLayer<float> fresh(product, Activation::Relu, Precision::F32);
        fresh.run(product, bias.data(), fresh.algorithms(product, bias.data(), 0, 1).at(0),
                  options);
    });
    ours.time(1), bare.time(1);
    requireAgreement("affine", y, out);
    bench.report({"gpu affine, the CPU's time for a call", race({ours, bare}, bench.seconds)});
    bench.report({"gpu affine, the same against no cache", race({ours, uncached}, bench.seconds)});
}

}  // namespace

void benchMatmul(Bench& bench) {
    describeGpu(bench);
    const Direct direct;
    for (const Index side : {256, 1024, 4096}) {
        const Tensor<double, 2> exact = exactProduct(side, Place::Device);
        square<double>(bench, direct, "f64", Precision::F32, exact);
        square<float>(bench, direct, "f32", Precision::F32, exact);
        square<float>(bench, direct, "f32 as TF32", Precision::TF32, exact);
        square<float>(bench, direct, "f32 as f16", Precision::F16, exact);
        square<F16>(bench, direct, "f16", Precision::F32, exact);
        square<F16>(bench, direct, "f16, f16 sums", Precision::F16Sums, exact);
        square<Bf16>(bench, direct, "bf16", Precision::F32, exact);
    }
    broadcast(bench, direct);
    costOfAffine(bench, direct);
}

}  // namespace tensorf::inline linked::detail::gpu
