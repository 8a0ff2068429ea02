// The functions of commands/language.h.
#include "commands/language.h"

#include <filesystem>

#include "io/language_model.h"

namespace tensorf::inline linked::detail {

namespace fs = std::filesystem;

namespace {

bool gpuPays(const std::string& folder, Index toRead, Index toWrite) {
    constexpr double kCpuBytesPerSecond = 20e9, kReadForOneWritten = 20;
    std::error_code missing;
    const auto bytes = double(fs::file_size(fs::path(folder) / "model.safetensors", missing));
    const double seconds =
        (double(toWrite) + double(toRead) / kReadForOneWritten) * bytes / kCpuBytesPerSecond;
    return !missing && seconds * (1 - 1 / kGpuOverCpu) > kGpuStartSeconds && hasGpu() &&
           !gpu::emulated();
}

/// Hands a product of floats to the table of ops.h, where --kernel has put a matmul or a layer.
template <Place kPlace>
bool linearAsAffine(const language::AnyStep& any, Stream stream) {
    const auto* step = std::get_if<language::Linear>(&any);
    if (step == nullptr) return false;
    const language::WeightView& w = step->w;
    const auto wrapped = []<int N>(const View<float, N>& given) {
        return Tensorf<N>::wrap(given.data, given.shape, given.stride, kPlace);
    };
    const Tensorf<2> y = wrapped(step->y), products(y.shape(), kPlace);
    affine(wrapped(step->x), wrapped(Matrix{w.row<float>(0), {w.outputs, w.inputs}, {w.pitch, 1}}),
           step->bias.shape[0] > 0 ? wrapped(step->bias) : Tensorf<1>({w.outputs}, kPlace),
           products, {.activation = step->activation, .stream = stream});
    step->adds ? add(y, products, y, stream) : y.copyFrom(products, stream);
    return true;
}

ReadText withProductsBy(const KernelEntry& kernel, const LanguageModel& model, Index capacity) {
    if (model.weights != WeightType::Float32)
        fail(kernel.name, " multiplies floats, so it needs --weights f32");
    useKernel(kernel);
    if (kernel.side == Side::Cpu) language::cpuSteps.tuned = linearAsAffine<Place::Cpu>;
    if (kernel.side == Side::Gpu) language::gpuSteps.tuned = linearAsAffine<Place::Device>;
    const Tokens room =
        model.newTokens(capacity, std::min(capacity, kMostWanted), model.newCache(capacity));
    return [&model, room](std::span<const Index> text, Index known, Index wanted) {
        const Tokens tokens = room.holding(text.subspan(known), known, wanted);
        model.forward(tokens, nullptr);
        return tokens.logits;
    };
}

}  // namespace

std::string modelFolder(const Settings& settings) {
    std::error_code unknown;
    if (settings.model.empty()) {
        for (const std::string& folder : {std::string("data/gpt2"), shippedPath("data/gpt2")})
            if (fs::is_directory(folder, unknown)) return folder;
        fail("data/gpt2: there is no model here; run `make gpt2`, or give --model FOLDER");
    }
    if (!fs::is_directory(settings.model, unknown))
        fail(settings.model,
             fs::exists(settings.model, unknown) ? ": this is a file" : ": there is no such folder",
             "; --model takes a folder with config.json, model.safetensors and tokenizer.json");
    configIn(settings.model);  // or a model of another type would be refused for its tokenizer
    return settings.model;
}

const char* nameOf(WeightType type) {
    return std::array{"f32", "f16", "bf16", "int8"}.at(int(type));
}

std::optional<WeightType> weightTypeNamed(const std::string& name) {
    for (const WeightType type :
         {WeightType::Float32, WeightType::Float16, WeightType::BFloat16, WeightType::Int8})
        if (name == nameOf(type)) return type;
    return std::nullopt;
}

LoadedModel::LoadedModel(const std::string& folder, const Settings& settings, Index toRead,
                         Index toWrite) {
    const bool onGpu = settings.device == Device::Auto ? gpuPays(folder, toRead, toWrite)
                                                       : settings.device == Device::Cuda;
    LanguageOptions options{weightTypeNamed(settings.weights), onGpu ? Place::Device : Place::Cpu};
    if (const KernelEntry* kernel = kernelNamed(settings.kernel);
        kernel != nullptr && !options.weights)
        options.weights = isNarrow(*kernel) ? WeightType::Float16 : WeightType::Float32;
    model_ = loadLanguageModel(folder, options);
    run_ = {folder, nameOf(model_->weights), settings.kernel, onGpu, onGpu && gpu::emulated()};
}

void LoadedModel::requireKnown(std::span<const Index> ids) const {
    for (const Index id : ids)
        if (id >= model_->size.vocabulary)
            fail(run_.folder, ": tokenizer.json gives the token ", id, ", but the model has only ",
                 model_->size.vocabulary);
}

void LoadedModel::prepare(Index capacity) {
    const KernelEntry* kernel = kernelNamed(run_.kernel);
    if (kernel == nullptr)
        decoder_.emplace(*model_, capacity);
    else if (const auto* entry = std::get_if<TextEntry>(&kernel->function))
        byKernel_ = (*entry)(*model_, capacity);
    else
        byKernel_ = withProductsBy(*kernel, *model_, capacity);
}

Tensorf<2> LoadedModel::read(std::span<const Index> text, Index known, Index wanted) {
    if (decoder_) return decoder_->rewind(known), decoder_->read(text.subspan(known), wanted);
    const Tensorf<2> logits(wanted, model_->size.vocabulary);
    logits.copyFrom(byKernel_(text, known, wanted));
    return logits;
}

Index LoadedModel::readAndChoose(std::span<const Index> text, Index known) {
    if (decoder_) return decoder_->rewind(known), decoder_->readAndChoose(text.subspan(known));
    return Sampler({.temperature = 0})(read(text, known, 1).slice(0));
}

std::string whereRun(const TextRun& run) {
    return std::string(run.emulated ? "on the emulated GPU"
                       : run.onGpu  ? "on the GPU"
                                    : "on the CPU") +
           " in " + run.weights + withKernel(run.kernel);
}

}  // namespace tensorf::inline linked::detail
