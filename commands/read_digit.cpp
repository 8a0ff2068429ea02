// From a picture file to the network's input, for classify and for the demo.
#include "commands/commands.h"
#include "io/digit.h"
#include "io/model.h"

namespace tensorf::inline linked::detail {

Tensorf<1> readDigit(const std::string& path, const Model& model) {
    const auto [scale, offset] = model.requirePixels();
    const std::optional<Tensorf<2>> digit = findDigit(loadPicture(path));
    if (!digit) fail(path, ": no digit found");
    const Tensorf<1> input = digit->reshape(-1);
    for (Index i = 0; i < input.size(); ++i) input[i] = input[i] * scale + offset;
    return input;
}

}  // namespace tensorf::inline linked::detail
