// A Storage's life: its buffers, and moving its values from one side to the other.
#include <cstring>
#include <new>

#include "fast/gpu.h"
#include "tensor.h"

namespace tensorf::inline linked::detail {

namespace {

constexpr std::align_val_t kCacheLine{64};  // also the width of the widest vector load

Storage::Buffer newBuffer(Index bytes, Place place) {
    if (place == Place::Device && !gpu::available())
        fail("cannot make a tensor on the GPU: ", gpu::whyUnavailable());
    // Without a GPU there is nothing to pin memory for, and the same program should still run.
    if (place != Place::Cpu && gpu::available()) return gpu::allocate(bytes, place);
    void* memory = ::operator new(bytes, kCacheLine, std::nothrow);
    if (memory == nullptr) fail("not enough memory for a tensor of ", bytes, " bytes");
    return {memory, [](void* freed) { ::operator delete(freed, kCacheLine); }};
}

}  // namespace

Storage::Storage(Index size, Place place) : bytes(size), onDevice(place == Place::Device) {
    (onDevice ? device : host) = newBuffer(bytes, place);
    if (onDevice) {
        gpuNumber = gpu::currentDevice();
        gpu::setBytes(data(), 0, bytes, nullptr);
        gpu::wait(nullptr);  // the caller may go on in a stream that does not wait for this one
    } else if (bytes > 0) {
        std::memset(data(), 0, bytes);
    }
}

Storage::Storage(const void* memory, Place place, bool isConst)
    : onDevice(place == Place::Device), wrapped(true), readOnly(isConst) {
    (onDevice ? device : host) = Buffer(Buffer(), const_cast<void*>(memory));  // has no owner
}

bool Storage::moveTo(bool toDevice, bool keepValues) {
    if (toDevice == onDevice) return true;
    if (wrapped)
        fail(toDevice ? "copyToDevice" : "copyToCpu",
             ": wrapped memory cannot change side; make a tensor there and call its copyFrom");
    if (lent > 0)
        fail(toDevice ? "copyToDevice" : "copyToCpu",
             ": another library holds this tensor through DLPack, so it cannot change side; make a "
             "tensor there and call its copyFrom");
    if (!gpu::available()) return false;
    if (toDevice && gpuNumber != gpu::currentDevice())
        device.reset(), gpuNumber = gpu::currentDevice();
    Buffer& other = toDevice ? device : host;
    if (!other) other = newBuffer(bytes, toDevice ? Place::Device : Place::Cpu);
    if (keepValues) {
        gpu::copy(other.get(), data(), bytes, nullptr);
        gpu::wait(nullptr);
    }
    onDevice = toDevice;
    return true;
}

}  // namespace tensorf::inline linked::detail
