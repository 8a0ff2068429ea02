// cudaMemcpy and cudaMemset in all their forms. Each is a box of slices, rows and bytes.
#include <dlfcn.h>

#include "emulator/report.h"
#include "emulator/streams.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

/// The source or the target.
struct Side {
    const char *deed, *role;
    char* first;
    std::size_t pitch, sliceRows;
    cudaExtent size;
    cudaMemoryType type = typeOf(first);

    Side(const char* what, const char* name, cudaPitchedPtr memory, cudaPos at, cudaExtent extent)
        : deed(what),
          role(name),
          first(static_cast<char*>(memory.ptr) + (at.z * memory.ysize + at.y) * memory.pitch +
                at.x),
          pitch(memory.pitch),
          sliceRows(memory.ysize),
          size(extent) {}

    std::size_t rows() const { return size.height * size.depth; }
    char* row(std::size_t i) const {
        return first + (i / size.height * sliceRows + i % size.height) * pitch;
    }
    bool pageable() const { return type == cudaMemoryTypeUnregistered; }
    bool onHost() const { return pageable() || type == cudaMemoryTypeHost; }

    /// Ordinary host memory has no bounds that we know of.
    cudaError_t check(bool mayBePageable, const void* variable = nullptr) {
        if (first != nullptr && first == variable) return type = cudaMemoryTypeDevice, cudaSuccess;
        if (!mayBePageable && pageable()) findManagedVariable(first), type = typeOf(first);
        const Region near = allocationNear(Address(first));
        const std::size_t bytes = row(rows() - 1) - first + size.width;
        const auto because = [&](const auto&... why) {
            return refuse(cudaErrorInvalidValue, words(why...));
        };
        if (size.width > pitch)
            return refuse(cudaErrorInvalidPitchValue,
                          words("the ", role, "'s rows are wider than their pitch"));
        if (first == nullptr) return because("the ", role, " is a null pointer");
        const auto isIn = [&](const auto& one) { return Address(first) - one.begin < one.bytes; };
        if (near.end == 0 && std::ranges::any_of(deviceVariables(), isIn))
            return because("the ", role,
                           " is a __device__ or __constant__ variable; the host can give that only "
                           "as the symbol of cudaMemcpyToSymbol or cudaMemcpyFromSymbol");
        if (near.end == 0 && mayBePageable) return cudaSuccess;
        if (near.end == 0)
            return because("the ", role, " should be on the device, but is the host's memory");
        if (pageable()) return because("the ", role, " was freed, or lies outside an allocation");
        if (near.holds(Address(first), bytes)) return cudaSuccess;
        return because(deed, " reaches outside an allocation: its ", role, " is ", bytes,
                       " bytes from ", placeIn(near, Address(first)), ", which has ",
                       near.end - near.begin);
    }
};

bool isEmpty(cudaExtent size) { return size.width == 0 || size.height == 0 || size.depth == 0; }

void copyRow(const Side& to, const Side& from, std::size_t i, cudaStream_t stream) {
    const std::size_t bytes = to.size.width;
    std::memmove(to.row(i), from.row(i), bytes);
    if (!from.pageable()) hostAccess(stream, from.row(i), bytes, false, from.deed);
    if (!to.pageable()) hostAccess(stream, to.row(i), bytes, true, to.deed);
    if (to.type != cudaMemoryTypeDevice) return;
    if (const Region all = allocationNear(Address(to.row(0)));
        i == 0 && to.size.height == 1 && bytes < all.end - all.begin)
        notePartCopied(all.begin);
    if (from.type != cudaMemoryTypeDevice) return noteWritten(Address(to.row(i)), bytes);
    noteCopied(Address(to.row(i)), Address(from.row(i)), bytes);
}

/// As "API synchronization behavior" in CUDA's manual has it. Async is no promise with pageable
/// memory, and its absence is none within the device.
bool hostWaits(const Side& to, const Side& from, bool async) {
    if (async) return to.pageable() || (to.onHost() && from.onHost());
    return to.type != cudaMemoryTypeDevice || from.type != cudaMemoryTypeDevice;
}

}  // namespace

cudaError_t copyBytes(cudaMemcpy3DParms copy, Queue queue) {
    // With an array, its place and the width are in texels.
    if (const cudaArray* from = copy.srcArray)
        copy.srcPtr = from->memory, copy.srcPos.x *= from->texelBytes();
    if (const cudaArray* to = copy.dstArray)
        copy.dstPtr = to->memory, copy.dstPos.x *= to->texelBytes();
    if (const cudaArray* either = copy.srcArray != nullptr ? copy.srcArray : copy.dstArray)
        copy.extent.width *= either->texelBytes();

    return enqueue(queue.stream, cudaGraphNodeTypeMemcpy, [=] {
        if (copy.kind > cudaMemcpyDefault)
            return refuse(cudaErrorInvalidMemcpyDirection, "there is no such direction");
        if (isEmpty(copy.extent)) return cudaSuccess;
        Side to("the copy", "target", copy.dstPtr, copy.dstPos, copy.extent);
        Side from("the copy", "source", copy.srcPtr, copy.srcPos, copy.extent);
        const bool within = copy.kind == cudaMemcpyDeviceToDevice;
        if (const cudaError_t error =
                to.check(!within && copy.kind != cudaMemcpyHostToDevice, queue.variable))
            return error;
        if (const cudaError_t error =
                from.check(!within && copy.kind != cudaMemcpyDeviceToHost, queue.variable))
            return error;

        for (std::size_t i = 0; i < to.rows(); ++i) copyRow(to, from, i, queue.stream);
        constexpr Work::Kind kKinds[2][2] = {{Work::kCopyOnDevice, Work::kCopyToHost},
                                             {Work::kCopyToDevice, Work::kCopyOnHost}};
        spend({kKinds[from.onHost()][to.onHost()], to.rows() * copy.extent.width,
               to.pageable() || from.pageable(), 0, "cudaMemcpy"});
        if (hostWaits(to, from, queue.async)) makeHostWait();
        return cudaSuccess;
    });
}

cudaError_t copyRows(void* to, std::size_t toPitch, const void* from, std::size_t fromPitch,
                     std::size_t width, std::size_t rows, cudaMemcpyKind kind, Queue queue) {
    cudaMemcpy3DParms copy{};
    copy.dstPtr = {to, toPitch, width, rows};
    copy.srcPtr = {const_cast<void*>(from), fromPitch, width, rows};
    copy.extent = {width, rows, 1}, copy.kind = kind;
    return copyBytes(copy, queue);
}

cudaError_t setBytes(cudaPitchedPtr memory, int value, cudaExtent extent, Queue queue,
                     unsigned valueBytes) {
    if (valueBytes != 1 && valueBytes != 2 && valueBytes != 4)
        return refuse(cudaErrorInvalidValue, "an element has 1, 2 or 4 bytes");
    return enqueue(queue.stream, cudaGraphNodeTypeMemset, [=] {
        if (isEmpty(extent)) return cudaSuccess;
        Side to("cudaMemset", "target", memory, {}, extent);
        if (const cudaError_t error = to.check(false)) return error;
        for (std::size_t i = 0; i < to.rows(); ++i) {
            std::memset(to.row(i), value, extent.width);
            for (std::size_t at = 0; valueBytes > 1 && at < extent.width; at += valueBytes)
                std::memcpy(to.row(i) + at, &value, valueBytes);
            noteWritten(Address(to.row(i)), extent.width);
            hostAccess(queue.stream, to.row(i), extent.width, true, to.deed);
        }
        spend({Work::kSet, to.rows() * extent.width, false, 0, "cudaMemset"});
        if (!queue.async && to.type != cudaMemoryTypeDevice) makeHostWait();
        return cudaSuccess;
    });
}

// ---- Symbols: __device__ and __constant__ variables ----

cudaError_t findSymbol(const Symbol& symbol, void** address, std::size_t* bytes) {
    const Lock lock;
    std::size_t size = 0;
    if (Dl_info unused; dladdr(symbol.address, &unused) != 0) {
        size = symbol.bytes;
        if (size == 0)
            for (const Variable& variable : variablesBeside(symbol.address))
                if (variable.begin == Address(symbol.address)) size = variable.end - variable.begin;
    }
    if (size == 0)
        return refuse(cudaErrorInvalidSymbol,
                      "it needs a __device__ or __constant__ variable, with no &");
    if (address != nullptr)
        addVariable(Address(*address = const_cast<void*>(symbol.address)), size);
    if (bytes != nullptr) *bytes = size;
    return cudaSuccess;
}

cudaError_t copySymbol(const Symbol& symbol, bool toSymbol, const void* other, std::size_t bytes,
                       std::size_t offset, cudaMemcpyKind kind, Queue queue) {
    std::size_t size = 0;
    if (const cudaError_t error = findSymbol(symbol, nullptr, &size)) return error;
    if (offset > size || bytes > size - offset)
        return refuse(cudaErrorInvalidValue,
                      words("the copy reaches outside the variable, which has ", size, " bytes"));
    if (kind == cudaMemcpyHostToHost ||
        kind == (toSymbol ? cudaMemcpyDeviceToHost : cudaMemcpyHostToDevice))
        return refuse(cudaErrorInvalidMemcpyDirection, "the variable is on the device");
    const void *to = queue.variable = static_cast<const char*>(symbol.address) + offset,
               *from = other;
    if (!toSymbol) std::swap(to, from);
    return copyRows(const_cast<void*>(to), bytes, from, bytes, bytes, 1, kind, queue);
}

}  // namespace tensorf::inline linked::detail::emulator
