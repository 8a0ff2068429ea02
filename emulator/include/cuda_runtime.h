// All that nvcc gives a .cu file without being asked. It must not bring <algorithm>:
// beside `using namespace std`, a program's own global `count` would be ambiguous.
// Of C++20, these headers may use only concepts, which g++ also has for C++17.
#pragma once

// C++20's <math.h> has `using std::lerp`, and older programs define a lerp of their own.
#include <cmath>
#define lerp sqrt
#include <math.h>
#undef lerp

#include <assert.h>
#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <new>

#include "cuda_chevrons.h"
#include "cuda_graphs.h"
#include "cuda_keywords.h"
#include "cuda_ptx.h"
#include "cuda_textures.h"
