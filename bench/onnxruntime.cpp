// ONNX Runtime as a peer, through its C++ interface. no_onnxruntime.cpp is its twin.
#include <onnxruntime_cxx_api.h>

#include "bench/mlp.h"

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

std::string node(const char* type, const std::vector<std::string>& inputs,
                 const std::string& output) {
    std::string fields;
    for (const std::string& input : inputs) fields += message(1, input);
    return message(1, fields + message(2, output) + message(4, type));
}

std::string matrixInfo(const std::string& name, Index rows, Index columns) {
    const std::string shape = message(1, number(1, rows)) + message(1, number(1, columns));
    return message(1, name) + message(2, message(1, number(1, kOnnxFloat) + message(2, shape)));
}

/// Gemm and Relu nodes, which ONNX Runtime fuses, from "x" to "y".
std::string onnxModel(const std::vector<Layer>& layers, Index batch) {
    std::string graph = message(2, "mlp"), in = "x";
    for (std::size_t i = 0; i < layers.size(); ++i) {
        const auto& [weight, bias, activation, type, epsilon] = layers[i];
        const std::string id = std::to_string(i),
                          out = i + 1 == layers.size() ? "y" : "hidden" + id;
        const bool relu = activation == Activation::Relu;
        graph +=
            initializer("weight" + id, weight.transpose().clone()) + initializer("bias" + id, bias);
        graph += node("Gemm", {in, "weight" + id, "bias" + id}, relu ? "sum" + id : out);
        if (relu) graph += node("Relu", {"sum" + id}, out);
        in = out;
    }
    graph += message(11, matrixInfo("x", batch, layers.front().weight.shape(1)));
    graph += message(12, matrixInfo("y", batch, layers.back().weight.shape(0)));
    constexpr int kIrVersion = 8, kOpset = 17;
    return number(1, kIrVersion) + message(7, graph) + message(8, number(2, kOpset));
}

}  // namespace

std::string onnxRuntimeVersion() { return Ort::GetVersionString(); }

CpuForward onnxRuntimeForward(const std::vector<Layer>& layers, Index batch, int threads) {
    static const Ort::Env kEnvironment(ORT_LOGGING_LEVEL_ERROR);
    static const auto kMemory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    static const Ort::RunOptions kRun;
    Ort::SessionOptions options;
    options.SetIntraOpNumThreads(threads).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
    const std::string model = onnxModel(layers, batch);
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
            outputs = layers.back().weight.shape(0)](const float* x, float* y) {
        const char *in = "x", *out = "y";
        session->Run(kRun, &in, &wrapped(x, inputs), 1, &out, &wrapped(y, outputs), 1);
    };
}

}  // namespace tensorf::inline linked::detail
