// The calls of CUDA's runtime. Most are a few of the emulator's own functions under many names.
#pragma once

#include <cstdio>

#include "device_functions.h"
#include "driver_types.h"

#define CUDART_VERSION 12080
#define TENSORF_EMULATED
#define __CUDA_RUNTIME_H__  // programs such as NVIDIA's samples test for it

// A call that a mistake can make fail. It is inlined so that `watched` works.
#define TENSORF_CALL [[gnu::always_inline]] inline cudaError_t
#define TENSORF_DO(call) tensorf::detail::emulator::watched(tensorf::detail::emulator::call)

namespace tensorf::inline linked::detail::emulator {

/// How we learn whether a program looks at a status. A failure is kept under a ticket, and
/// forgotten when the ticket is redeemed. The compiler is told that redeeming has no effect, so it
/// drops that call where the result is not used. Without optimisation, every status counts as
/// looked at.
long keepFailure(cudaError_t error);
[[gnu::const]] cudaError_t redeem(long ticket);
TENSORF_CALL watched(cudaError_t status) {
    return status == cudaSuccess ? status : redeem(keepFailure(status));
}

/// 0 if nothing has failed. Redeeming this ticket counts as a look at all that has failed before.
long ticketForLastError(bool reset);
TENSORF_CALL lastError(bool reset) {
    const long ticket = ticketForLastError(reset);
    return ticket == 0 ? cudaSuccess : redeem(ticket);
}

cudaError_t findDevice(int device);
cudaError_t readProperties(cudaDeviceProp* found, int device);
cudaError_t readAttribute(int* value, cudaDeviceAttr attribute, int device);
cudaError_t blocksThatFit(int* blocks, int threads, std::size_t sharedBytes);
cudaError_t bestBlockSize(int* blocks, int* threads, std::size_t sharedBytes, int mostThreads);

cudaError_t waitForStream(cudaStream_t stream);
cudaError_t waitForEvent(cudaEvent_t event);
cudaError_t orderAfter(cudaStream_t stream, cudaEvent_t event);
cudaError_t record(cudaEvent_t event, cudaStream_t stream);
cudaError_t destroy(cudaStream_t stream);
cudaError_t destroy(cudaEvent_t event);
cudaError_t destroy(cudaGraph_t graph);
cudaError_t callHost(cudaStream_t stream, cudaHostFn_t function, void* data);
cudaError_t launchGraph(cudaGraphExec_t graph, cudaStream_t stream);
cudaError_t beginCapture(cudaStream_t stream);
cudaError_t endCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t timeBetween(float* milliseconds, cudaEvent_t start, cudaEvent_t end);
inline bool nullStreamIsPerThread = false;
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
inline const bool kAskedForPerThread = nullStreamIsPerThread = true;
#endif

cudaError_t allocate(void** memory, std::size_t bytes, cudaMemoryType type);
cudaError_t allocateRows(void** memory, std::size_t* pitch, std::size_t width, std::size_t rows);
cudaError_t allocateInStream(void** memory, std::size_t bytes, cudaStream_t stream);
cudaError_t release(void* memory, bool pinned);
cudaError_t releaseInStream(void* memory, cudaStream_t stream);
cudaError_t pin(void* memory, std::size_t bytes);
cudaError_t unpin(void* memory);
cudaError_t mapPinned(void** onDevice, void* memory);
cudaError_t hint(const void* managed, std::size_t bytes, int device);

struct Queue {
    cudaStream_t stream = nullptr;
    bool async = false;              // whether the call's name ends in Async
    const void* variable = nullptr;  // the side of a copy that is in a symbol
};
struct Symbol {
    const void* address;
    std::size_t bytes = 0;  // not known, where the program gives only an address

    Symbol(const void* variable) : address(variable) {}
    Symbol(const auto& variable) : address((const void*)&variable), bytes(sizeof variable) {}
};
cudaError_t copyBytes(cudaMemcpy3DParms copy, Queue queue);
cudaError_t copyRows(void* to, std::size_t toPitch, const void* from, std::size_t fromPitch,
                     std::size_t width, std::size_t rows, cudaMemcpyKind kind, Queue queue);
cudaError_t setBytes(cudaPitchedPtr to, int value, cudaExtent extent, Queue queue,
                     unsigned valueBytes = 1);
cudaError_t findSymbol(const Symbol& symbol, void** address, std::size_t* bytes);
cudaError_t copySymbol(const Symbol& symbol, bool toSymbol, const void* other, std::size_t bytes,
                       std::size_t offset, cudaMemcpyKind kind, Queue queue);

}  // namespace tensorf::inline linked::detail::emulator

// ---- Errors (errors.cpp) ----

const char* cudaGetErrorName(cudaError_t error);
const char* cudaGetErrorString(cudaError_t error);
TENSORF_CALL cudaGetLastError() { return tensorf::detail::emulator::lastError(true); }
TENSORF_CALL cudaPeekAtLastError() { return tensorf::detail::emulator::lastError(false); }

// ---- The one device (device.cpp) ----

cudaError_t cudaGetDeviceCount(int* count);
TENSORF_CALL cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    return TENSORF_DO(readProperties(properties, device));
}
TENSORF_CALL cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
    return TENSORF_DO(readAttribute(value, attribute, device));
}
cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit);
cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value);
cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* preference);
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache preference);
cudaError_t cudaGetDeviceFlags(unsigned* flags);
cudaError_t cudaSetDeviceFlags(unsigned flags);
cudaError_t cudaDeviceReset();
inline cudaError_t cudaThreadExit() { return cudaDeviceReset(); }
TENSORF_CALL cudaSetDevice(int device) { return TENSORF_DO(findDevice(device)); }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSetDevice(0); }
inline cudaError_t cudaChooseDevice(int* id, const cudaDeviceProp*) { return cudaGetDevice(id); }
inline cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
    return *can = 0, cudaSetDevice(device | peer);
}
/// A peer is another device, and there is none.
TENSORF_CALL cudaDeviceEnablePeerAccess(int, unsigned) { return cudaSetDevice(1); }
TENSORF_CALL cudaDeviceDisablePeerAccess(int) { return cudaSetDevice(1); }
inline cudaError_t cudaRuntimeGetVersion(int* v) { return *v = CUDART_VERSION, cudaSuccess; }
inline cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

// Wishes that a GPU is free to ignore. Banks have been four bytes wide since sm_50.
inline cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) { return cudaSuccess; }
inline cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* banks) {
    return *banks = cudaSharedMemBankSizeFourByte, cudaSuccess;
}
cudaError_t cudaFuncSetCacheConfig(auto*, cudaFuncCache) { return cudaSuccess; }
cudaError_t cudaFuncSetSharedMemConfig(auto*, cudaSharedMemConfig) { return cudaSuccess; }

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int threads,
                                                          size_t sharedBytes) {
    return TENSORF_DO(blocksThatFit(blocks, threads, sharedBytes));
}
template <class Kernel>
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Kernel,
                                               size_t sharedBytes = 0, int mostThreads = 0) {
    return TENSORF_DO(bestBlockSize(blocks, threads, sharedBytes, mostThreads));
}

// ---- Streams, events and graphs (streams.cpp). Work is done at once, unless it is captured ----

cudaError_t cudaDeviceSynchronize();
inline cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority);
inline cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
    return cudaStreamCreateWithPriority(stream, flags, 0);
}
inline cudaError_t cudaStreamCreate(cudaStream_t* s) { return cudaStreamCreateWithFlags(s, 0); }
TENSORF_CALL cudaStreamDestroy(cudaStream_t stream) { return TENSORF_DO(destroy(stream)); }
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest);
cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority);
cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags);
TENSORF_CALL cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned = 0) {
    return TENSORF_DO(orderAfter(stream, event));
}
TENSORF_CALL cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
    return TENSORF_DO(callHost(stream, function, data));
}
cudaError_t cudaStreamAddCallback(cudaStream_t, cudaStreamCallback_t, void* data, unsigned flags);
TENSORF_CALL cudaStreamSynchronize(cudaStream_t s) { return TENSORF_DO(waitForStream(s)); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
inline cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned flags = 0) {
    return cudaEventCreateWithFlags(event, flags);
}
TENSORF_CALL cudaEventDestroy(cudaEvent_t event) { return TENSORF_DO(destroy(event)); }
TENSORF_CALL cudaEventSynchronize(cudaEvent_t event) { return TENSORF_DO(waitForEvent(event)); }
TENSORF_CALL cudaEventRecord(cudaEvent_t event, cudaStream_t stream = nullptr) {
    return TENSORF_DO(record(event, stream));
}
TENSORF_CALL cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    return TENSORF_DO(timeBetween(milliseconds, start, end));
}

// The answer is always "done", and a host that has been told so has waited.
TENSORF_CALL cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
TENSORF_CALL cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }

TENSORF_CALL cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    return TENSORF_DO(beginCapture(stream));
}
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status);
TENSORF_CALL cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
    return TENSORF_DO(endCapture(stream, graph));
}
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count);
cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* copy, cudaGraph_t graph, unsigned long long = 0);
inline cudaError_t cudaGraphInstantiate(cudaGraphExec_t* copy, cudaGraph_t graph, cudaGraphNode_t*,
                                        char*, size_t) {
    return cudaGraphInstantiate(copy, graph);
}
inline cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* copy, cudaGraph_t graph,
                                                 unsigned long long flags = 0) {
    return cudaGraphInstantiate(copy, graph, flags);
}
TENSORF_CALL cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
    return TENSORF_DO(launchGraph(graph, stream));
}
TENSORF_CALL cudaGraphDestroy(cudaGraph_t graph) { return TENSORF_DO(destroy(graph)); }
TENSORF_CALL cudaGraphExecDestroy(cudaGraphExec_t graph) { return cudaGraphDestroy(graph); }

// ---- Allocations (memory.cpp) ----

cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer);

template <class T>
TENSORF_CALL cudaMalloc(T** memory, size_t bytes) {
    return TENSORF_DO(allocate((void**)memory, bytes, cudaMemoryTypeDevice));
}
template <class T>
TENSORF_CALL cudaMallocManaged(T** memory, size_t bytes, unsigned = cudaMemAttachGlobal) {
    return TENSORF_DO(allocate((void**)memory, bytes, cudaMemoryTypeManaged));
}
template <class T>
TENSORF_CALL cudaMallocHost(T** memory, size_t bytes, unsigned = cudaHostAllocDefault) {
    return TENSORF_DO(allocate((void**)memory, bytes, cudaMemoryTypeHost));
}
template <class T>
TENSORF_CALL cudaHostAlloc(T** memory, size_t bytes, unsigned flags) {
    return cudaMallocHost(memory, bytes, flags);
}
template <class T>
TENSORF_CALL cudaMallocPitch(T** memory, size_t* pitch, size_t width, size_t rows) {
    return TENSORF_DO(allocateRows((void**)memory, pitch, width, rows));
}
TENSORF_CALL cudaMalloc3D(cudaPitchedPtr* memory, cudaExtent size) {
    memory->xsize = size.width, memory->ysize = size.height;
    return cudaMallocPitch(&memory->ptr, &memory->pitch, size.width, size.height * size.depth);
}
TENSORF_CALL cudaFree(void* memory) { return TENSORF_DO(release(memory, false)); }
TENSORF_CALL cudaFreeHost(void* memory) { return TENSORF_DO(release(memory, true)); }

TENSORF_CALL cudaHostRegister(void* at, size_t n, unsigned) { return TENSORF_DO(pin(at, n)); }
TENSORF_CALL cudaHostUnregister(void* memory) { return TENSORF_DO(unpin(memory)); }
template <class T>
TENSORF_CALL cudaHostGetDevicePointer(T** onDevice, void* memory, unsigned) {
    return TENSORF_DO(mapPinned((void**)onDevice, memory));
}

// Managed memory never moves, so these only check their arguments. CUDA 13 takes a location.
TENSORF_CALL cudaMemPrefetchAsync(const void* at, size_t bytes, int device,
                                  cudaStream_t = nullptr) {
    return TENSORF_DO(hint(at, bytes, device));
}
TENSORF_CALL cudaMemPrefetchAsync(const void* at, size_t bytes, cudaMemLocation to, unsigned,
                                  cudaStream_t = nullptr) {
    return TENSORF_DO(hint(at, bytes, to.type == cudaMemLocationTypeDevice ? to.id : 0));
}
template <class Place>
TENSORF_CALL cudaMemAdvise(const void* at, size_t bytes, cudaMemoryAdvise advice, Place place) {
    const bool placeless = advice <= cudaMemAdviseUnsetReadMostly;
    return cudaMemPrefetchAsync(at, bytes, placeless ? Place{} : place, {});
}
inline cudaError_t cudaStreamAttachMemAsync(cudaStream_t, void*, size_t = 0, unsigned = 4) {
    return cudaSuccess;
}

// There is one pool, the device's memory, and it keeps nothing back.
inline cudaError_t cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps*) {
    return cudaSuccess;
}
inline cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
    return *pool = nullptr, cudaSetDevice(device);
}
inline cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void*) { return cudaSuccess; }
inline cudaError_t cudaMemPoolDestroy(cudaMemPool_t) { return cudaSuccess; }
template <class T>
TENSORF_CALL cudaMallocAsync(T** memory, size_t bytes, cudaStream_t stream) {
    return TENSORF_DO(allocateInStream((void**)memory, bytes, stream));
}
template <class T>
TENSORF_CALL cudaMallocFromPoolAsync(T** memory, size_t bytes, cudaMemPool_t, cudaStream_t stream) {
    return cudaMallocAsync(memory, bytes, stream);
}
TENSORF_CALL cudaFreeAsync(void* at, cudaStream_t s) { return TENSORF_DO(releaseInStream(at, s)); }

// ---- Copies (copies.cpp) ----

inline cudaExtent make_cudaExtent(size_t x, size_t y, size_t z) { return {x, y, z}; }
inline cudaPos make_cudaPos(size_t x, size_t y, size_t z) { return {x, y, z}; }
inline cudaPitchedPtr make_cudaPitchedPtr(void* memory, size_t pitch, size_t width, size_t rows) {
    return {memory, pitch, width, rows};
}

TENSORF_CALL cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    return TENSORF_DO(copyRows(to, bytes, from, bytes, bytes, 1, kind, {}));
}
TENSORF_CALL cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                             cudaStream_t stream = nullptr) {
    return TENSORF_DO(copyRows(to, bytes, from, bytes, bytes, 1, kind, {stream, true}));
}
TENSORF_CALL cudaMemcpyPeerAsync(void* to, int toDevice, const void* from, int fromDevice,
                                 size_t bytes, cudaStream_t stream = nullptr) {
    if ((toDevice | fromDevice) != 0) return cudaSetDevice(1);
    return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
}
TENSORF_CALL cudaMemcpyPeer(void* to, int toDevice, const void* from, int fromDevice,
                            size_t bytes) {
    return cudaMemcpyPeerAsync(to, toDevice, from, fromDevice, bytes);
}
TENSORF_CALL cudaMemcpy2D(void* to, size_t toPitch, const void* from, size_t fromPitch,
                          size_t width, size_t rows, cudaMemcpyKind kind) {
    return TENSORF_DO(copyRows(to, toPitch, from, fromPitch, width, rows, kind, {}));
}
TENSORF_CALL cudaMemcpy2DAsync(void* to, size_t toPitch, const void* from, size_t fromPitch,
                               size_t width, size_t rows, cudaMemcpyKind kind,
                               cudaStream_t stream = nullptr) {
    return TENSORF_DO(copyRows(to, toPitch, from, fromPitch, width, rows, kind, {stream, true}));
}
TENSORF_CALL cudaMemcpy3D(const cudaMemcpy3DParms* p) { return TENSORF_DO(copyBytes(*p, {})); }
TENSORF_CALL cudaMemcpy3DAsync(const cudaMemcpy3DParms* copy, cudaStream_t stream = nullptr) {
    return TENSORF_DO(copyBytes(*copy, {stream, true}));
}

TENSORF_CALL cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
    return TENSORF_DO(setBytes(to, value, extent, {}));
}
TENSORF_CALL cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t rows) {
    return cudaMemset3D({to, pitch, width, rows}, value, {width, rows, 1});
}
TENSORF_CALL cudaMemset(void* to, int value, size_t n) { return cudaMemset2D(to, n, value, n, 1); }
TENSORF_CALL cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t rows,
                               cudaStream_t stream = nullptr) {
    return TENSORF_DO(setBytes({to, pitch, width, rows}, value, {width, rows, 1}, {stream, true}));
}
TENSORF_CALL cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream = nullptr) {
    return cudaMemset2DAsync(to, bytes, value, bytes, 1, stream);
}

template <class T>
TENSORF_CALL cudaGetSymbolAddress(void** address, const T& symbol) {
    return TENSORF_DO(findSymbol(symbol, address, nullptr));
}
template <class T>
TENSORF_CALL cudaGetSymbolSize(size_t* bytes, const T& symbol) {
    return TENSORF_DO(findSymbol(symbol, nullptr, bytes));
}
template <class T>
TENSORF_CALL cudaMemcpyToSymbol(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
    return TENSORF_DO(copySymbol(symbol, true, from, bytes, offset, kind, {}));
}
template <class T>
TENSORF_CALL cudaMemcpyFromSymbol(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                  cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
    return TENSORF_DO(copySymbol(symbol, false, to, bytes, offset, kind, {}));
}
template <class T>
TENSORF_CALL cudaMemcpyToSymbolAsync(const T& symbol, const void* from, size_t bytes,
                                     size_t offset = 0,
                                     cudaMemcpyKind kind = cudaMemcpyHostToDevice,
                                     cudaStream_t stream = nullptr) {
    return TENSORF_DO(copySymbol(symbol, true, from, bytes, offset, kind, {stream, true}));
}
template <class T>
TENSORF_CALL cudaMemcpyFromSymbolAsync(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                       cudaMemcpyKind kind = cudaMemcpyDeviceToHost,
                                       cudaStream_t stream = nullptr) {
    return TENSORF_DO(copySymbol(symbol, false, to, bytes, offset, kind, {stream, true}));
}
