# What this machine has, for the Makefile.

OPENMP := $(shell $(CXX) -fopenmp -include omp.h -fsyntax-only -x c++ /dev/null 2>/dev/null && echo -fopenmp)
CLANG := $(findstring clang,$(shell $(CXX) --version))

# C++20 needs CUDA 12 or later.
NVCC := $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
NVCC := $(if $(and $(NVCC),$(shell $(NVCC) --version | grep -E 'release (1[2-9]|[2-9][0-9])')),$(NVCC))
CUDA_ROOT := $(if $(NVCC),$(abspath $(dir $(realpath $(NVCC)))..))
CUDA_LIBDIR := $(firstword $(wildcard $(CUDA_ROOT)/lib64 $(CUDA_ROOT)/lib))
CUDA_LIBS := -L$(CUDA_LIBDIR) -Wl,-rpath,$(CUDA_LIBDIR) -lcublasLt -lcublas -lcudart_static -ldl -lrt

# 75 for a T4, 90 for an H100.
GPUS := $(sort $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | sed -n 's/^\([0-9]*\)\.\([0-9]\)$$/\1\2/p'))

ifeq ($(BLAS),openblas)
BLAS_FLAGS := $(patsubst -I%,-isystem %,$(addprefix -I,$(wildcard /usr/include/openblas)) \
    $(shell pkg-config --cflags-only-I openblas 2>/dev/null))
BLAS_LIBS := $(or $(shell pkg-config --libs openblas 2>/dev/null),-lopenblas)
else ifeq ($(BLAS),mkl)
MKLROOT ?= $(or $(CONDA_PREFIX),/usr)
MKL_HEADER := $(firstword $(wildcard $(MKLROOT)/include/mkl_cblas.h $(MKLROOT)/include/mkl/mkl_cblas.h))
$(if $(MKL_HEADER),,$(error BLAS=mkl: there is no MKL in $(MKLROOT); set MKLROOT to its prefix))
# MKL has no <cblas.h>, so scripts/mkl has one. Its threads must come from the same OpenMP as ours,
# so its layers are named one by one.
BLAS_FLAGS := -DTENSORF_MKL -isystem scripts/mkl -isystem $(dir $(MKL_HEADER))
BLAS_LIBS := -L$(MKLROOT)/lib -Wl,-rpath,$(MKLROOT)/lib,--push-state,--no-as-needed \
    -lmkl_intel_lp64 -lmkl_$(if $(OPENMP),gnu_thread,sequential) -lmkl_core -Wl,--pop-state -ldl
else
$(error BLAS must be openblas or mkl, not '$(BLAS)')
endif

ifdef ONNXRUNTIME
PEER_FLAGS := $(addprefix -isystem $(ONNXRUNTIME)/include,/ /onnxruntime /onnxruntime/core/session)
PEER_LIBS := $(ONNXRUNTIME)/lib/libonnxruntime.so -Wl,-rpath,$(ONNXRUNTIME)/lib,--allow-shlib-undefined
endif
