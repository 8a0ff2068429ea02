// cuRAND's calls for the host, which fill device memory (program/curand.cpp). Every type of
// generator is XORWOW here, and the numbers come in another order than NVIDIA's.
#pragma once

#include "cuda_runtime.h"

using curandGenerator_t = struct curandGenerator_st*;
enum curandStatus_t {
    CURAND_STATUS_SUCCESS = 0,
    CURAND_STATUS_LENGTH_NOT_MULTIPLE = 105,
    CURAND_STATUS_LAUNCH_FAILURE = 201
};
enum curandRngType_t {
    CURAND_RNG_PSEUDO_DEFAULT = 100,
    CURAND_RNG_PSEUDO_XORWOW,
    CURAND_RNG_PSEUDO_MRG32K3A = 121,
    CURAND_RNG_PSEUDO_MTGP32 = 141,
    CURAND_RNG_PSEUDO_PHILOX4_32_10 = 161
};

curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t type);
curandStatus_t curandDestroyGenerator(curandGenerator_t generator);
curandStatus_t curandSetStream(curandGenerator_t generator, cudaStream_t stream);
curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t generator,
                                                  unsigned long long seed);
curandStatus_t curandGenerate(curandGenerator_t generator, unsigned* out, std::size_t n);
curandStatus_t curandGenerateUniform(curandGenerator_t generator, float* out, std::size_t n);
curandStatus_t curandGenerateUniformDouble(curandGenerator_t generator, double* out, std::size_t n);
curandStatus_t curandGenerateNormal(curandGenerator_t generator, float* out, std::size_t n,
                                    float mean, float deviation);
curandStatus_t curandGenerateLogNormal(curandGenerator_t generator, float* out, std::size_t n,
                                       float mean, float deviation);
curandStatus_t curandGenerateNormalDouble(curandGenerator_t generator, double* out, std::size_t n,
                                          double mean, double deviation);
