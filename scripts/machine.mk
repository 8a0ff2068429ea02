# What this machine has, for the Makefile.

MACOS := $(filter Darwin,$(shell uname -s))
BLAS := $(if $(MACOS),accelerate,openblas)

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

# For each of them, the newest that nvcc knows and that is no newer: CUDA 12.0 gives 90 for 120, whose
# driver then compiles the PTX. A GPU that is older than all has none.
ARCHS_HERE := $(if $(NVCC),$(sort $(foreach gpu,$(GPUS),$(shell $(NVCC) --list-gpu-code | \
    awk -F_ '$$2 ~ /^[0-9]+$$/ && $$2 <= $(gpu) && $$2 > best + 0 { best = $$2 } END { print best }'))))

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
else ifeq ($(BLAS),accelerate)
$(if $(MACOS),,$(error BLAS=accelerate is a part of macOS))
# Its <cblas.h> lies deep in the framework, and marks the usual calls as deprecated.
BLAS_FLAGS := -Wno-deprecated-declarations -isystem \
    $(shell xcrun --show-sdk-path)/System/Library/Frameworks/Accelerate.framework/Frameworks/vecLib.framework/Headers
BLAS_LIBS := -framework Accelerate
else
$(error BLAS must be openblas, mkl or accelerate, not '$(BLAS)')
endif

# Apple's compiler does not search Homebrew's folders, and Homebrew keeps ICU and OpenBLAS apart.
BREW := $(if $(MACOS),$(shell brew --prefix 2>/dev/null))
BREW_FOLDERS := $(if $(BREW),$(BREW) $(addprefix $(BREW)/opt/,icu4c $(filter openblas,$(BLAS))))
# That compiler also warns that -fno-semantic-interposition means nothing to it.
SYSTEM_FLAGS := $(BLAS_FLAGS)$(if $(MACOS), -Wno-unused-command-line-argument $(BREW_FOLDERS:%=-isystem %/include))
SYSTEM_LIBS := $(if $(BREW),$(BREW_FOLDERS:%=-L%/lib) )$(BLAS_LIBS)

ABSENT_PEERS := $(if $(ONNXRUNTIME),,%/onnxruntime.cpp) $(if $(ONEDNN),,%/onednn.cpp)
ifdef ONNXRUNTIME
PEER_FLAGS := $(addprefix -isystem $(ONNXRUNTIME)/include,/ /onnxruntime /onnxruntime/core/session)
PEER_LIBS := $(ONNXRUNTIME)/lib/libonnxruntime.so -Wl,-rpath,$(ONNXRUNTIME)/lib,--allow-shlib-undefined
endif
ifdef ONEDNN
PEER_FLAGS += -isystem $(ONEDNN)/include
PEER_LIBS += $(ONEDNN)/lib/libdnnl.so -Wl,-rpath,$(ONEDNN)/lib,--allow-shlib-undefined
endif
