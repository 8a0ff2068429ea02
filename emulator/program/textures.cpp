// What a texture unit does, after "Texture Fetching" in CUDA's programming guide. A texel covers
// the coordinates from i to i + 1, so its centre is at i + 0.5.
#include "emulator/checks.h"
#include "emulator/include/cuda_fp16.h"
#include "emulator/replay.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

/// A texture or a surface. Its handle is its number, from 1.
struct View : cudaArray {
    cudaTextureDesc how;

    bool givesFloats() const {
        return format.f == cudaChannelFormatKindFloat ||
               how.readMode == cudaReadModeNormalizedFloat;
    }
};

auto& views() {
    static auto& all = *new std::map<unsigned long long, View>;
    return all;
}

const View& viewOf(unsigned long long handle) {
    const auto found = views().find(handle);
    if (found == views().end())
        fault("out of bounds", "its texture or surface was never created, or has been destroyed");
    return found->second;
}

cudaError_t checkFormat(const cudaChannelFormatDesc& format) {
    const auto [x, y, z, w, kind] = format;
    const bool sized = x == 32 || x == 16 || (x == 8 && kind != cudaChannelFormatKindFloat);
    const bool equal = (y == 0 || y == x) && z == w && (z == 0 || z == y);
    if (sized && equal && kind < cudaChannelFormatKindNone) return cudaSuccess;
    return refuse(cudaErrorInvalidChannelDescriptor,
                  "a texel has 1, 2 or 4 equal channels of 8, 16 or 32 bits");
}

std::uint32_t widened(const View& view, const char* channel) {
    const int unused = 32 - view.format.x;
    std::uint32_t bits = 0;
    std::memcpy(&bits, channel, view.format.x / 8);
    if (unused == 0) return bits;
    if (view.format.f == cudaChannelFormatKindFloat) return __float_as_uint(__ushort_as_half(bits));
    const bool isSigned = view.format.f == cudaChannelFormatKindSigned;
    const int value = isSigned ? int(bits << unused) >> unused : int(bits);
    const auto largest = float(~0U >> (unused + int(isSigned)));
    return view.givesFloats() ? __float_as_uint(std::max(float(value) / largest, -1.0F)) : value;
}

/// An index of -1 is on the border.
Texel texelAt(const View& view, const std::array<int, 3>& index) {
    if (std::ranges::min(index) < 0) return std::bit_cast<Texel>(view.how.borderColor);
    const std::size_t bytes = view.texelBytes(), step = view.format.x / 8;
    const char* const first = view.at(index[0] * bytes, index[1], index[2]);
    if (checks != nullptr) checks->access(first, bytes, Use::Read);
    Texel texel{};
    for (std::size_t i = 0; i * step < bytes; ++i) texel.bits[i] = widened(view, first + i * step);
    return texel;
}

/// Only normalised coordinates can wrap or mirror.
int indexOn(const cudaTextureDesc& how, int axis, int i, int size) {
    if (i >= 0 && i < size) return i;
    const cudaTextureAddressMode mode = how.addressMode[axis];
    if (mode == cudaAddressModeBorder) return -1;
    if (mode == cudaAddressModeClamp || how.normalizedCoords == 0)
        return std::clamp(i, 0, size - 1);
    const int period = mode == cudaAddressModeWrap ? size : 2 * size;
    const int within = (i % period + period) % period;
    return within < size ? within : period - 1 - within;
}

}  // namespace

cudaError_t makeArray(cudaArray_t* array, cudaChannelFormatDesc format, cudaExtent size) {
    if (const cudaError_t error = checkFormat(format)) return error;
    if (size.width == 0 || std::max({size.width, size.height, size.depth}) > 1 << 17)
        return refuse(cudaErrorInvalidValue, "an array has 1 to 131072 texels along an axis");
    cudaArray made{{}, {size.width, max(size.height, 1UL), max(size.depth, 1UL)}, format};
    made.memory = {nullptr, size.width * made.texelBytes(), size.width, made.size.height};
    const std::size_t bytes = made.memory.pitch * made.size.height * made.size.depth;
    const cudaError_t status = allocate(&made.memory.ptr, bytes, cudaMemoryTypeDevice);
    return *array = status == cudaSuccess ? new cudaArray(made) : nullptr, status;
}

/// The description stays, so that a later use of the array is found to be of freed memory.
cudaError_t destroy(cudaArray_t array) {
    return array == nullptr ? cudaSuccess : release(array->memory.ptr, false);
}

cudaError_t makeView(unsigned long long* view, const cudaResourceDesc& of, cudaTextureDesc how) {
    const Lock lock;
    View made{{}, how};
    if (of.resType == cudaResourceTypeLinear) {
        const auto& [memory, format, bytes] = of.res.linear;
        made.memory.ptr = memory, made.format = format;
        made.size = {bytes / max(made.texelBytes(), 1UL), 1, 1};
    } else if (of.resType == cudaResourceTypePitch2D) {
        const auto& [memory, format, width, height, pitch] = of.res.pitch2D;
        made = {{{memory, pitch, width, height}, {width, height, 1}, format}, how};
    } else if (of.res.array.array != nullptr) {
        made = {*of.res.array.array, how};
    }
    if (typeOf(made.memory.ptr) == cudaMemoryTypeUnregistered ||
        made.size.width * made.size.height == 0)
        return refuse(cudaErrorInvalidValue, "the resource is empty, or not on the device");
    if (const cudaError_t error = checkFormat(made.format)) return error;
    if (how.filterMode == cudaFilterModeLinear && !made.givesFloats())
        return refuse(cudaErrorInvalidFilterSetting, "only floats can be filtered");
    if (how.readMode == cudaReadModeNormalizedFloat && made.format.x == 32)
        return refuse(cudaErrorInvalidNormSetting,
                      "only integers of 8 or 16 bits can be normalised");
    if (how.sRGB != 0) return refuse(cudaErrorNotSupported, "the emulator does not decode sRGB");
    static unsigned long long count = 0;
    return views()[*view = ++count] = made, cudaSuccess;
}

cudaError_t destroy(unsigned long long view) {
    const Lock lock;
    forgetReplays();
    if (view == 0 || views().erase(view) > 0) return cudaSuccess;
    return refuse(cudaErrorInvalidValue,
                  "the texture or surface was never created, or has been destroyed");
}

Texel fetch(cudaTextureObject_t texture, int index) {
    const View& view = viewOf(texture);
    return std::size_t(index) < view.size.width ? texelAt(view, {index, 0, 0}) : Texel{};
}

Texel sample(cudaTextureObject_t texture, int axes, float x, float y, float z, int layer) {
    const View& view = viewOf(texture);
    const bool blends = view.how.filterMode == cudaFilterModeLinear;
    const int sizes[] = {int(view.size.width), int(view.size.height), int(view.size.depth)};
    std::array<int, 3> below{0, 0, std::clamp(layer, 0, sizes[2] - 1)}, above = below;
    float place[] = {x, y, z}, share[3] = {};  // of the texel above, which a GPU keeps in 8 bits
    for (int axis = 0; axis < axes; ++axis) {
        if (view.how.normalizedCoords != 0) place[axis] *= float(sizes[axis]);
        if (blends) place[axis] -= 0.5F;
        const float whole = std::floor(std::fmin(std::fmax(place[axis], -1e9F), 1e9F));
        share[axis] = std::round(__saturatef(place[axis] - whole) * 256) / 256;
        below[axis] = indexOn(view.how, axis, int(whole), sizes[axis]);
        above[axis] = indexOn(view.how, axis, int(whole) + 1, sizes[axis]);
    }
    if (!blends) return texelAt(view, below);

    float sums[4] = {};
    for (int corner = 0; corner < 1 << axes; ++corner) {
        std::array<int, 3> index = below;
        float weight = 1;
        for (int axis = 0; axis < axes; ++axis) {
            const bool up = (corner >> axis & 1) != 0;
            if (up) index[axis] = above[axis];
            weight *= up ? share[axis] : 1 - share[axis];
        }
        if (weight == 0) continue;
        const Texel texel = texelAt(view, index);
        for (int i = 0; i < 4; ++i) sums[i] += weight * __uint_as_float(texel.bits[i]);
    }
    return std::bit_cast<Texel>(sums);
}

void* onSurface(cudaSurfaceObject_t surface, int xBytes, int y, int z, size_t bytes,
                cudaSurfaceBoundaryMode mode) {
    const View& view = viewOf(surface);
    const std::array given{xBytes, y, z};
    const std::array inside{max(0, min(xBytes, int(view.memory.pitch - bytes))),
                            std::clamp(y, 0, int(view.size.height) - 1),
                            std::clamp(z, 0, int(view.size.depth) - 1)};
    if (inside != given && mode == cudaBoundaryModeTrap)
        fault("out of bounds", "it uses a place outside the surface");
    return inside != given && mode == cudaBoundaryModeZero
               ? nullptr
               : view.at(inside[0], inside[1], inside[2]);
}

}  // namespace tensorf::inline linked::detail::emulator
