// The header of the BLAS that the Makefile chose.
#pragma once

#ifdef TENSORF_MKL
#include <mkl_cblas.h>
#include <mkl_service.h>
#else
#include <cblas.h>
#endif
