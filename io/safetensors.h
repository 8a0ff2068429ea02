// The safetensors container: 8 bytes that give the header's length, a JSON header that gives each
// tensor's type, shape and place, then the tensors' bytes. Everything is little-endian.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

/// nlohmann/json takes seconds to compile, so only safetensors.cpp includes it, and the rest of the
/// loader sees this plain tree.
struct Json {
    enum Kind { Null, Boolean, Number, String, List, Object };
    Kind kind = Null;
    std::string key{};   // if it is a member of an object
    std::string text{};  // a string, or a number or a boolean as it was spelled
    double number = 0;
    std::optional<Index> size{};  // a number that can be one: whole, and from 0 to 2⁶²
    std::vector<Json> items{};    // of a list or an object, in the text's order

    /// The member of an object, or null.
    const Json* find(std::string_view name) const {
        for (const Json& item : items)
            if (kind == Object && item.key == name) return &item;
        return nullptr;
    }
};

/// Refuses deep nesting, and an object that has a key twice. `what` names the text in errors.
Json parseJson(std::string_view source, const char* what);

/// It reads the header at once, and a tensor when asked. Errors name the cause, but not the file.
class Safetensors {
public:
    using Reader = std::function<void(Index offset, Index bytes, void* to)>;

    struct Entry {
        std::string type;
        std::vector<Index> shape;
        Index begin, end;  // in the file
    };

    Safetensors(Index fileSize, Reader reader);

    Index fileSize() const { return fileSize_; }
    const std::map<std::string, std::string>& metadata() const { return metadata_; }
    const std::map<std::string, Entry>& tensors() const { return tensors_; }

    /// Throws unless the tensor is there, holds floats, and has so many axes.
    const std::vector<Index>& shape(const std::string& name, std::size_t axes) const;

    /// A tensor of N axes, as float. Throws if a value is not finite.
    template <int N>
    Tensorf<N> read(const std::string& name) const {
        typename Tensorf<N>::Shape sizes{};
        std::copy_n(shape(name, N).begin(), N, sizes.begin());
        const Tensorf<N> tensor(sizes);
        readValues(name, std::span(tensor.data(), tensor.size()));
        return tensor;
    }

    /// Some of a tensor's values, from number `first` on, whether they are finite or not.
    void readPart(const std::string& name, Index first, std::span<float> values) const;

private:
    std::string readHeader() const;
    void checkPlaces(Index start) const;
    void readValues(const std::string& name, std::span<float> values) const;

    Index fileSize_;
    Reader reader_;
    std::map<std::string, std::string> metadata_;
    std::map<std::string, Entry> tensors_;
};

/// Reads the header of a file, and keeps it open. Here an error names the file.
Safetensors openSafetensors(const std::string& path);

}  // namespace tensorf::inline linked::detail
