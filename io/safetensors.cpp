// Reading safetensors. Every size in the header is checked against the file before it is used.
#include "io/safetensors.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "fast/half.h"
#include "io/file.h"
#include "io/quotes.h"

namespace tensorf::inline linked::detail {

// ---- JSON that may be hostile ----

namespace {

/// Listens to the parser's events: the library's own tree would keep one of two equal keys
/// silently, and with a limit on depth takes quadratic time to build.
class JsonBuilder {
public:
    explicit JsonBuilder(const char* what) : what_(what) {}
    Json take() { return std::move(open_[0].items[0]); }

    bool null() { return add({}); }
    bool boolean(bool yes) { return add({.kind = Json::Boolean, .text = yes ? "true" : "false"}); }
    bool string(std::string& text) { return add({.kind = Json::String, .text = text}); }
    bool binary(nlohmann::json::binary_t&) { return false; }  // JSON has none
    bool number_float(double value, const std::string& text) {
        return add({.kind = Json::Number, .text = text, .number = value});
    }
    bool number_integer(std::int64_t value) {
        return number_float(double(value), std::to_string(value));
    }
    bool number_unsigned(std::uint64_t value) {
        number_float(double(value), std::to_string(value));
        if (value <= INT64_MAX / 2) open_.back().items.back().size = Index(value);
        return true;
    }

    bool key(std::string& name) {
        key_ = name;
        return true;
    }
    bool start_array(std::size_t) { return open(Json::List); }
    bool start_object(std::size_t) { return open(Json::Object); }
    bool end_array() {
        Json finished = std::move(open_.back());
        open_.pop_back();
        open_.back().items.push_back(std::move(finished));
        return true;
    }
    bool end_object() {
        std::set<std::string_view> keys;
        for (const Json& member : open_.back().items)
            if (!keys.insert(member.key).second)
                fail(what_, " has the key ", inQuotes(member.key), " twice");
        return end_array();
    }
    bool parse_error(std::size_t, const std::string&, const std::exception&) { return false; }

private:
    Json named(Json value) {
        constexpr int kMostValues = 200'000;  // a tensor takes eight
        if (++values_ > kMostValues)
            fail(what_, " has more values than the limit of ", kMostValues);
        if (open_.back().kind == Json::Object) value.key = key_;
        return value;
    }

    bool add(Json value) {
        open_.back().items.push_back(named(std::move(value)));
        return true;
    }

    bool open(Json::Kind kind) {
        constexpr std::size_t kMostDepth = 16;  // a safetensors header nests three deep
        if (open_.size() > kMostDepth) fail(what_, " nests deeper than ", kMostDepth, " levels");
        open_.push_back(named({.kind = kind}));
        return true;
    }

    const char* what_;
    std::vector<Json> open_{Json{}};  // a holder for the result, then what is not closed yet
    std::string key_;
    int values_ = 0;
};

}  // namespace

/*inline*/ Json parseJson(std::string_view source, const char* what) {
    JsonBuilder builder(what);
    // The parser would take a zero byte for the end of the text.
    if (source.find('\0') != std::string_view::npos ||
        !nlohmann::json::sax_parse(source.begin(), source.end(), &builder))
        fail(what, " is not valid JSON");
    return builder.take();
}

// ---- The container ----

static_assert(std::endian::native == std::endian::little,
              "the tensors' bytes are used as they are");

namespace {

/// What a file that starts like this is instead, and what to do with it.
const char* otherKindOfFile(std::string_view start) {
    const auto is = [&](std::string_view magic) { return start.starts_with(magic); };
    if (is("version https://git-lfs"))
        return "a Git LFS pointer, not the model; fetch the model with `git lfs pull`";
    if (is("PK\x03\x04"))
        return "a zip archive, as torch.save writes, not a safetensors file; convert a PyTorch "
               "state dict with models/export.py, and export a Keras model to ONNX first";
    if (start.size() > 1 && is("\x80") && start[1] >= 2 && start[1] <= 5)
        return "a Python pickle, not a safetensors file; convert a PyTorch state dict with "
               "models/export.py, and export a scikit-learn model to ONNX first";
    if (is("\x89HDF"))
        return "an HDF5 file, as Keras writes, not a safetensors file; export the model to ONNX, "
               "and convert that with models/export.py";
    // ONNX has no magic number, but starts with field 1, a small version, and then a later field.
    if (start.size() > 2 && is("\x08") && start[1] > 0 && start[1] < 32 &&
        std::string_view("\x12\x1a\x22\x28\x32\x3a\x42").find(start[2]) != std::string_view::npos)
        return "an ONNX file, not a safetensors file; convert it with "
               "`python3 models/export.py MODEL.onnx -o MODEL.safetensors`";
    if (is("\x93NUMPY")) return "a NumPy array, not a safetensors file; the model comes first";
    if (is("\x1f\x8b")) return "compressed with gzip, not a safetensors file; unpack it first";
    const std::size_t mark = start.find_first_not_of(" \t\r\n\xef\xbb\xbf");
    if (mark != std::string_view::npos && start[mark] == '<')
        return "a web page (HTML or XML), not a safetensors file; download the raw file instead";
    return "not a safetensors file";
}

std::vector<Index> sizesOf(const Json& tensor, const char* key) {
    constexpr std::size_t kMostAxes = 64;  // NumPy's limit
    const Json* list = tensor.find(key);
    const auto invalid = [&] { fail("the tensor ", inQuotes(tensor.key), " has no valid ", key); };
    if (!list || list->kind != Json::List || list->items.size() > kMostAxes) invalid();
    std::vector<Index> sizes;
    for (const Json& item : list->items) {
        if (!item.size) invalid();
        sizes.push_back(*item.size);
    }
    return sizes;
}

/// The size of one value, or 0 if the type is not a float that we read.
Index floatBytes(const std::string& type) {
    return type == "F64" ? 8 : type == "F32" ? 4 : type == "F16" || type == "BF16" ? 2 : 0;
}

/// `start` is where the tensors' bytes begin in the file.
Safetensors::Entry tensorEntry(const Json& tensor, Index start) {
    constexpr std::size_t kLongestName = 255;
    const auto refuse = [&](const auto&... cause) {
        fail("the tensor ", inQuotes(tensor.key), cause...);
    };
    if (tensor.key.size() > kLongestName)
        refuse(" has a name longer than the limit of ", kLongestName, " bytes");
    const std::vector<Index> offsets = sizesOf(tensor, "data_offsets");
    if (offsets.size() != 2 || offsets[0] > offsets[1]) refuse(" has no valid data_offsets");
    const Json* type = tensor.find("dtype");
    if (!type || type->kind != Json::String) refuse(" has no valid dtype");
    const std::vector<Index> shape = sizesOf(tensor, "shape");
    if (const Index each = floatBytes(type->text)) {
        std::vector<Index> strides(shape.size());
        const Index bytes = rowMajorStrides(shape, each, strides);
        if (bytes != offsets[1] - offsets[0])
            refuse(" is ", text(shape), ", which takes ", bytes, " bytes, but the file gives it ",
                   offsets[1] - offsets[0]);
    }
    return {type->text, shape, start + offsets[0], start + offsets[1]};
}

/// Through a buffer, so that the file's bytes need no alignment.
template <class Stored>
void readAsFloats(const Safetensors::Reader& reader, Index offset, std::span<float> values) {
    constexpr Index kAtOnce = 1 << 14;
    std::vector<Stored> buffer(std::min<Index>(kAtOnce, std::ssize(values)));
    for (Index done = 0; done < std::ssize(values); done += kAtOnce) {
        const Index count = std::min<Index>(kAtOnce, std::ssize(values) - done);
        reader(offset + done * Index{sizeof(Stored)}, count * Index{sizeof(Stored)}, buffer.data());
        std::copy_n(buffer.data(), count, values.data() + done);
    }
}

}  // namespace

/*inline*/ Safetensors::Safetensors(Index fileSize, Reader reader)
    : fileSize_(fileSize), reader_(std::move(reader)) {
    const std::string headerText = readHeader();
    const Index start = 8 + std::ssize(headerText);
    const Json header = parseJson(headerText, "the header");
    for (const Json& member : header.items) {
        if (member.key != "__metadata__") {
            tensors_[member.key] = tensorEntry(member, start);
            continue;
        }
        if (member.kind != Json::Object && member.kind != Json::Null)
            fail("the header's __metadata__ is not an object");
        for (const Json& note : member.items) {
            if (note.kind != Json::String)
                fail("the metadata's ", inQuotes(note.key), " is not a string");
            metadata_[note.key] = note.text;
        }
    }
    checkPlaces(start);
}

/*inline*/ std::string Safetensors::readHeader() const {
    constexpr std::uint64_t kMostHeaderBytes = 1 << 20;  // three times what 1,000 layers take
    std::string start(std::min<Index>(fileSize_, 256), '\0');
    if (start.empty()) fail("the file is empty");
    reader_(0, std::ssize(start), start.data());
    std::uint64_t length = 0;
    std::memcpy(&length, start.data(), std::min<std::size_t>(8, start.size()));
    // The format says that the brace comes first, but its own library allows space before it.
    const std::size_t brace = start.find_first_not_of(" \t\r\n", 8);
    if (brace == std::string::npos || start[brace] != '{' || length >> 48 != 0)
        fail("this is ", otherKindOfFile(start));
    if (length > kMostHeaderBytes)
        fail("the header's ", length, " bytes exceed the limit of 1 MiB");
    if (Index(length) > fileSize_ - 8)
        fail("the file is cut short: it has ", fileSize_, " bytes, but its header alone needs ",
             8 + length);
    std::string header(length, '\0');
    reader_(8, Index(length), header.data());
    return header;
}

/// The tensors must fill the rest of the file, with no gap and no overlap.
/*inline*/ void Safetensors::checkPlaces(Index start) const {
    std::multimap<std::pair<Index, Index>, std::string_view> places;
    for (const auto& [name, entry] : tensors_) places.insert({{entry.begin, entry.end}, name});
    Index reached = start;
    for (const auto& [place, name] : places) {
        if (place.second > fileSize_)
            fail("the file is cut short: it has ", fileSize_, " bytes, but the tensor ",
                 inQuotes(name), " ends at ", place.second);
        if (place.first == place.second) continue;  // an empty tensor has no place
        if (place.first != reached)
            fail("the tensor ", inQuotes(name),
                 place.first < reached ? " overlaps another" : " has a gap before it");
        reached = place.second;
    }
    if (reached != fileSize_)
        fail("the file has ", fileSize_, " bytes, but its tensors end at ", reached);
}

/*inline*/ const std::vector<Index>& Safetensors::shape(const std::string& name,
                                                        std::size_t axes) const {
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) fail("the tensor ", inQuotes(name), " is missing");
    const Entry& entry = found->second;
    if (floatBytes(entry.type) == 0)
        fail("the tensor ", inQuotes(name), " is of type ", inQuotes(entry.type),
             ", not F64, F32, F16 or BF16");
    if (entry.shape.size() != axes)
        fail("the tensor ", inQuotes(name), " is ", text(entry.shape), ", but must have ", axes,
             axes == 1 ? " axis" : " axes");
    return entry.shape;
}

/*inline*/ void Safetensors::readPart(const std::string& name, Index first,
                                      std::span<float> values) const {
    const Entry& entry = tensors_.at(name);
    const Index offset = entry.begin + first * floatBytes(entry.type);
    if (entry.type == "F64") readAsFloats<double>(reader_, offset, values);
    if (entry.type == "F32") reader_(offset, Index(values.size_bytes()), values.data());
    if (entry.type == "F16") readAsFloats<F16>(reader_, offset, values);
    if (entry.type == "BF16") readAsFloats<Bf16>(reader_, offset, values);
}

/*inline*/ void Safetensors::readValues(const std::string& name, std::span<float> values) const {
    if (!values.empty()) readPart(name, 0, values);
    for (const float value : values)
        if (!isFinite(value))
            fail("the tensor ", inQuotes(name), " has a value that is not finite as a float");
}

/*inline*/ Safetensors openSafetensors(const std::string& path) {
    return naming(path, [&] {
        const InputFile file(path);
        return Safetensors(file.size(), std::bind_front(&InputFile::read, file));
    });
}

}  // namespace tensorf::inline linked::detail
