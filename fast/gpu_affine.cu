// A layer in one cuBLASLt call. Choosing an algorithm takes longer than a small layer does, so
// the choice is remembered for each shape.
#include "fast/cublaslt.cuh"
#include "fast/gpu.h"

namespace tensorf::inline linked::detail::gpu {

namespace {

struct Plan {
    LtLayer layer;
    std::vector<LtAlgorithm> best;  // empty if cuBLASLt cannot do it
};

using PlanKey = std::array<Index, 14>;
using Plans = std::map<PlanKey, Plan>;

constexpr std::size_t kMostPlans = 256;

Plan& planFor(const Gemm& product, const float* bias, const AffineOptions& options) {
    const auto& [a, b, c, m, n, k] = product;
    const PlanKey key{m,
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
                      Index(options.activation),
                      Index(options.precision)};
    Plans& plans = perThreadAndDevice<Plans>();
    if (const auto known = plans.find(key); known != plans.end()) return known->second;

    if (plans.size() == kMostPlans) plans.clear();
    Plan plan{LtLayer(product, options.activation, options.precision), {}};
    plan.best = plan.layer.algorithms(product, bias, 0, 1);
    return plans.emplace(key, std::move(plan)).first->second;
}

}  // namespace

bool fusedAffine(Matrix x, Matrix w, Vector bias, Matrix y, const AffineOptions& options) {
    // The epilogue adds the bias along y's contiguous axis, with loads of up to 16 bytes.
    if (leadingDimension(y) == 0 || bias.stride[0] != 1 || alignmentOf(bias.data) < 16)
        return false;
    const std::optional<Gemm> product = asGemm(x, transposed(w), y);
    if (!product) return false;
    Plan& plan = planFor(*product, bias.data, options);
    if (plan.best.empty()) return false;
    plan.layer.run(*product, bias.data, plan.best.front(), {}, options.stream);
    return true;
}

}  // namespace tensorf::inline linked::detail::gpu
