// tensorf's operations for other languages: DLPack in, DLPack out, and no copy either way.
// exchange.py calls them on NumPy arrays and on PyTorch's CUDA tensors.
#include <cstdio>

#include "library/engine.h"

using namespace tensorf;

namespace {

/// No exception may reach C, so a failure becomes null and a message.
template <class Work>
auto orMessage(char* message, std::size_t room, const Work& work) -> decltype(work()) try {
    return work();
} catch (const std::exception& error) {
    std::snprintf(message, room, "%s", error.what());
    return nullptr;
}

template <class Managed>
Tensorf<2> product(Managed a, Managed b, Stream stream) {
    // Without a deleter, a tensor is only borrowed. Python then decides when it is freed, which
    // matters on a GPU, where the work is still queued when this function returns.
    a.deleter = b.deleter = nullptr;
    const Tensorf<2> x = fromDlpack<float, 2>(&a), y = fromDlpack<float, 2>(&b);
    const Tensorf<2> result({x.shape(0), y.shape(1)}, x.onDevice() ? Place::Device : Place::Cpu);
    matmul(x, y, result, {.stream = stream});
    return result;
}

}  // namespace

/// Returns a·b, computed where a and b are, in the given stream. The caller keeps a and b, and owns
/// the result.
extern "C" DLManagedTensorVersioned* tensorf_product_versioned(const DLManagedTensorVersioned* a,
                                                               const DLManagedTensorVersioned* b,
                                                               Stream stream, char* message,
                                                               std::size_t room) {
    return orMessage(message, room, [&] { return toDlpackVersioned(product(*a, *b, stream)); });
}

/// The same for a caller from before DLPack 1.0.
extern "C" DLManagedTensor* tensorf_product(const DLManagedTensor* a, const DLManagedTensor* b,
                                            Stream stream, char* message, std::size_t room) {
    return orMessage(message, room, [&] { return toDlpack(product(*a, *b, stream)); });
}

/// Returns a view of a, which is read-only if a is. Unless this fails, the view takes a over.
extern "C" DLManagedTensorVersioned* tensorf_transpose(DLManagedTensorVersioned* a, char* message,
                                                       std::size_t room) {
    return orMessage(message, room,
                     [&] { return toDlpackVersioned(fromDlpack<float, 2>(a).transpose()); });
}
