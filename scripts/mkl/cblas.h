// MKL under the name that every other BLAS has.
#pragma once

#include <mkl_cblas.h>
