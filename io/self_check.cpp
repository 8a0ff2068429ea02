// The functions of io/self_check.h.
#include "io/self_check.h"

namespace tensorf::inline linked::detail {

namespace {

void referenceLayerNorm(std::vector<double>& row, double epsilon) {
    double sum = 0, squares = 0;
    for (const double value : row) sum += value;
    for (double& value : row) value -= sum / double(row.size());
    for (const double value : row) squares += value * value;
    for (double& value : row) value /= std::sqrt(squares / double(row.size()) + epsilon);
}

void referenceSoftmax(std::vector<double>& row, bool logarithm) {
    const double largest = *std::max_element(row.begin(), row.end());
    double sum = 0;
    for (double& value : row) sum += std::exp(value -= largest);
    for (double& value : row) value = logarithm ? value - std::log(sum) : std::exp(value) / sum;
}

/// As many as take a fraction of a second, and always one, which costs about as much as loading.
Index affordableSamples(const std::vector<Layer>& layers) {
    constexpr Index kMultiplyAdds = 1 << 27, kForAnOutput = 32;  // which may need an exponential
    Index work = 1;
    for (const Layer& layer : layers)
        work += layer.weight.size() + kForAnOutput * layer.bias.size();
    return std::max<Index>(kMultiplyAdds / work, 1);
}

}  // namespace

std::vector<double> referenceForward(const std::vector<Layer>& layers, const Tensorf<1>& input) {
    std::vector<double> in(input.data(), input.data() + input.size());
    for (const Layer& layer : layers) {
        if (layer.type == LayerType::LayerNorm) referenceLayerNorm(in, layer.epsilon);
        if (layer.type == LayerType::Softmax || layer.type == LayerType::LogSoftmax)
            referenceSoftmax(in, layer.type == LayerType::LogSoftmax);
        std::vector<double> out(layer.bias.data(), layer.bias.data() + layer.bias.size());
        const float* weight = layer.weight.data();
        for (std::size_t i = 0; i < out.size(); ++i) {
            double sum = out[i];
            if (layer.type == LayerType::Linear)
                for (const double value : in) sum += value * *weight++;
            else
                sum += in[i] * weight[i];
            out[i] = activate(layer.activation, sum);
        }
        in = std::move(out);
    }
    return in;
}

SelfCheck runSelfCheck(const std::vector<Layer>& layers, const Tensorf<2>& inputs,
                       const Tensorf<2>& outputs) {
    const Index rows = std::min(inputs.shape(0), affordableSamples(layers));
    SelfCheck check{inputs.range(0, 0, rows), outputs.range(0, 0, rows), inputs.shape(0)};
    double largest = 0;
    for (const float value : std::span(outputs.data(), check.outputs.size()))
        largest = std::max<double>(largest, std::abs(value));
    if (largest == 0)
        fail(
            "the samples' outputs are all zero, which proves nothing about the weights; export "
            "the model with inputs that it responds to");
    for (Index row = 0; row < rows; ++row) {
        const std::vector<double> result = referenceForward(layers, inputs.slice(row));
        for (Index i = 0; i < outputs.shape(1); ++i) {
            const double error = std::abs(result[i] - outputs(row, i)) / largest;
            if (!(error <= kSelfCheckTolerance))
                fail("the file is damaged: its weights give ", result[i], " for output ", i,
                     " of sample ", row, ", but it records ", outputs(row, i));
            check.error = std::max(check.error, error);
        }
    }
    return check;
}

}  // namespace tensorf::inline linked::detail
