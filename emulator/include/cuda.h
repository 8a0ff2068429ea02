// Many programs include this, and need only the runtime. The driver's calls (cuInit...) are
// missing.
#pragma once
#include "cuda_runtime.h"

#define CUDA_VERSION CUDART_VERSION
