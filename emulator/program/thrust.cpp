// Where include/thrust/ meets the runtime and the checks.
#include <memory>

#include "emulator/include/thrust/detail/algorithms.h"
#include "emulator/library_call.h"
#include "emulator/scheduler.h"
#include "emulator/twins.h"

namespace thrust::detail {

using namespace tensorf::detail::emulator;

namespace {

thread_local LibraryCall* current = nullptr;  // the algorithm that this thread runs on the device
thread_local bool allOnDevice = false;        // with thrust::device, plain pointers must be too

}  // namespace

bool inKernel() { return running != nullptr; }
bool reachesDevice() { return inKernel() || current != nullptr; }

void require(cudaError_t status) {
    if (status != cudaSuccess) throw system_error(cudaGetErrorString(status));
}

void use(const void* start, std::size_t bytes, Access access, bool mustBeOnDevice) {
    if (current == nullptr || bytes == 0) return;
    if (!mustBeOnDevice && !allOnDevice && allocationNear(Address(start)).end == 0) return;
    if (access == Access::Read || access == Access::Write)
        return current->use("a range", start, bytes, access == Access::Write);
    current->require("an indexed element", Address(start), bytes);
    if (access == Access::ScatteredWrite) noteWritten(Address(start), bytes);
}

void onDevice(const char* name, Policy policy, void (*run)(const void*), const void* work) {
    if (hostDiffers()) run = std::bit_cast<decltype(run)>(checkedFormOf(Address(run)));
    require(
        cudaStreamSynchronize(policy.stream));  // refuses a capture, which `work` would not outlive
    const bool done = LibraryCall::run(name, policy.stream, 0, [&](LibraryCall& call) {
        const std::unique_ptr<LibraryCall, void (*)(LibraryCall*)> untilTheEnd(
            &call, [](LibraryCall*) { current = nullptr; });
        current = &call, allOnDevice = policy.place == kDevice;
        run(work);
    });
    if (!done) throw system_error(LibraryCall::lastReport);
    require(cudaStreamSynchronize(policy.stream));
}

}  // namespace thrust::detail
