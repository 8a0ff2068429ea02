// CUDA's keywords, as C++.
#pragma once

#define __global__
#define __device__
#define __host__
#define __constant__
#define __managed__ __attribute__((abi_tag("managed")))  // the checks let the host pass its address
#define TENSORF_VARIABLE(isConstant)  // emulator/rewrite marks the variables so, for twins.sh
#define __grid_constant__
#define __forceinline__ inline
#define __launch_bounds__(...)  // emulator/rewrite makes the kernel call launchBounds
#define __align__(bytes) __attribute__((aligned(bytes)))

// A core runs one block at a time, so one copy serves them all; twins.sh gives each core its own.
// The tag shows the checks which variables these are, and the alignment leaves a gap after each.
#ifndef __shared__
#define __shared__ static __attribute__((abi_tag("shared"), aligned(65536)))
#endif
