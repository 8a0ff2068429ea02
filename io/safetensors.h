// The safetensors container: 8 bytes that give the header's length, a JSON header that gives each
// tensor's type, shape and place, then the tensors' bytes. Everything is little-endian.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tensor.h"

namespace tensorf::inline linked::detail {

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

private:
    std::string readHeader() const;
    void checkPlaces(Index start) const;
    void readValues(const std::string& name, std::span<float> values) const;

    Index fileSize_;
    Reader reader_;
    std::map<std::string, std::string> metadata_;
    std::map<std::string, Entry> tensors_;
};

}  // namespace tensorf::inline linked::detail
