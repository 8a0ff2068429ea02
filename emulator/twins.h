// Under tensorf-nvcc a function has two forms, an optimised one and a checked one (twins.sh).
#pragma once

#include "emulator/runtime.h"

namespace tensorf::inline linked::detail::emulator {

/// Any other word than an optimised function's address stays as it is.
Address checkedFormOf(Address word);

/// Whether __CUDA_ARCH__ gives the host of some file other code. The optimised forms are then the
/// host's alone.
bool hostDiffers();

/// For that reason, or because the kernel makes volatile accesses, at which only the checked form
/// keeps a warp in step.
bool needsCheckedForm(const Call& call);

/// The variables that have no pages of their own. A kernel may use some: __managed__ ones,
/// templates, a function's static ones, and those whose declaration emulator/rewrite has not
/// understood.
struct VariableOfBothSides {
    Address begin;
    std::size_t bytes;
};
std::span<const VariableOfBothSides> variablesOfBothSides();

/// Makes the function pointers in __device__ variables lead to checked forms, which any block may
/// call.
void redirectDevicePointers();

}  // namespace tensorf::inline linked::detail::emulator
