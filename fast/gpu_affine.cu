// A layer in one cuBLASLt call. Describing it and choosing an algorithm take longer than a small
// layer does, so each thread remembers them for the shapes that it used last.
#include "fast/cublaslt.cuh"
#include "fast/gpu_kernels.cuh"

namespace tensorf::inline linked::detail::gpu {

namespace {

/// For a layer of 16 bits with short rows, cuBLASLt's first guess takes 4 % longer than its best,
/// as a mean over 273 shapes on an H100, and up to 78 %. This one takes 2 % longer, and up to 24 %.
const LtAlgorithm& betterGuess(const std::vector<LtAlgorithm>& algorithms, int batch, int outputs) {
    const auto setting = [](const LtAlgorithm& algorithm,
                            cublasLtMatmulAlgoConfigAttributes_t name) {
        std::uint32_t value = 0;
        CHECKED(cublasLtMatmulAlgoConfigGetAttribute(&algorithm.choice, name, &value, sizeof value,
                                                     nullptr));
        return value;
    };
    // Square tiles are best, unless their last round leaves many multiprocessors idle.
    const Index tiles = ceilDiv(batch, 128) * ceilDiv(outputs, 128);
    const bool full = 10 * tiles >= 9 * roundUp(tiles, processorCount());
    for (const LtAlgorithm& algorithm : algorithms)
        if (full &&
            setting(algorithm, CUBLASLT_ALGO_CONFIG_TILE_ID) == CUBLASLT_MATMUL_TILE_128x128)
            return algorithm;
    // The header does not explain this option. Where it is even, a tile's outputs need not be a
    // multiple of 64, and that is slow unless the layer has few.
    for (const LtAlgorithm& algorithm : algorithms)
        if (outputs >= 64 && setting(algorithm, CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION) % 2 == 1)
            return algorithm;
    return algorithms.front();
}

template <class T>
class Plans {
public:
    struct Plan {
        LtLayer<T> layer;
        std::vector<LtAlgorithm> best;  // empty if cuBLASLt cannot do it
        Index lastUse;
    };

    Plan& find(const Gemm<T>& product, const T* bias, Activation activation,
               const MatmulOptions& options) {
        const auto& [a, b, c, m, n, k] = product;
        // Everything that the choice of an algorithm may depend on.
        const Key key{m,
                      n,
                      k,
                      a.leading,
                      b.leading,
                      c.leading,
                      a.transposed,
                      b.transposed,
                      alignmentOf(a.data),
                      alignmentOf(b.data),
                      alignmentOf(c.data),
                      alignmentOf(bias),
                      Index(activation.kind),
                      Index(options.precision),
                      Index(options.workspace.size())};
        auto found = plans_.find(key);
        if (found == plans_.end()) {
            if (plans_.size() == kMostPlans) forgetOldest();
            Plan plan{LtLayer<T>(product, activation, options.precision), {}, 0};
            const bool doubtful = sizeof(T) == 2 && k <= 1024 && thisGpu() == 90;
            plan.best =
                plan.layer.algorithms(product, bias, options.workspace.size(), doubtful ? 8 : 1);
            if (plan.best.size() > 1) plan.best = {betterGuess(plan.best, m, n)};
            found = plans_.emplace(key, std::move(plan)).first;
        }
        found->second.lastUse = ++uses_;
        return found->second;
    }

private:
    using Key = std::array<Index, 15>;
    static constexpr std::size_t kMostPlans = 256;

    void forgetOldest() {
        plans_.erase(std::min_element(
            plans_.begin(), plans_.end(),
            [](const auto& a, const auto& b) { return a.second.lastUse < b.second.lastUse; }));
    }

    std::map<Key, Plan> plans_;
    Index uses_ = 0;
};

template <class T>
bool runOnLt(const Products<T>& layer, MatmulOptions options) {
    if (leadingDimension(layer.c) == 0) return false;  // the epilogue adds the bias along rows
    // cuBLASLt's GELU uses the GPU's approximate tanh, which is good enough only for 16 bits.
    if (sizeof(T) > 2 && layer.activation == Activation::GeluTanh) return false;
    const std::optional<Gemm<T>> product = asGemm(layer.a, layer.b, layer.c);
    if (!product || layer.activation.strict || !epilogueOf(layer.activation)) return false;

    // The epilogue reads the bias with loads of up to 16 bytes, so an awkward one is copied.
    T* bias = layer.bias.data;
    std::optional<Scratch> copied;
    if (layer.bias.stride[0] != 1 || alignmentOf(bias) < 16) {
        bias = static_cast<T*>(copied.emplace(layer.bias.shape[0] * sizeof(T), options).data());
        const std::array<Index, 1> contiguous{1};
        copyOnDevice(
            {nullptr, reinterpret_cast<std::byte*>(bias), sizeof(T), layer.bias.shape, contiguous},
            {nullptr, reinterpret_cast<std::byte*>(layer.bias.data), sizeof(T), layer.bias.shape,
             layer.bias.stride},
            options.stream);
    }
    // Workspaces of nearly the same size share a plan.
    const std::span workspace = alignedPart(options.workspace);
    options.workspace = workspace.first(std::bit_floor(workspace.size()));

    auto& plan = perThreadAndDevice<Plans<T>>().find(*product, bias, layer.activation, options);
    if (plan.best.empty()) return false;
    plan.layer.run(*product, bias, plan.best.front(), options);
    return true;
}

}  // namespace

bool fusedAffine(const AnyProducts& layer, const MatmulOptions& options) {
    return std::visit([&](const auto& typed) { return runOnLt(typed, options); }, layer);
}

}  // namespace tensorf::inline linked::detail::gpu
