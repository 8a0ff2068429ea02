// The safetensors container: 8 bytes that give the header's length, a JSON header that gives each
// tensor's type, shape and place, then the tensors' bytes. Everything is little-endian.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

/// It points into the bytes that it was made from. Errors name the cause, but not the file.
class Safetensors {
public:
    explicit Safetensors(std::span<const std::uint8_t> file);

    const std::map<std::string, std::string>& metadata() const { return metadata_; }

    /// A copy of a tensor, which must have N axes.
    template <int N>
    Tensorf<N> read(const std::string& name) const {
        const Entry& entry = find(name, N);
        typename Tensorf<N>::Shape shape{};
        std::copy_n(entry.shape.begin(), N, shape.begin());
        const Tensorf<N> tensor(shape);
        std::copy(entry.bytes.begin(), entry.bytes.end(),
                  reinterpret_cast<std::uint8_t*>(tensor.data()));
        return tensor;
    }

private:
    struct Entry {
        std::string type;
        std::vector<Index> shape;
        std::span<const std::uint8_t> bytes;
    };
    const Entry& find(const std::string& name, std::size_t axes) const;

    std::map<std::string, std::string> metadata_;
    std::map<std::string, Entry> entries_;
};

}  // namespace tensorf::inline linked::detail
