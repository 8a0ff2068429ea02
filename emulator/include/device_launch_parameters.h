// Many programs include this, and need only the runtime.
#pragma once
#include "cuda_runtime.h"
