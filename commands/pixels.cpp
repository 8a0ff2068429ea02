// The functions of commands/pixels.h.
#include "commands/pixels.h"

#include "commands/batches.h"
#include "commands/output.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr Index kLeastPixels = 64;   // 8 × 8
constexpr Index kDigitPixels = 784;  // which classify gives as MNIST has them: light on dark
constexpr float kDim = 32;           // an eighth of white: as from 0 to 1, or from 0 to 16

/// -1 if most rows are on a dark ground, 1 if most are on a light one.
int groundOf(const Shades& shades) {
    return (2 * shades.onLight > shades.rows) - (2 * shades.onDark > shades.rows);
}

}  // namespace

void Shades::add(std::span<const float> row) {
    float low = row[0], high = row[0];
    for (const float value : row) low = std::min(low, value), high = std::max(high, value);
    whole = whole && low >= 0 && high <= 255 &&
            std::ranges::all_of(row, [](float value) { return value == float(int(value)); });
    least = std::min(least, low), most = std::max(most, high);

    const Index side = std::lround(std::sqrt(row.size())), last = side - 1;
    if (side * side != std::ssize(row) || side * side < kLeastPixels || low == high) return;
    double edge = 0;  // the mean of the four sides
    for (Index i = 0; i < side; ++i)
        for (const Index at : {i, last * side + i, i * side, i * side + last}) edge += row[at];
    const double lightness = (edge / double(4 * side) - low) / (double(high) - low);
    ++rows;
    onDark += lightness < 0.2;
    onLight += lightness > 0.8;
}

PixelRows::PixelRows(const Model& model, Kind kind, std::string file)
    : kind_(kind),
      file_(std::move(file)),
      scaling_(kind == Inputs ? model.pixels : chosenPixels(model)),
      wide_(model.net.inputs() >= kLeastPixels) {
    if (!scaling_) return;
    const auto [scale, offset] = *scaling_;
    leastSpan_ = std::min(1.0f, 255 * std::abs(scale));

    // The exporter puts real inputs, if it has any, before those that it makes up.
    Shades samples;
    for (Index i = 0; model.check && i < model.check->inputs.shape(0); ++i) {
        Shades more = samples;
        more.add(std::span(&model.check->inputs(i, 0), model.net.inputs()));
        if (more.onDark + more.onLight <= i) break;
        samples = more;
    }
    if ((ground_ = groundOf(samples)) == 0) {
        if (model.net.inputs() == kDigitPixels) ground_ = scale > 0 ? -1 : 1;
        return;
    }
    const float brightest = ((scale > 0 ? samples.most : samples.least) - offset) / scale;
    if (brightest > 0.5f && brightest < kDim) white_ = std::round(brightest);
    leastSpan_ = white_ * std::abs(scale);
}

void PixelRows::prepare(std::span<float> row) {
    // Each row would cost a fifth of the network's time. Bytes may turn into something else.
    constexpr Index kFirstRows = 4096, kStride = 16;
    if (scaling_ && kind_ != Told && (kind_ == Bytes || rows_ < kFirstRows || rows_ % kStride == 0))
        seen_.add(row);
    ++rows_;
    if (kind_ != Inputs) scalePixels(row, *scaling_);
}

/// Whether a larger value in the file has to become a larger input.
bool PixelRows::mustRise() const {
    const int ground = groundOf(seen_);
    return ground != 0 && ground_ != 0 ? ground == ground_ : scaling_->scale > 0;
}

/// What the model takes and the rows are not; empty if they fit.
std::string PixelRows::misfit() const {
    const auto [scale, offset] = *scaling_;
    const auto [low, high] = std::minmax({offset, white_ * scale + offset});
    const bool varied = wide_ && seen_.least < seen_.most;
    if (kind_ == Bytes) {
        if (!seen_.areBytes() || (varied && seen_.most * std::abs(scale) < leastSpan_ * kDim / 256))
            return format("the model's scaling is for whole pixels from 0 to %g", white_);
    } else {
        const float span = high - low;
        const bool unscaled = seen_.areBytes() && seen_.most > high + 1;
        const bool outside = seen_.most > high + span || seen_.least < low - span / 2;
        const bool uncentred = low < -0.25f && seen_.least == 0 && seen_.most <= 1;
        const bool dim = seen_.most - low < leastSpan_ * kDim / 256;
        if (unscaled || (varied && (outside || uncentred || dim)))
            return format("the model's inputs run from %g to %g", low, high);
    }
    if (ground_ * groundOf(seen_) != 0 && mustRise() != (kind_ == Inputs || scale > 0))
        return "the model takes the opposite";
    return "";
}

/// The scaling that takes the rows' range to the model's. The ink need not be as strong as can be.
std::string PixelRows::fittingFlag() const {
    const auto [scale, offset] = *scaling_;
    const auto [low, high] = std::minmax({double(offset), double(white_) * scale + offset});
    double black = std::min(seen_.least, 0.0f), white = seen_.most;
    if (black == 0 && groundOf(seen_) != 1) {
        if (white <= 1 && white > 0.5) white = 1;
        if (white <= white_ && white > 1 && (white >= white_ * kDim / 256 || !wide_))
            white = white_;
    }
    const double step = (mustRise() ? 1 : -1) * (high - low) / (white - black);
    return format("if they are pixels from %g to %g, give --pixels %.7g,%.7g", black, white, step,
                  float(mustRise() ? low - black * step : high - black * step) + 0.0);
}

void PixelRows::requireFit() const {
    if (!scaling_ || kind_ == Told || rows_ == 0) return;
    const std::string expected = misfit();
    if (expected.empty()) return;
    const int ground = groundOf(seen_);
    fail(file_, ": its values run from ", seen_.least, " to ", seen_.most,
         ground == 0  ? ""
         : ground > 0 ? ", dark on light"
                      : ", light on dark",
         ", but ", expected, seen_.most > std::min(seen_.least, 0.0f) ? "; " + fittingFlag() : "",
         // To offer --pixels 1 for these would be to advise a wrong result.
         ground * ground_ < 0 || (wide_ && kind_ == Bytes && seen_.areBytes())
             ? "; any other scaling that you give is taken as it is"
             : "; if they are the network's inputs already, give --pixels 1");
}

}  // namespace tensorf::inline linked::detail
