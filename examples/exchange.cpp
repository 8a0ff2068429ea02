// A tensorf operation for other languages: DLPack in, DLPack out, and no copy either way.
// exchange.py calls it on NumPy arrays and on PyTorch's CUDA tensors.
#include <cstdio>

#include "library/engine.h"

/// Returns a·b, computed where a and b are, in the given stream; or null and a message.
/// The caller keeps a and b, and owns the result.
extern "C" DLManagedTensor* tensorf_product(const DLManagedTensor* a, const DLManagedTensor* b,
                                            tensorf::Stream stream, char* message,
                                            std::size_t room) try {
    using namespace tensorf;
    // Without a deleter, a tensor is only borrowed. Python then decides when it is freed, which
    // matters on a GPU, where the work is still queued when this function returns.
    DLManagedTensor left{a->dl_tensor, nullptr, nullptr}, right{b->dl_tensor, nullptr, nullptr};
    const Tensorf<2> x = fromDlpack<float, 2>(&left), y = fromDlpack<float, 2>(&right);
    const Tensorf<2> product({x.shape(0), y.shape(1)}, x.onDevice() ? Place::Device : Place::Cpu);
    matmul(x, y, product, {.stream = stream});
    return toDlpack(product);
} catch (const std::exception& error) {
    std::snprintf(message, room, "%s", error.what());
    return nullptr;
}
