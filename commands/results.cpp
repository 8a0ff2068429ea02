// Results as JSON. The commands leave it to this one file, because the header is slow to compile.
#include "commands/results.h"

#include <nlohmann/json.hpp>

namespace tensorf::inline linked::detail {

namespace {

using Object = nlohmann::ordered_json;

/// A file's name need not be UTF-8, but JSON must be: a stray byte becomes U+FFFD.
std::string dump(const Object& value) {
    return value.dump(-1, ' ', false, Object::error_handler_t::replace) + "\n";
}

}  // namespace

std::string toJson(const std::vector<Classification>& results) {
    Object list = Object::array();
    for (const auto& [file, error, label, probabilities] : results)
        list.push_back(
            error.empty()
                ? Object{{"file", file}, {"label", label}, {"probabilities", probabilities}}
                : Object{{"file", file}, {"error", error}});
    return dump(list);
}

std::string toJson(const Evaluation& result) {
    return dump({{"count", result.count},
                 {"correct", result.correct},
                 {"accuracy", double(result.correct) / double(result.count)},
                 {"confusion", result.confusion},
                 {"images_per_second", double(result.count) / result.seconds},
                 {"device", result.onGpu ? "cuda" : "cpu"}});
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
             {"error", result.error > 0 ? Object(result.error) : Object()},
             {"peers_us", peers}});
    }
    return dump({{"machine", facts}, {"results", list}});
}

}  // namespace tensorf::inline linked::detail
