// For programs that check their own results, on the host or in a kernel.
#pragma once

#include <cstdio>

__device__ int failuresOnDevice;
static int failuresOnHost;

#define EXPECT(...) \
    (void)((__VA_ARGS__) || (printf("line %d: %s\n", __LINE__, #__VA_ARGS__), ++failuresOnHost))
#define EXPECT_IN_KERNEL(...) \
    (void)((__VA_ARGS__) ||   \
           (printf("line %d: %s\n", __LINE__, #__VA_ARGS__), atomicAdd(&failuresOnDevice, 1)))

/// What main returns.
static int verdict() {
    int failures = 1;
    EXPECT(cudaDeviceSynchronize() == cudaSuccess && cudaGetLastError() == cudaSuccess);
    EXPECT(cudaMemcpyFromSymbol(&failures, failuresOnDevice, sizeof failures) == cudaSuccess);
    return failures + failuresOnHost > 0;
}
