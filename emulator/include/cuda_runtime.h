// All that nvcc gives a .cu file without being asked.
#pragma once

#include "cuda_chevrons.h"
#include "cuda_keywords.h"
