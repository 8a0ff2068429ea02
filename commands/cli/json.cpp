// Results as JSON. The commands leave it to this one file, because the header is slow to compile.
#include <charconv>
#include <nlohmann/json.hpp>

#include "commands/check/checker.h"
#include "commands/results.h"
#include "io/model.h"
#include "io/named_tensors.h"

namespace tensorf::inline linked::detail {

namespace {

using Object = nlohmann::ordered_json;

/// A file's name need not be UTF-8, but JSON must be: a stray byte becomes U+FFFD. All but ASCII is
/// escaped, so that no name can command a terminal.
std::string dump(const Object& value) {
    return value.dump(-1, ' ', true, Object::error_handler_t::replace) + "\n";
}

Object problemsOf(const Verdict& verdict) {
    Object list = Object::array();
    for (const auto& [kind, where, block, thread, message, other, otherBlock, otherThread] :
         verdict.problems) {
        Object problem{{"kind", kind}, {"case", verdict.cases.back()}, {"message", message}};
        if (!where.file.empty()) problem["file"] = where.file, problem["line"] = where.line;
        if (verdict.foundByEmulator && kind != "launch")
            problem["block"] = block, problem["thread"] = thread;
        list.push_back(problem);
    }
    return list;
}

Object trafficOf(const Verdict& verdict) {
    Object list = Object::array();
    for (const auto& [where, what, requests, cost, least, example, width] : verdict.traffic)
        list.push_back({{"file", where.file},
                        {"line", where.line},
                        {"what", what},
                        {"requests", requests},
                        {"cost", cost},
                        {"least", least}});
    return list;
}

Object orNull(std::optional<double> value) { return value ? Object(*value) : Object(); }
Object orNull(const std::string& name) { return name.empty() ? Object() : Object(name); }

Object factsOf(const RadioRun& run) {
    return {{"file", run.file},
            {"format", run.format},
            {"sample_type", run.sampleType},
            {"times", run.times},
            {"first_channel", run.firstChannel},
            {"channels", run.channels},
            {"inputs", run.inputs},
            {"first_hz", orNull(run.firstHz)},
            {"step_hz", orNull(run.stepHz)},
            {"warnings", run.warnings},
            {"device", run.onGpu ? "cuda" : "cpu"},
            {"emulated", run.emulated},
            {"kernel", orNull(run.kernel)},
            {"seconds", orNull(run.seconds)}};
}

Object withRun(Object facts, const TextRun& run) {
    facts.update({{"model", run.folder},
                  {"weights", run.weights},
                  {"device", run.onGpu ? "cuda" : "cpu"},
                  {"emulated", run.emulated},
                  {"kernel", orNull(run.kernel)}});
    return facts;
}

Object peakOf(const Peak& peak) { return {{"l", peak.l}, {"m", peak.m}, {"sigma", peak.sigma}}; }

/// 0.2f as 0.2, and not as 0.20000000298023224.
double shortest(float value) {
    char digits[32] = {};
    std::to_chars(digits, std::end(digits) - 1, value);
    return std::strtod(digits, nullptr);
}

Object layerOf(const PlannedLayer& layer) {
    Object entry{{"type", nameOf(layer.type)},     {"inputs", layer.inputs},
                 {"outputs", layer.outputs},       {"activation", nameOf(layer.activation.kind)},
                 {"parameters", layer.parameters}, {"tensors", layer.tensors()}};
    if (hasAlpha(layer.activation.kind)) entry["alpha"] = shortest(layer.activation.alpha);
    if (layer.type == LayerType::LayerNorm) entry["epsilon"] = shortest(layer.epsilon);
    return entry;
}

Object labelOf(const std::string& label, bool isNumber) {
    if (!isNumber) return label;
    std::int64_t whole = 0;
    const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), whole);
    if (error == std::errc() && *end == '\0') return whole;
    return std::strtod(label.c_str(), nullptr);
}

}  // namespace

std::string toJson(const Model& model) {
    Object layers = Object::array(), labels, pixels, check;
    for (const PlannedLayer& layer : model.plan) layers.push_back(layerOf(layer));
    for (const std::string& label : model.labels)
        labels.push_back(labelOf(label, model.labelsAreNumbers));
    if (model.pixels)
        pixels = {{"scale", shortest(model.pixels->scale)},
                  {"offset", shortest(model.pixels->offset)}};
    if (model.check)
        check = {{"passed", true},  // or the model would not have loaded
                 {"samples", model.check->inputs.shape(0)},
                 {"error", model.check->error},
                 {"tolerance", kSelfCheckTolerance}};
    return dump({{"file", model.path},
                 {"format", model.check ? "tensorf" : "state_dict"},
                 {"inputs", model.net.inputs()},
                 {"outputs", model.net.outputs()},
                 {"parameters", model.parameters()},
                 {"layers", layers},
                 {"labels", labels},
                 {"pixels", pixels},
                 {"source", orNull(model.source)},
                 {"self_check", check}});
}

std::string toJson(const std::string& file, const std::map<std::string, NamedTensor>& tensors) {
    Object list = Object::array();
    for (const auto& [name, tensor] : tensors)
        list.push_back({{"name", name},
                        {"type", tensor.type},
                        {"shape", tensor.shape},
                        {"bytes", tensor.bytes}});
    return dump({{"file", file}, {"format", "safetensors"}, {"tensors", list}});
}

std::string toJson(const Generation& result) {
    return dump(withRun({{"prompt_ids", result.promptIds},
                         {"ids", result.ids},
                         {"text", result.text},
                         {"stop", result.stop},
                         {"seed", result.seed},
                         {"tokens_per_second", orNull(result.tokensPerSecond)},
                         {"prompt_seconds", orNull(result.promptSeconds)}},
                        result.run));
}

std::string toJson(const Score& result) {
    return dump(withRun({{"file", result.file},
                         {"tokens", result.tokens},
                         {"perplexity", std::exp(result.meanSurprise)},
                         {"mean_nll", result.meanSurprise},
                         {"windows", result.windows},
                         {"tokens_per_second", orNull(result.tokensPerSecond)}},
                        result.run));
}

std::string toJson(const std::vector<Classification>& results, const std::string& kernel) {
    Object list = Object::array();
    for (const auto& [file, error, label, probabilities] : results)
        list.push_back(error.empty() ? Object{{"file", file},
                                              {"label", label},
                                              {"probabilities", probabilities},
                                              {"kernel", orNull(kernel)}}
                                     : Object{{"file", file}, {"error", error}});
    return dump(list);
}

std::string toJson(const Evaluation& result) {
    const bool emulated = result.onGpu && gpu::emulated();
    return dump(
        {{"count", result.count},
         {"correct", result.correct},
         {"accuracy", double(result.correct) / double(result.count)},
         {"confusion", result.confusion},
         {"images_per_second", emulated ? Object() : Object(double(result.count) / result.seconds)},
         {"device", result.onGpu ? "cuda" : "cpu"},
         {"emulated", emulated},
         {"kernel", orNull(result.kernel)}});
}

std::string toJson(const CorrelationSummary& summary) {
    Object result = factsOf(summary.run);
    result["power"] = summary.power;
    result["most_alike"] = summary.coherence > 0
                               ? Object{{"inputs", summary.pair}, {"coherence", summary.coherence}}
                               : Object();
    return dump(result);
}

std::string toJson(const BeamSummary& summary) {
    Object result = factsOf(summary.run);
    result["beams"] = summary.power.size();
    result["power"] = summary.power;
    return dump(result);
}

std::string toJson(const SkyResult& result) {
    Object all{{"peak", peakOf(result.peak)}, {"kernel", orNull(result.kernel)}};
    for (const auto& [l, m] : result.planted) all["planted"].push_back({{"l", l}, {"m", m}});
    if (!result.planted.empty()) all["found"] = Object::array();
    for (const Peak& peak : result.found) all["found"].push_back(peakOf(peak));
    return dump(all);
}

std::string toJson(const std::vector<Verdict>& verdicts) {
    Object list = Object::array();
    for (const Verdict& verdict : verdicts)
        list.push_back({{"kernel", verdict.kernel.name},
                        {"passed", verdict.skipped() ? Object() : Object(verdict.passed())},
                        {"problems", problemsOf(verdict)},
                        {"why_skipped", verdict.skipped() ? Object(verdict.whySkipped) : Object()},
                        {"file", verdict.kernel.file},
                        {"device", verdict.kernel.side == Side::Gpu ? "cuda" : "cpu"},
                        {"emulated", verdict.emulated},
                        {"cases", verdict.cases.size()},
                        {"map", verdict.map},
                        {"traffic", trafficOf(verdict)}});
    return dump(list);
}

std::string toJson(const Machine& machine, const std::vector<Comparison>& results) {
    Object facts = Object::object(), list = Object::array();
    for (const auto& [name, value] : machine) facts[name] = value;
    for (const Comparison& result : results) {
        Object peers = Object::object();
        for (const Timing& peer : result.peers) peers[peer.name] = peer.microseconds;
        list.push_back(
            {{"case", result.name},
             {"ours_us", result.ours.microseconds},
             {"ours_spread", result.ours.spread},
             {"peer", result.peer().name},
             {"peer_us", result.peer().microseconds},
             {"peer_spread", result.peer().spread},
             {"ratio", result.ratio()},
             {"share_of_limit", result.shareOfLimit > 0 ? Object(result.shareOfLimit) : Object()},
             {"error", result.error >= 0 ? Object(result.error) : Object()},
             {"peer_error", result.peerError >= 0 ? Object(result.peerError) : Object()},
             {"peers_us", peers}});
        if (result.tokensPerSecond > 0) list.back()["tokens_per_second"] = result.tokensPerSecond;
    }
    return dump({{"machine", facts}, {"results", list}});
}

}  // namespace tensorf::inline linked::detail
