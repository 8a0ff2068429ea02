// The memory of model.h.
#include "fast/language/model.h"

#include <numeric>

namespace tensorf::inline linked {

std::vector<KeyValueCache> LanguageModel::newCache(Index capacity) const {
    if (capacity < 1 || capacity > size.context)
        detail::fail("a text of ", capacity, " tokens does not fit the model's context of 1 to ",
                     size.context);
    // Unlike a new tensor it is not zeroed, so the system gives it pages only as the text grows.
    const Tensorf<5>::Shape shape{size.layers, 2, size.keyHeads, capacity, size.headSize};
    const detail::Buffer memory =
        detail::newBuffer(detail::elementCount(shape) * Index{sizeof(float)}, place);
    const auto all = Tensorf<5>::wrap(static_cast<float*>(memory.get()), shape, place);
    auto& storage = *strided(all).storage;
    (all.onDevice() ? storage.device : storage.host) = memory;
    std::vector<KeyValueCache> cache;
    cache.reserve(size.layers);
    for (Index layer = 0; layer < size.layers; ++layer)
        cache.push_back({all.slice(layer).slice(0), all.slice(layer).slice(1)});
    return cache;
}

Tokens LanguageModel::newTokens(Index rows, Index wanted, std::vector<KeyValueCache> cache) const {
    const auto room = [&](Index width) { return Tensorf<2>({rows, width}, place); };
    return {.ids = Tensor<Index, 1>({rows}, place),
            .positions = Tensor<Index, 1>({rows}, place),
            .x = room(size.width),
            .normed = room(size.width),
            .qkv = room((size.heads + 2 * size.keyHeads) * size.headSize),
            .mixed = room(size.heads * size.headSize),
            .hidden = room(size.hidden),
            .gate = room(hasGate_ ? size.hidden : 0),
            .logits = Tensorf<2>({wanted, size.vocabulary}, place),
            .cache = std::move(cache)};
}

Tokens Tokens::holding(std::span<const Index> given, Index position, Index wanted) const {
    const Index rows = std::ssize(given);
    const auto cut = [&](const auto& all) { return all.range(0, 0, rows); };
    const Tokens t{cut(ids),    cut(positions), cut(x),
                   cut(normed), cut(qkv),       cut(mixed),
                   cut(hidden), cut(gate),      logits.range(0, 0, wanted),
                   cache};
    const Tensor<Index, 1> counted(rows);
    std::iota(counted.data(), counted.data() + rows, position);
    t.ids.copyFrom(Tensor<Index, 1>::wrap(given.data(), {rows}));
    t.positions.copyFrom(counted);
    return t;
}

}  // namespace tensorf::inline linked
