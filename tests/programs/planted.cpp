// Kernels that say how they were called, and do no work. kernel_choice_test.cpp links them into the
// program, to see that --kernel runs what it names.
#include "fast/registry.h"

using namespace tensorf;
using namespace tensorf::detail;

namespace {

void idleMatmul(const float*, const float*, float*, Index m, Index n, Index k) {
    std::cerr << text(std::array{m, n, k}) << ' ';
}

void idleLayer(const LayerView& layer, Matrix, Matrix) {
    std::cerr << layer.inputs() << '-' << layer.outputs() << ' ';
}

Forward idleMlp(std::span<const LayerView> layers) {
    std::cerr << "run of " << layers.size() << ", ";
    return [](Matrix, Matrix) {};
}

Forward nanMlp(std::span<const LayerView>) {
    return [](Matrix, Matrix y) { y(0, 0) = NAN; };
}

void idleCorrelator(Samples<Ci8> x, const Results&) { std::cerr << text(x.shape) << ' '; }
void idleBeamformer(const Weights&, Samples<Ci8>, const Results&) {}

const Registered kEntries[]{{"idle-matmul", Side::Cpu, idleMatmul},
                            {"idle-layer", Side::Cpu, idleLayer},
                            {"idle-mlp", Side::Cpu, idleMlp},
                            {"nan-mlp", Side::Cpu, nanMlp},
                            {"idle-correlator", Side::Cpu, idleCorrelator},
                            {"idle-beamformer", Side::Cpu, idleBeamformer}};

}  // namespace
