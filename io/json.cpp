// The function of io/json.h. It listens to the parser's events: the library's own tree would keep
// one of two equal keys silently, and with a limit on depth takes quadratic time to build.
#include "io/json.h"

#include <nlohmann/json.hpp>
#include <set>

#include "io/quotes.h"

namespace tensorf::inline linked::detail {

namespace {

class JsonBuilder {
public:
    explicit JsonBuilder(const char* what) : what_(what) {}
    Json take() { return std::move(open_[0].items[0]); }

    bool null() { return add({}); }
    bool boolean(bool) { return add({.kind = Json::Boolean}); }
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

Json parseJson(std::string_view source, const char* what) {
    JsonBuilder builder(what);
    // The parser would take a zero byte for the end of the text.
    if (source.find('\0') != std::string_view::npos ||
        !nlohmann::json::sax_parse(source.begin(), source.end(), &builder))
        fail(what, " is not valid JSON");
    return builder.take();
}

}  // namespace tensorf::inline linked::detail
