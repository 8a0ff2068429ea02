// Whether a table's values are the pixels that a model was trained on: of its range, and with its
// ink. A network gives an answer for any input, so nothing later would show that they are not.
#pragma once

#include "io/model.h"

namespace tensorf::inline linked::detail {

/// The range of some rows, and how many of them are square pictures on a plain ground.
struct Shades {
    float least = INFINITY, most = -INFINITY;
    bool whole = true;
    Index rows = 0, onDark = 0, onLight = 0;

    void add(std::span<const float> row);
    bool areBytes() const { return whole && least >= 0 && most <= 255; }
};

/// Scales rows for a model, and watches them unless --pixels has said what they are.
class PixelRows {
public:
    enum Kind {
        Told,    // by --pixels
        Bytes,   // that get the model's scaling
        Inputs,  // that go in as they are
    };

    /// Throws if there are bytes, and the model has no scaling for them.
    PixelRows(const Model& model, Kind kind, std::string file);

    void prepare(std::span<float> row);

    /// Throws if the rows so far plainly contradict the model, and names the --pixels that fits.
    void requireFit() const;

private:
    std::string misfit() const;
    bool mustRise() const;
    std::string fittingFlag() const;

    Kind kind_;
    std::string file_;
    std::optional<PixelScaling> scaling_;
    bool wide_;            // a few values say nothing about a range
    float white_ = 255;    // the model's brightest pixel
    float leastSpan_ = 0;  // of its inputs, from black to white
    int ground_ = 0;       // of its inputs: -1 dark, 1 light, 0 if nothing shows it
    Shades seen_;
    Index rows_ = 0;
};

}  // namespace tensorf::inline linked::detail
