// Many programs include this, and need only the runtime. Of the driver's calls there is only
// cuInit.
#pragma once
#include "cuda_runtime.h"

#define CUDA_VERSION CUDART_VERSION

enum CUresult { CUDA_SUCCESS };
inline CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
