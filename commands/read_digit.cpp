// From a picture file to the network's input, for classify and for the demo.
#include "commands/commands.h"
#include "commands/pixels.h"
#include "io/digit.h"

namespace tensorf::inline linked::detail {

std::vector<std::filesystem::path> samplePictures() {
    const std::string folder = shippedPath("models/samples");
    std::vector<std::filesystem::path> paths;
    std::error_code error;
    for (const auto& file : std::filesystem::directory_iterator(folder, error))
        if (file.path().extension() == ".png" || file.path().extension() == ".jpg")
            paths.push_back(file.path());
    if (paths.empty()) fail(folder, ": the sample pictures are missing");
    std::sort(paths.begin(), paths.end());
    return paths;
}

Tensorf<1> readDigit(const std::string& path, const Model& model) {
    const std::optional<Tensorf<2>> digit = findDigit(loadPicture(path));
    if (!digit) fail(path, ": no digit found");
    const Tensorf<1> input = digit->reshape(-1);
    scalePixels(std::span(input.data(), input.size()), chosenPixels(model));
    return input;
}

}  // namespace tensorf::inline linked::detail
