// The types and constants of CUDA's runtime, with NVIDIA's values. cuda_runtime_api.h has the
// calls.
#pragma once

#include <cstddef>

#define __DRIVER_TYPES_H__  // programs such as NVIDIA's samples test for it

// ---- Errors: name, value and cudaGetErrorString ----

// clang-format off
#define TENSORF_ERRORS(X) \
    X(cudaSuccess, 0, "no error") \
    X(cudaErrorInvalidValue, 1, "invalid argument") \
    X(cudaErrorMemoryAllocation, 2, "out of memory") \
    X(cudaErrorInitializationError, 3, "initialization error") \
    X(cudaErrorCudartUnloading, 4, "driver shutting down") \
    X(cudaErrorInvalidConfiguration, 9, "invalid configuration argument") \
    X(cudaErrorInvalidPitchValue, 12, "invalid pitch argument") \
    X(cudaErrorInvalidSymbol, 13, "invalid device symbol") \
    X(cudaErrorInvalidDevicePointer, 17, "invalid device pointer") \
    X(cudaErrorInvalidChannelDescriptor, 20, "invalid channel descriptor") \
    X(cudaErrorInvalidMemcpyDirection, 21, "invalid copy direction for memcpy") \
    X(cudaErrorInvalidFilterSetting, 26, "linear filtering not supported for non-float type") \
    X(cudaErrorInvalidNormSetting, 27, "read as normalized float not supported for data type") \
    X(cudaErrorInsufficientDriver, 35, "CUDA driver version is insufficient for CUDA runtime version") \
    X(cudaErrorInvalidDeviceFunction, 98, "invalid device function") \
    X(cudaErrorNoDevice, 100, "no CUDA-capable device is detected") \
    X(cudaErrorInvalidDevice, 101, "invalid device ordinal") \
    X(cudaErrorNoKernelImageForDevice, 209, "no kernel image is available for execution on the device") \
    X(cudaErrorUnsupportedLimit, 215, "limit is not supported on this architecture") \
    X(cudaErrorInvalidResourceHandle, 400, "invalid resource handle") \
    X(cudaErrorIllegalState, 401, "the operation cannot be performed in the present state") \
    X(cudaErrorNotReady, 600, "device not ready") \
    X(cudaErrorIllegalAddress, 700, "an illegal memory access was encountered") \
    X(cudaErrorLaunchOutOfResources, 701, "too many resources requested for launch") \
    X(cudaErrorLaunchTimeout, 702, "the launch timed out and was terminated") \
    X(cudaErrorPeerAccessAlreadyEnabled, 704, "peer access is already enabled") \
    X(cudaErrorAssert, 710, "device-side assert triggered") \
    X(cudaErrorHostMemoryAlreadyRegistered, 712, "part or all of the requested memory range is already mapped") \
    X(cudaErrorHostMemoryNotRegistered, 713, "pointer does not correspond to a registered memory region") \
    X(cudaErrorIllegalInstruction, 715, "an illegal instruction was encountered") \
    X(cudaErrorMisalignedAddress, 716, "misaligned address") \
    X(cudaErrorInvalidPc, 718, "invalid program counter") \
    X(cudaErrorLaunchFailure, 719, "unspecified launch failure") \
    X(cudaErrorCooperativeLaunchTooLarge, 720, "too many blocks in cooperative launch") \
    X(cudaErrorNotSupported, 801, "operation not supported") \
    X(cudaErrorStreamCaptureUnsupported, 900, "operation not permitted when stream is capturing") \
    X(cudaErrorGraphExecUpdateFailure, 910, "the graph update was not performed because it included changes which violated constraints specific to instantiated graph update") \
    X(cudaErrorUnknown, 999, "unknown error")

// ---- The device. An attribute's name, its value, and the property that it reads ----

#define TENSORF_ATTRIBUTES(X) \
    X(MaxThreadsPerBlock, 1, maxThreadsPerBlock) X(MaxBlockDimX, 2, maxThreadsDim[0]) \
    X(MaxBlockDimY, 3, maxThreadsDim[1]) X(MaxBlockDimZ, 4, maxThreadsDim[2]) \
    X(MaxGridDimX, 5, maxGridSize[0]) X(MaxGridDimY, 6, maxGridSize[1]) \
    X(MaxGridDimZ, 7, maxGridSize[2]) X(MaxSharedMemoryPerBlock, 8, sharedMemPerBlock) \
    X(TotalConstantMemory, 9, totalConstMem) X(WarpSize, 10, warpSize) X(MaxPitch, 11, memPitch) \
    X(MaxRegistersPerBlock, 12, regsPerBlock) X(ClockRate, 13, clockRate) \
    X(TextureAlignment, 14, textureAlignment) X(GpuOverlap, 15, deviceOverlap) \
    X(MultiProcessorCount, 16, multiProcessorCount) X(KernelExecTimeout, 17, kernelExecTimeoutEnabled) \
    X(Integrated, 18, integrated) X(CanMapHostMemory, 19, canMapHostMemory) \
    X(ComputeMode, 20, computeMode) X(ConcurrentKernels, 31, concurrentKernels) \
    X(EccEnabled, 32, ECCEnabled) X(PciBusId, 33, pciBusID) X(PciDeviceId, 34, pciDeviceID) \
    X(TccDriver, 35, tccDriver) X(MemoryClockRate, 36, memoryClockRate) \
    X(GlobalMemoryBusWidth, 37, memoryBusWidth) X(L2CacheSize, 38, l2CacheSize) \
    X(MaxThreadsPerMultiProcessor, 39, maxThreadsPerMultiProcessor) \
    X(AsyncEngineCount, 40, asyncEngineCount) X(UnifiedAddressing, 41, unifiedAddressing) \
    X(PciDomainId, 50, pciDomainID) X(ComputeCapabilityMajor, 75, major) \
    X(ComputeCapabilityMinor, 76, minor) X(StreamPrioritiesSupported, 78, streamPrioritiesSupported) \
    X(MaxSharedMemoryPerMultiprocessor, 81, sharedMemPerMultiprocessor) \
    X(MaxRegistersPerMultiprocessor, 82, regsPerMultiprocessor) X(ManagedMemory, 83, managedMemory) \
    X(PageableMemoryAccess, 88, pageableMemoryAccess) \
    X(ConcurrentManagedAccess, 89, concurrentManagedAccess) X(CooperativeLaunch, 95, cooperativeLaunch) \
    X(MaxSharedMemoryPerBlockOptin, 97, sharedMemPerBlockOptin) \
    X(MaxBlocksPerMultiprocessor, 106, maxBlocksPerMultiProcessor) \
    X(MemoryPoolsSupported, 115, memoryPoolsSupported)

#define TENSORF_ERROR(name, value, text) name = (value),
#define TENSORF_ATTRIBUTE(name, value, property) cudaDevAttr##name = (value),
enum cudaError { TENSORF_ERRORS(TENSORF_ERROR) };
enum cudaDeviceAttr { TENSORF_ATTRIBUTES(TENSORF_ATTRIBUTE) };
using cudaError_t = cudaError;

/// With the fields that CUDA 13 removed, such as clockRate, since courses still print them.
struct cudaDeviceProp {
    char name[256];
    struct { char bytes[16]; } uuid;
    int major, minor, multiProcessorCount, warpSize, regsPerBlock, regsPerMultiprocessor;
    int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3];
    int maxThreadsPerMultiProcessor, maxBlocksPerMultiProcessor;
    std::size_t totalGlobalMem, totalConstMem, memPitch, sharedMemPerBlock, sharedMemPerBlockOptin;
    std::size_t sharedMemPerMultiprocessor, reservedSharedMemPerBlock;
    int clockRate, memoryClockRate, memoryBusWidth, l2CacheSize, singleToDoublePrecisionPerfRatio;
    int deviceOverlap, asyncEngineCount, concurrentKernels, streamPrioritiesSupported;
    int canMapHostMemory, unifiedAddressing, managedMemory, concurrentManagedAccess;
    int hostRegisterSupported, memoryPoolsSupported, globalL1CacheSupported, localL1CacheSupported;
    std::size_t textureAlignment, texturePitchAlignment, surfaceAlignment;
    // The emulator has none of the rest, so they are 0.
    int maxTexture1D, maxTexture2D[2], maxTexture3D[3], maxTexture1DLayered[2], maxTexture2DLayered[3];
    int computeMode, kernelExecTimeoutEnabled, integrated, ECCEnabled, tccDriver, isMultiGpuBoard;
    int pciBusID, pciDeviceID, pciDomainID, multiGpuBoardGroupID, computePreemptionSupported;
    int cooperativeLaunch, cooperativeMultiDeviceLaunch, clusterLaunch, hostNativeAtomicSupported;
    int pageableMemoryAccess, pageableMemoryAccessUsesHostPageTables, directManagedMemAccessFromHost;
    int persistingL2CacheMaxSize, accessPolicyMaxWindowSize;
};

enum cudaComputeMode { cudaComputeModeDefault, cudaComputeModeExclusive, cudaComputeModeProhibited,
                       cudaComputeModeExclusiveProcess };
enum cudaLimit { cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize,
                 cudaLimitDevRuntimeSyncDepth, cudaLimitDevRuntimePendingLaunchCount,
                 cudaLimitMaxL2FetchGranularity, cudaLimitPersistingL2CacheSize };
enum cudaFuncCache { cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1,
                     cudaFuncCachePreferEqual };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize = 8,
                         cudaFuncAttributePreferredSharedMemoryCarveout };
enum cudaSharedCarveout { cudaSharedmemCarveoutDefault = -1, cudaSharedmemCarveoutMaxL1,
                          cudaSharedmemCarveoutMaxShared = 100 };
enum cudaSharedMemConfig { cudaSharedMemBankSizeDefault, cudaSharedMemBankSizeFourByte,
                           cudaSharedMemBankSizeEightByte };
constexpr unsigned cudaDeviceScheduleAuto = 0, cudaDeviceScheduleSpin = 1, cudaDeviceScheduleYield = 2,
                   cudaDeviceScheduleBlockingSync = 4, cudaDeviceBlockingSync = 4, cudaDeviceMapHost = 8;
constexpr int cudaCpuDeviceId = -1, cudaInvalidDeviceId = -2;

// ---- Streams, events and graphs ----

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = cudaGraph_t;
using cudaGraphNode_t = struct CUgraphNode_st*;
using cudaHostFn_t = void (*)(void* data);
using cudaStreamCallback_t = void (*)(cudaStream_t stream, cudaError_t status, void* data);
#define CUDART_CB
#define cudaStreamLegacy ((cudaStream_t)1)     // NOLINT(performance-no-int-to-ptr)
#define cudaStreamPerThread ((cudaStream_t)2)  // NOLINT(performance-no-int-to-ptr)
#define cudaStreamTailLaunch ((cudaStream_t)3)     // NOLINT(performance-no-int-to-ptr)
#define cudaStreamFireAndForget ((cudaStream_t)4)  // NOLINT(performance-no-int-to-ptr)
constexpr unsigned cudaStreamDefault = 0, cudaStreamNonBlocking = 1;
constexpr unsigned cudaEventDefault = 0, cudaEventBlockingSync = 1, cudaEventDisableTiming = 2;
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal,
                             cudaStreamCaptureModeRelaxed };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum cudaGraphNodeType { cudaGraphNodeTypeKernel, cudaGraphNodeTypeMemcpy, cudaGraphNodeTypeMemset,
                         cudaGraphNodeTypeHost, cudaGraphNodeTypeMemAlloc = 10, cudaGraphNodeTypeMemFree };

// ---- Memory ----

enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice,
                      cudaMemoryTypeManaged };
enum cudaMemcpyKind { cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost,
                      cudaMemcpyDeviceToDevice, cudaMemcpyDefault };
enum cudaMemoryAdvise { cudaMemAdviseSetReadMostly = 1, cudaMemAdviseUnsetReadMostly,
                        cudaMemAdviseSetPreferredLocation, cudaMemAdviseUnsetPreferredLocation,
                        cudaMemAdviseSetAccessedBy, cudaMemAdviseUnsetAccessedBy };
enum cudaMemLocationType { cudaMemLocationTypeInvalid, cudaMemLocationTypeDevice, cudaMemLocationTypeHost };
enum cudaMemAllocationType { cudaMemAllocationTypeInvalid, cudaMemAllocationTypePinned };
enum cudaMemAllocationHandleType { cudaMemHandleTypeNone };
enum cudaMemPoolAttr { cudaMemPoolAttrReleaseThreshold = 4 };
constexpr unsigned cudaHostAllocDefault = 0, cudaHostAllocPortable = 1, cudaHostAllocMapped = 2,
                   cudaHostAllocWriteCombined = 4;
constexpr unsigned cudaHostRegisterDefault = 0, cudaHostRegisterPortable = 1, cudaHostRegisterMapped = 2;
constexpr unsigned cudaMemAttachGlobal = 1, cudaMemAttachHost = 2, cudaMemAttachSingle = 4;

using cudaMemPool_t = struct CUmemPoolHandle_st*;
struct cudaMemLocation { cudaMemLocationType type; int id; };
struct cudaMemPoolProps { cudaMemAllocationType allocType; cudaMemAllocationHandleType handleTypes; cudaMemLocation location; };
struct cudaPointerAttributes { cudaMemoryType type; int device; void *devicePointer, *hostPointer; };
struct cudaExtent { std::size_t width, height, depth; };  // bytes, rows and slices
struct cudaPos { std::size_t x, y, z; };
struct cudaPitchedPtr { void* ptr; std::size_t pitch, xsize, ysize; };  // a slice has ysize rows
struct cudaMemcpy3DParms {
    struct cudaArray* srcArray; cudaPos srcPos; cudaPitchedPtr srcPtr;
    struct cudaArray* dstArray; cudaPos dstPos; cudaPitchedPtr dstPtr;
    cudaExtent extent;
    cudaMemcpyKind kind;
};
// clang-format on
