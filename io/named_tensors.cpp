// See io/named_tensors.h.
#include "io/named_tensors.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "io/file.h"
#include "io/quotes.h"
#include "io/safetensors.h"

namespace tensorf::inline linked {

std::map<std::string, NamedTensor> mapSafetensors(const std::string& path) {
    using namespace detail;
    const Safetensors file = openSafetensors(path);
    const Index size = file.fileSize();
    const Descriptor descriptor = owned(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    void* start =
        mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, *descriptor, 0);
    if (start == MAP_FAILED) fail(path, ": cannot map the file: ", lastCause());
    const Buffer mapping(start, [size](void* mapped) { munmap(mapped, size); });

    std::map<std::string, NamedTensor> tensors;
    for (const auto& [name, entry] : file.tensors())
        tensors[name] = {withEscapes(entry.type),
                         entry.shape,
                         {mapping, static_cast<std::byte*>(start) + entry.begin},
                         entry.end - entry.begin};
    return tensors;
}

}  // namespace tensorf::inline linked
