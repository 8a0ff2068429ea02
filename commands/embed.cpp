// tensorf embed: a model as a C++ header, so that a program needs no file. The header uses only the
// public interface, and all in it has internal linkage, so two models of one name cannot be mixed
// up.
#include <bit>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "commands/commands.h"
#include "commands/output.h"
#include "io/model.h"
#include "io/quotes.h"

namespace tensorf::inline linked::detail {

namespace {

namespace fs = std::filesystem;

// ---- Names, text and numbers, spelt as C++ ----

/// The keywords, the namespaces that the header names, and macros that compilers or the C library
/// define. No list of macros is complete, so the header also tests its name with #ifdef.
constexpr std::string_view kTakenNames =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t"
    " char32_t class co_await co_return co_yield compl concept const const_cast consteval"
    " constexpr constinit continue contract_assert decltype default defined delete do double"
    " dynamic_cast else enum explicit export extern false float for friend goto if inline int long"
    " mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public"
    " register reinterpret_cast requires return short signed sizeof static static_assert"
    " static_cast struct switch template this thread_local throw true try typedef typeid typename"
    " typeof union unsigned using virtual void volatile wchar_t while xor xor_eq"
    " std tensorf"
    " alloca assert errno i386 linux major minor mips offsetof setjmp stderr stdin stdout sun unix"
    " EOF INFINITY NAN NULL ";

bool isDigit(char letter) { return letter >= '0' && letter <= '9'; }
bool isLower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool isUpper(char letter) { return letter >= 'A' && letter <= 'Z'; }

/// A string literal in printable ASCII, whatever the text is. It is also safe inside a comment.
std::string cppString(std::string_view words) {
    // With ? a trigraph can start, and with * a comment can start or end.
    constexpr std::string_view kSpecial = "\"\\?*";
    std::string literal = "\"";
    for (const unsigned char byte : words) {
        if (byte >= ' ' && byte <= '~' && kSpecial.find(char(byte)) == std::string_view::npos)
            literal += char(byte);
        else
            literal += format("\\%03o", byte);  // unlike \x, it ends after three digits
    }
    return literal + '"';
}

/// A literal that gives this float again exactly.
std::string cppFloat(float value) {
    char digits[32];
    const std::string number(digits, std::to_chars(digits, std::end(digits), value).ptr);
    return number + (number.find_first_of(".e") == std::string::npos ? ".0f" : "f");
}

/// The floats' bits as one U"..." literal, on lines that each start with a line break. A compiler
/// reads that about ten times as fast as a list of numbers, and in a third of the memory.
std::string cppBits(std::span<const float> values) {
    constexpr std::size_t kOnALine = 9;
    std::string lines;
    for (std::size_t first = 0; first < values.size(); first += kOnALine) {
        lines += "\nU\"";
        for (const float value : values.subspan(first, std::min(kOnALine, values.size() - first))) {
            char escape[10] = {'\\', 'x'};
            const auto bits = std::bit_cast<std::uint32_t>(value);
            lines.append(escape, std::to_chars(escape + 2, std::end(escape), bits, 16).ptr);
        }
        lines += '"';
    }
    return lines;
}

/// Whether a namespace can have this name.
bool isUsableIdentifier(std::string_view name) {
    const auto isLetter = [](char letter) { return isLower(letter) || isUpper(letter); };
    const auto fits = [&](char letter) {
        return isLetter(letter) || isDigit(letter) || letter == '_';
    };
    return !name.empty() && isLetter(name[0]) && std::all_of(name.begin(), name.end(), fits) &&
           name.find("__") == std::string_view::npos &&
           kTakenNames.find(' ' + std::string(name).append(" ")) == std::string_view::npos;
}

/// Such a name from any text: "My-Net v2" gives my_net_v2, and "3layer" gives model_3layer.
std::string identifierFrom(std::string_view words) {
    std::string name;  // in lower case, because most macros are not
    for (const char letter : words) {
        if (isLower(letter) || isDigit(letter) || isUpper(letter))
            name += isUpper(letter) ? char(letter - 'A' + 'a') : letter;
        else if (!name.empty() && name.back() != '_')
            name += '_';
    }
    if (name.ends_with('_')) name.pop_back();
    if (name.empty()) return "model";
    return isUsableIdentifier(name) ? name : "model_" + name;
}

// ---- The header ----

/// The header up to the numbers. Each @WORD@ is filled in.
constexpr std::string_view kOpening =
    R"(// The model @FILE@, written by `tensorf embed`. Do not edit it.
//
//     tensorf::Mlp net = tensorf::embedded::@NAME@::load();
//     tensorf::embedded::@NAME@::check(net);  // throws unless it gives the samples' outputs
//
// It needs tensorf.h beside it or on the include path, or <tensorf/engine.h> included before it.
#pragma once

#ifndef TENSORF_INCLUDED
#include "tensorf.h"
#endif

#include <cmath>
#include <cstring>
#include <string_view>
#include <vector>

#ifdef @NAME@
#error "@NAME@ is a macro in this program; give the model another name with tensorf embed --name"
#endif

namespace tensorf::embedded::@NAME@ {

constexpr tensorf::Index inputs = @INPUTS@, outputs = @OUTPUTS@;
@NOTES@
/// Builds the network. Each source file that calls this holds a copy of the weights.
static inline tensorf::Mlp load();

/// A few inputs, and the outputs that they gave in @SOURCE@.
static inline tensorf::Tensorf<2> sampleInputs();
static inline tensorf::Tensorf<2> sampleOutputs();

/// Runs the samples on the CPU, and returns the worst error as a share of the largest output.
/// Throws tensorf::Error if that is above @TOLERANCE@.
static inline double check(const tensorf::Mlp& net) {
    const tensorf::Tensorf<2> expected = sampleOutputs(), found(expected.shape());
    net.forward(sampleInputs(), found);
    double largest = 0, worst = 0;
    for (tensorf::Index i = 0; i < expected.size(); ++i) {
        const double value = expected.data()[i], error = std::abs(double(found.data()[i]) - value);
        largest = std::fmax(largest, std::abs(value));
        if (std::isnan(error) || error > worst) worst = error;
    }
    if (!(worst <= @TOLERANCE@ * largest))
        throw tensorf::Error("@NAME@: the network does not give the outputs of its samples");
    return worst > 0 ? worst / largest : 0;
}

// Each character of the strings below is the 32 bits of one float, which compiles quickly.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Woverlength-strings"

static inline tensorf::Tensorf<2> fromBits(int rows, int columns, const char32_t* bits) {
    const tensorf::Tensorf<2> matrix(rows, columns);
    std::memcpy(matrix.data(), bits, sizeof(float) * std::size_t(matrix.size()));
    return matrix;
}
)";

/// From a name in a model file to its enumerator: layer_norm is LayerNorm.
std::string camelCase(std::string_view name) {
    std::string result;
    for (std::size_t i = 0; i < name.size(); ++i)
        if (name[i] != '_')
            result += i == 0 || name[i - 1] == '_' ? char(std::toupper(name[i])) : name[i];
    return result;
}

/// In one pass, so that an @ in what is filled in stays text.
std::string filledIn(std::string_view form, const std::map<std::string_view, std::string>& words) {
    std::string result;
    for (bool isWord = false; !form.empty(); isWord = !isWord) {
        const std::string_view part = form.substr(0, form.find('@'));
        result += isWord ? words.at(part) : std::string(part);
        form.remove_prefix(std::min(part.size() + 1, form.size()));
    }
    return result;
}

std::string notesOf(const Model& model) {
    std::string notes;
    if (model.pixels)
        notes += format(
            "\n/// An input is pixel * pixelScale + pixelOffset.\n"
            "constexpr float pixelScale = %s, pixelOffset = %s;\n",
            cppFloat(model.pixels->scale).c_str(), cppFloat(model.pixels->offset).c_str());
    if (model.labels.empty()) return notes;
    notes += "\n/// The class of each output.\nconstexpr std::string_view labels[] = {\n";
    for (const std::string& label : model.labels)
        notes += format("    {%s, %zu},\n", cppString(label).c_str(), label.size());
    return notes + "};\n";
}

/// A bare state dict has no samples, so it gets some from the loader's own reference.
SelfCheck newSamples(const Model& model, const std::vector<Layer>& layers) {
    constexpr Index kRows = 4;
    SelfCheck samples{Tensorf<2>(kRows, model.net.inputs()),
                      Tensorf<2>(kRows, model.net.outputs())};
    std::mt19937 random;  // its numbers are the same everywhere, which a distribution's are not
    for (float& value : std::span(samples.inputs.data(), samples.inputs.size()))
        value = float(random() % 2049) / 1024 - 1;
    for (Index row = 0; row < kRows; ++row) {
        const std::vector<double> outputs = referenceForward(layers, samples.inputs.slice(row));
        for (Index i = 0; i < std::ssize(outputs); ++i)
            if (!std::isfinite(samples.outputs(row, i) = float(outputs[i])))
                fail(model.path, ": the network's outputs overflow for inputs from -1 to 1");
    }
    return samples;
}

/// An expression for a contiguous matrix.
void writeMatrix(OutputFile& file, const Tensorf<2>& matrix) {
    constexpr Index kAtOnce = 9 << 14;  // whole lines
    file.append(format("fromBits(%d, %d,", int(matrix.shape(0)), int(matrix.shape(1))));
    for (Index done = 0; done < matrix.size(); done += kAtOnce)
        file.append(
            cppBits(std::span(matrix.data() + done, std::min(kAtOnce, matrix.size() - done))));
    file.append(")");
}

void writeLoad(OutputFile& file, const std::vector<Layer>& layers) {
    file.append(
        format("\nstatic inline tensorf::Mlp load() {\n"
               "    std::vector<tensorf::Layer> layers(%zu);\n",
               layers.size()));
    for (std::size_t i = 0; i < layers.size(); ++i) {
        const Layer& layer = layers[i];
        const auto set = [&](const char* member, const std::string& value) {
            file.append(format("    layers[%zu].%s = %s", i, member, value.c_str()));
        };
        file.append("\n");
        set("type", "tensorf::LayerType::" + camelCase(nameOf(layer.type)) + ";\n");
        const Activation::Kind kind = layer.activation.kind;
        // <X11/Xlib.h> has a macro None.
        const std::string activation = kind == Activation::None
                                           ? "tensorf::Activation::Kind{}"
                                           : "tensorf::Activation::" + camelCase(nameOf(kind));
        set("activation", hasAlpha(kind)
                              ? "{" + activation + ", " + cppFloat(layer.activation.alpha) + "};\n"
                              : activation + ";\n");
        if (layer.type == LayerType::LayerNorm) set("epsilon", cppFloat(layer.epsilon) + ";\n");
        set("weight", "");
        writeMatrix(file, layer.weight);
        file.append(";\n");
        set("bias", "");
        writeMatrix(file, layer.bias.reshape(1, -1));
        file.append(".slice(0);\n");
    }
    file.append("    return tensorf::Mlp(layers);\n}\n");
}

void writeSamples(OutputFile& file, const char* function, const Tensorf<2>& matrix) {
    file.append(format("\nstatic inline tensorf::Tensorf<2> %s() {\n    return ", function));
    writeMatrix(file, matrix);
    file.append(";\n}\n");
}

void checkHeaderName(const std::string& output, const std::string& model) {
    checkOutput(output, {model});
    std::error_code error;
    if (fs::path(output).filename() == "tensorf.h")
        fail(output, ": that is the name of the engine's own header; choose another");
    if (fs::is_other(output, error)) return;  // a pipe or a device
    const auto endsSo = [&](const char* ending) { return output.ends_with(ending); };
    if (std::ranges::none_of(std::array{".h", ".hh", ".hpp", ".hxx", ".cuh"}, endsSo))
        fail(output, ": this output is a C++ header; give it a name that ends in .h");
    std::string first;
    if (std::getline(std::ifstream(output), first) &&
        first.find("written by `tensorf embed`") == first.npos)
        fail(output,
             ": embed did not write this file, which the output would replace; choose another "
             "name, or remove the file first");
}

}  // namespace

int embed(const std::string& output, const std::string& name, const Settings& settings) {
    if (!name.empty() && !isUsableIdentifier(name))
        fail("--name: ", inQuotes(name), " cannot name a C++ namespace here; try ",
             identifierFrom(name));
    checkHeaderName(output, chosenModelPath(settings));
    const std::string space =
        name.empty() ? identifierFrom(fs::path(output).stem().string()) : name;
    const Model model = loadChosenModel(settings);
    const std::vector<Layer> layers = model.net.layers();
    const SelfCheck samples = model.check ? *model.check : newSamples(model, layers);
    const std::string source = !model.check           ? "tensorf's double-precision reference"
                               : model.source.empty() ? "the framework that the model came from"
                                                      : cppString(model.source);

    LongOutput file(output);
    file.append(filledIn(kOpening, {{"NAME", space},
                                    {"FILE", cppString(fs::path(model.path).filename().string())},
                                    {"INPUTS", std::to_string(model.net.inputs())},
                                    {"OUTPUTS", std::to_string(model.net.outputs())},
                                    {"NOTES", notesOf(model)},
                                    {"SOURCE", source},
                                    {"TOLERANCE", format("%g", kSelfCheckTolerance)}}));
    writeLoad(file, layers);
    writeSamples(file, "sampleInputs", samples.inputs);
    writeSamples(file, "sampleOutputs", samples.outputs);
    file.append("\n#pragma GCC diagnostic pop\n\n}  // namespace tensorf::embedded::" + space +
                "\n");
    file.commit();
    complain(format("wrote %s; a program that includes it calls tensorf::embedded::%s::load()",
                    withEscapes(output).c_str(), space.c_str()));
    return 0;
}

}  // namespace tensorf::inline linked::detail
