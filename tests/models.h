// What the tests of model files and of bare state dicts share.
#pragma once

#include "io/model.h"
#include "tests/files.h"

inline Mlp load(const std::string& bytes, const std::string& activation = "") {
    return loadMlp(bytes.data(), bytes.size(), {activation});
}
inline Mlp load(const ModelFile& file) { return load(file.bytes()); }

using Shapes = std::vector<std::pair<std::string, std::vector<Index>>>;

/// A file of F32 tensors whose values are all 1. With `layers`, in JSON, it is a tensorf model.
inline ModelFile fileOf(const Shapes& tensors, const std::string& layers = "") {
    ModelFile file{R"({"__metadata__":{)", {}};
    if (!layers.empty()) {
        file.header += R"("tensorf.version":"1","tensorf.layers":")";
        for (const char letter : layers) file.header.append(letter == '"', '\\') += letter;
        file.header += '"';
    }
    file.header += '}';
    for (const auto& [name, shape] : tensors) {
        const std::size_t begin = file.values.size();
        std::string sizes;
        Index count = 1;
        for (const Index size : shape) count *= size, sizes += "," + std::to_string(size);
        file.values.resize(begin + count, 1);
        file.header += ",\"" + name + R"(":{"dtype":"F32","shape":[)" + sizes.erase(0, 1) +
                       R"(],"data_offsets":[)" + std::to_string(4 * begin) + "," +
                       std::to_string(4 * file.values.size()) + "]}";
    }
    file.header += '}';
    return file;
}

/// The worst error as a share of the largest output.
inline double errorOn(const Mlp& net, const Tensorf<2>& x, const Tensorf<2>& expected) {
    const Tensorf<2> y(expected.shape());
    net.forward(x, y);
    float worst = 0, largest = 0;
    for (Index i = 0; i < y.size(); ++i) {
        const float error = std::abs(y.data()[i] - expected.data()[i]);
        if (std::isnan(error) || error > worst) worst = error;
        largest = std::max(largest, std::abs(expected.data()[i]));
    }
    return worst / largest;
}
