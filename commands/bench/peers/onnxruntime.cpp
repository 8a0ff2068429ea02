// ONNX Runtime as a peer, through its C++ interface. It is compiled only if ONNXRUNTIME is set.
#include <onnxruntime_cxx_api.h>

#include <bit>

#include "commands/bench/bench.h"

namespace tensorf::inline linked::detail {

namespace {

// An ONNX model is a protocol buffer: numbered fields, each an integer or a string of bytes, and
// a nested message is such a string. The numbers are those of onnx.proto.

std::string varint(std::uint64_t value) {
    std::string bytes;
    for (; value >= 128; value >>= 7) bytes += char(value | 128);
    return bytes + char(value);
}

std::string number(int field, Index value) { return varint(field << 3) + varint(value); }

std::string message(int field, const std::string& bytes) {
    return varint(field << 3 | 2) + varint(bytes.size()) + bytes;
}

constexpr int kOnnxFloat = 1;

template <int N>
std::string initializer(const std::string& name, const Tensorf<N>& tensor) {
    std::string dims;
    for (const Index size : tensor.shape()) dims += number(1, size);
    const std::string raw(reinterpret_cast<const char*>(tensor.data()),
                          tensor.size() * sizeof(float));
    return message(5, dims + number(2, kOnnxFloat) + message(8, name) + message(9, raw));
}

std::string floatAttribute(const char* name, float value) {
    const auto bytes = std::bit_cast<std::array<char, 4>>(value);
    return message(
        5, message(1, name) + varint(2 << 3 | 5) + std::string(bytes.data(), 4) + number(20, 1));
}

std::string textAttribute(const char* name, const char* value) {
    return message(5, message(1, name) + message(4, value) + number(20, 3));
}

/// A chain of nodes, each fed by the one before. ONNX Runtime fuses them as it sees fit.
struct Chain {
    std::string graph = message(2, "mlp"), last = "x";
    int names = 0;

    template <int N>
    std::string constant(const Tensorf<N>& tensor) {
        const std::string name = std::to_string(++names);
        graph += initializer(name, tensor);
        return name;
    }

    void add(const char* type, const std::vector<std::string>& moreInputs = {},
             const std::string& attributes = "") {
        std::string fields = message(1, last);
        for (const std::string& input : moreInputs) fields += message(1, input);
        last = std::to_string(++names);
        graph += message(1, fields + message(2, last) + message(4, type) + attributes);
    }

    void add(Activation activation) {
        const std::string before = last, alpha = floatAttribute("alpha", activation.alpha);
        switch (activation.kind) {
            case Activation::None: return;
            case Activation::Relu: return add("Relu");
            case Activation::LeakyRelu: return add("LeakyRelu", {}, alpha);
            case Activation::Elu: return add("Elu", {}, alpha);
            case Activation::Gelu: return add("Gelu");
            case Activation::GeluTanh: return add("Gelu", {}, textAttribute("approximate", "tanh"));
            case Activation::Silu: return add("Sigmoid"), add("Mul", {before});
            case Activation::Tanh: return add("Tanh");
            case Activation::Sigmoid: return add("Sigmoid");
            default: fail("bench: this activation has no ONNX node");
        }
    }

    void add(const Layer& layer) {
        const Tensorf<1> factors = layer.weight.slice(0);
        const auto differs = [](const Tensorf<1>& values, float from) {
            return std::count(values.data(), values.data() + values.size(), from) < values.size();
        };
        if (layer.type == LayerType::Linear) {
            add("Gemm", {constant(layer.weight.transpose().clone()), constant(layer.bias)});
        } else if (layer.type == LayerType::LayerNorm) {
            add("LayerNormalization", {constant(factors), constant(layer.bias)},
                floatAttribute("epsilon", layer.epsilon));
        } else {
            if (layer.type == LayerType::Softmax) add("Softmax");
            if (layer.type == LayerType::LogSoftmax) add("LogSoftmax");
            if (differs(factors, 1)) add("Mul", {constant(factors)});
            if (differs(layer.bias, 0)) add("Add", {constant(layer.bias)});
        }
        add(layer.activation);
    }
};

std::string matrixInfo(const std::string& name, Index rows, Index columns) {
    const std::string shape = message(1, number(1, rows)) + message(1, number(1, columns));
    return message(1, name) + message(2, message(1, number(1, kOnnxFloat) + message(2, shape)));
}

/// From "x" to the returned name.
std::pair<std::string, std::string> onnxModel(const std::vector<Layer>& layers, Index batch) {
    Chain chain;
    for (const Layer& layer : layers) chain.add(layer);
    const std::string graph = chain.graph +
                              message(11, matrixInfo("x", batch, layers.front().weight.shape(1))) +
                              message(12, matrixInfo(chain.last, batch, layers.back().bias.size()));
    constexpr int kIrVersion = 9, kOpset = 20;
    return {number(1, kIrVersion) + message(7, graph) + message(8, number(2, kOpset)), chain.last};
}

CpuForward onnxRuntimeForward(const std::vector<Layer>& layers, Index batch, int threads) {
    static const Ort::Env kEnvironment(ORT_LOGGING_LEVEL_ERROR);
    static const auto kMemory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    static const Ort::RunOptions kRun;
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(threads).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    const auto [model, outputName] = onnxModel(layers, batch);
    const auto session =
        std::make_shared<Ort::Session>(kEnvironment, model.data(), model.size(), options);

    // The values that wrap each batch are made once, so that no call pays for them.
    const auto values = std::make_shared<std::unordered_map<const float*, Ort::Value>>();
    const auto wrapped = [values, batch](const float* data, Index width) -> Ort::Value& {
        if (const auto known = values->find(data); known != values->end()) return known->second;
        const std::array<std::int64_t, 2> shape{batch, width};
        return values
            ->emplace(data, Ort::Value::CreateTensor(kMemory, const_cast<float*>(data),
                                                     batch * width, shape.data(), 2))
            .first->second;
    };
    return [session, wrapped, inputs = layers.front().weight.shape(1),
            outputs = layers.back().bias.size(), name = outputName](const float* x, float* y) {
        const char *in = "x", *out = name.c_str();
        session->Run(kRun, &in, &wrapped(x, inputs), 1, &out, &wrapped(y, outputs), 1);
    };
}

[[maybe_unused]] const bool kAdded =
    (onnxRuntime = {Ort::GetVersionString, onnxRuntimeForward}, true);

}  // namespace

}  // namespace tensorf::inline linked::detail
