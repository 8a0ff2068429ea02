// Model and IDX files for the tests, written byte by byte from the formats' descriptions.
#pragma once

#include <string>
#include <vector>

#include "tests/support.h"

inline std::string idxFile(const std::vector<std::uint32_t>& shape, const std::string& values,
                           char type = 8) {
    std::string file{0, 0, type, char(shape.size())};
    for (const std::uint32_t size : shape)
        for (const int shift : {24, 16, 8, 0}) file += char(size >> shift);
    return file + values;
}

/// A model of one layer, y = relu((x0 - x1, 2·x1) + (0, 1)), which a test can spoil.
struct ModelFile {
    std::string header =
        R"({"__metadata__":{"tensorf.version":"1",)"
        R"("tensorf.pixels":"{\"scale\":0.5,\"offset\":0}","tensorf.layers":)"
        R"("[{\"type\":\"linear\",\"weight\":\"w\",\"bias\":\"b\",\"activation\":\"relu\"}]"},)"
        R"("w":{"dtype":"F32","shape":[2,2],"data_offsets":[0,16]},)"
        R"("b":{"dtype":"F32","shape":[2],"data_offsets":[16,24]},)"
        R"("check.inputs":{"dtype":"F32","shape":[1,2],"data_offsets":[24,32]},)"
        R"("check.outputs":{"dtype":"F32","shape":[1,2],"data_offsets":[32,40]}})";
    std::vector<float> values{1, -1, 0, 2, 0, 1, 5, 3, 2, 7};

    ModelFile& replace(const std::string& old, const std::string& replacement) {
        REQUIRE(contains(header, old));
        header.replace(header.find(old), old.size(), replacement);
        return *this;
    }

    ModelFile& set(std::size_t index, float value) {
        values[index] = value;
        return *this;
    }

    std::string bytes() const {
        std::string file;
        for (int i = 0; i < 8; ++i) file += char(header.size() >> 8 * i);
        return (file + header)
            .append(reinterpret_cast<const char*>(values.data()), 4 * values.size());
    }
};
