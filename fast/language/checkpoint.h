// What a language model is built from: the settings of its config.json, and tensors by name.
// io/language_model.cpp reads them from a folder.
#pragma once

#include <map>
#include <set>

#include "fast/language/weights.h"

namespace tensorf::inline linked {

struct LanguageOptions {
    std::optional<WeightType> weights{};  // as they are stored, unless given
    Place place = Place::Cpu;
};

/// A model asks for every setting that it implements, and what is left over is refused.
class Config {
public:
    /// A value is spelt as in JSON, but a string has no quotes and a list no brackets. A key within
    /// an object is "outer.inner", and null is left out, but for a token's id. `name` starts each
    /// error.
    Config(std::map<std::string, std::string> values, std::string name)
        : values_(std::move(values)), name_(std::move(name)) {}

    bool has(const std::string& key) const { return values_.contains(key); }

    // Without a default, the setting must be there.
    Index size(const std::string& key, std::optional<Index> otherwise = {});
    float number(const std::string& key, float otherwise);
    std::vector<Index> ids(const std::string& key, Index vocabulary,
                           const std::vector<Index>& otherwise);

    /// One of the values that are implemented. The first is the default.
    std::string choice(const std::string& key, const std::vector<std::string>& implemented);

    /// Throws if a setting that may change a result has not been asked for.
    void refuseTheRest() const;

    [[noreturn]] void refuse(const std::string& key, const std::string& cause) const;

private:
    std::optional<std::string> take(const std::string& key);

    std::map<std::string, std::string> values_;
    std::set<std::string> taken_;
    std::string name_;
};

class Checkpoint {
public:
    Checkpoint(Config settings, const LanguageOptions& given)
        : config(std::move(settings)), options(given) {}
    virtual ~Checkpoint() = default;

    Config config;
    const LanguageOptions options;
    Index weights = 0, bytes = 0;  // of the matrices so far, which a token reads whole

    // Each throws unless the tensor is there, with that shape.
    Tensorf<1> vector(const std::string& name, Index length);
    WeightMatrix matrix(const std::string& name, Index outputs, Index inputs,
                        const Tensorf<1>& inputSizes = {});

    /// For one that is stored as (inputs, outputs).
    WeightMatrix turnedMatrix(const std::string& name, Index outputs, Index inputs);

    /// For one of which a token reads a single row. It keeps the type that it is stored in.
    WeightMatrix table(const std::string& name, Index rows, Index width);

protected:
    /// Throws unless the tensor is there, with that shape.
    virtual WeightType storedType(const std::string& name, const std::vector<Index>& shape) = 0;

    /// The tensor's values from number `first` on.
    virtual void read(const std::string& name, Index first, std::span<float> values) = 0;

    /// Throws the cause, with the names of the file and the tensor.
    [[noreturn]] virtual void reject(const std::string& name, const std::string& cause) = 0;

private:
    WeightMatrix counted(WeightMatrix matrix);
    WeightMatrix rounded(const std::string& name, Index outputs, Index inputs, bool turned,
                         const WeightOptions& how);
    Tensorf<1> floats_;  // on their way
};

/// Any tensor that is asked for, with random values that depend only on its name: for tests,
/// lessons and benchmarks, which need no download.
class RandomCheckpoint : public Checkpoint {
public:
    explicit RandomCheckpoint(std::map<std::string, std::string> settings,
                              const LanguageOptions& given = {})
        : Checkpoint({std::move(settings), "the random model"}, given) {}

    WeightType storedType(const std::string& name, const std::vector<Index>& shape) override;
    void read(const std::string& name, Index first, std::span<float> values) override;
    [[noreturn]] void reject(const std::string& name, const std::string& cause) override;

private:
    std::vector<Index> shape_;  // of the tensor that is being read
};

}  // namespace tensorf::inline linked
