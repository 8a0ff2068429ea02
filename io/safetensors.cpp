// Reading a safetensors header. Every size in it is checked against the file before it is used.
#include "io/safetensors.h"

#include <bit>

#include "io/json.h"

namespace tensorf::inline linked::detail {

static_assert(std::endian::native == std::endian::little,
              "the tensors' bytes are used as they are");

namespace {

/// The JSON text, after checking that the file is of this kind and holds all of it.
std::string_view headerOf(std::span<const std::uint8_t> file) {
    constexpr std::uint64_t kMostHeaderBytes = 1 << 20;  // room for thousands of layers
    const std::string_view all(reinterpret_cast<const char*>(file.data()), file.size());
    if (all.starts_with("version https://git-lfs"))
        fail("this is a Git LFS pointer, not the model; fetch the model with `git lfs pull`");
    if (all.size() < 9 || all[8] != '{') fail("this is not a safetensors file");
    std::uint64_t length = 0;
    for (int i = 7; i >= 0; --i) length = length << 8 | file[i];
    if (length > kMostHeaderBytes)
        fail("the header's ", length, " bytes exceed the limit of 1 MiB");
    if (length > all.size() - 8)
        fail("the file is cut short: it has ", all.size(), " bytes, but its header alone needs ",
             8 + length);
    return all.substr(8, length);
}

std::vector<Index> sizesOf(const Json& entry, const char* key, const std::string& name) {
    const auto isSize = [](const Json& size) {
        return size.is_number_unsigned() && size.get<std::uint64_t>() <= INT64_MAX / 2;
    };
    const auto list = entry.find(key);
    if (list == entry.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), isSize))
        fail("the tensor ", inQuotes(name), " has no valid ", key);
    return list->get<std::vector<Index>>();
}

}  // namespace

Safetensors::Safetensors(std::span<const std::uint8_t> file) {
    const std::string_view headerText = headerOf(file);
    const Json header = parseJson(headerText, "the header");
    const auto data = file.subspan(8 + headerText.size());
    for (const auto& [name, entry] : header.items()) {
        if (name == "__metadata__") {
            for (const auto& [key, value] : entry.items())
                if (value.is_string()) metadata_[key] = value.get<std::string>();
            continue;
        }
        const std::vector<Index> offsets = sizesOf(entry, "data_offsets", name);
        if (offsets.size() != 2 || offsets[0] > offsets[1])
            fail("the tensor ", inQuotes(name), " has no valid data_offsets");
        if (offsets[1] > std::ssize(data))
            fail("the file is cut short: it has ", file.size(), " bytes, but the tensor ",
                 inQuotes(name), " ends at ", 8 + std::ssize(headerText) + offsets[1]);
        const auto type = entry.find("dtype");
        if (type == entry.end() || !type->is_string())
            fail("the tensor ", inQuotes(name), " has no valid dtype");
        entries_[name] = {type->get<std::string>(), sizesOf(entry, "shape", name),
                          data.subspan(offsets[0], offsets[1] - offsets[0])};
    }
}

const Safetensors::Entry& Safetensors::find(const std::string& name, std::size_t axes) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) fail("the tensor ", inQuotes(name), " is missing");
    const Entry& entry = found->second;
    if (entry.type != "F32")
        fail("the tensor ", inQuotes(name), " is of type ", inQuotes(entry.type), ", not F32");
    if (entry.shape.size() != axes)
        fail("the tensor ", inQuotes(name), " is ", text(entry.shape), ", but must have ", axes,
             axes == 1 ? " axis" : " axes");
    std::vector<Index> strides(axes);
    const Index bytes = rowMajorStrides(entry.shape, sizeof(float), strides);
    if (bytes != std::ssize(entry.bytes))
        fail("the tensor ", inQuotes(name), " is ", text(entry.shape), ", which takes ", bytes,
             " bytes, but the file gives it ", entry.bytes.size());
    return entry;
}

}  // namespace tensorf::inline linked::detail
