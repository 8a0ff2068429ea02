// A call of cuBLAS, cuRAND or Thrust. It runs as host code but counts as the device's work, so no
// check sees its accesses unless it names them.
#pragma once

#include "emulator/launch_record.h"

namespace tensorf::inline linked::detail::emulator {

class LibraryCall {
public:
    /// Does the work in a stream. Returns false, after a report, if `use` has stopped it.
    static bool run(const char* name, cudaStream_t stream, double operations,
                    const std::function<void(LibraryCall&)>& work) {
        return cudaSuccess == enqueue(stream, cudaGraphNodeTypeKernel, [=] {
                   LibraryCall call(name, stream);
                   try {
                       work(call);
                   } catch (const Stopped&) {
                       return cudaErrorInvalidValue;
                   }
                   spend({Work::kLibrary, call.bytes_, false, operations, name});
                   return cudaSuccess;
               });
    }

    /// The call is about to use `count` runs of bytes, each `step` after the one before.
    void use(const char* operand, const void* start, std::size_t bytes, bool writes,
             std::size_t count = 1, std::size_t step = 0) {
        if (bytes == 0 || count == 0) return;
        require(operand, Address(start), (count - 1) * step + bytes);
        if (step == bytes) bytes *= count, count = 1;
        for (std::size_t i = 0; i < count; ++i) {
            const char* first = static_cast<const char*>(start) + i * step;
            hostAccess(stream_, first, bytes, writes, name_);
            if (writes) noteWritten(Address(first), bytes);
        }
        bytes_ += count * bytes;
    }

    /// Stops the call unless these bytes lie in one allocation.
    void require(const char* operand, Address start, std::size_t bytes) const {
        const Region near = allocationNear(start);
        if (near.holds(start, bytes)) return;
        lastReport = words(name_, ": ", operand, " is not wholly in one device allocation");
        if (near.begin != near.end)
            lastReport +=
                words(": it takes ", bytes, " bytes from byte ", std::intptr_t(start - near.begin),
                      " of one that has ", near.end - near.begin);
        reportAtHost(near.end == 0 ? "host pointer" : "out of bounds", lastReport);
        throw Stopped();
    }

    static inline thread_local std::string lastReport;

private:
    struct Stopped {};
    LibraryCall(const char* name, cudaStream_t stream) : name_(name), stream_(stream) {}

    const char* name_;
    cudaStream_t stream_;
    std::size_t bytes_ = 0;
};

}  // namespace tensorf::inline linked::detail::emulator
