// tensorf info: what a model file holds, and how it fared in its self-check.
#include "commands/model_commands.h"
#include "io/model.h"

namespace tensorf::inline linked::detail {

int info(const Settings& settings) {
    for (const Layer& layer : loadChosenModel(settings).net.layers())
        std::cout << text(layer.weight.shape()) << '\n';
    return 0;
}

}  // namespace tensorf::inline linked::detail
