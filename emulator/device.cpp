// What the one device says of itself: properties, limits and occupancy.
#include <cstdlib>

#include "emulator/checks.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr int kMultiprocessors = 2;  // few, so that a grid that fills the device is small
constexpr int kResidentThreads = 2048, kResidentBlocks = 32;  // on a multiprocessor
constexpr std::size_t kReservedSharedBytes = 1024;            // for each block
constexpr std::size_t kResidentSharedBytes = kMostSharedBytes + kReservedSharedBytes;

cudaDeviceProp properties() {
    cudaDeviceProp p{};
    std::strcpy(p.name, "tensorf's emulator");
    p.major = 8, p.minor = 0, p.multiProcessorCount = kMultiprocessors, p.warpSize = kLanesInWarp;
    p.regsPerBlock = p.regsPerMultiprocessor = 1 << 16;
    p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = kMostThreads;
    p.maxThreadsDim[2] = kDeepestBlock;
    p.maxGridSize[0] = kWidestGrid, p.maxGridSize[1] = p.maxGridSize[2] = kTallestGrid;
    p.maxThreadsPerMultiProcessor = kResidentThreads,
    p.maxBlocksPerMultiProcessor = kResidentBlocks;
    p.totalGlobalMem = kDeviceBytes, p.totalConstMem = 64 << 10, p.memPitch = 0x7fffffff;
    p.sharedMemPerBlock = kUsualSharedBytes, p.sharedMemPerBlockOptin = kMostSharedBytes;
    p.sharedMemPerMultiprocessor = kResidentSharedBytes;
    p.reservedSharedMemPerBlock = kReservedSharedBytes;
    // Programs work out a peak from these, so they are those of the H100 that events are timed for.
    p.clockRate = 1'980'000, p.memoryClockRate = 2'619'000, p.memoryBusWidth = 5120;  // kHz, bits
    p.l2CacheSize = 50 << 20, p.singleToDoublePrecisionPerfRatio = 2;
    p.asyncEngineCount = 2, p.deviceOverlap = p.concurrentKernels = p.streamPrioritiesSupported = 1;
    p.canMapHostMemory = p.unifiedAddressing = p.managedMemory = p.concurrentManagedAccess = 1;
    p.hostRegisterSupported = p.globalL1CacheSupported = p.localL1CacheSupported = 1;
    p.cooperativeLaunch = 1;
    p.memoryPoolsSupported = lacks("pools") ? 0 : 1;
    p.textureAlignment = p.surfaceAlignment = 512, p.texturePitchAlignment = 32;
    return p;
}

/// A program can set these and read them back. They change nothing else.
struct Settings {
    std::array<std::size_t, 7> limits{1024, 1 << 20, 8 << 20, 2, 2048, 64, 0};  // by cudaLimit
    cudaFuncCache cache = cudaFuncCachePreferNone;
    unsigned flags = cudaDeviceMapHost;
} settings;

cudaError_t findLimit(cudaLimit limit) {
    if (std::size_t(limit) < settings.limits.size()) return cudaSuccess;
    return refuse(cudaErrorUnsupportedLimit, "there is no such limit");
}

}  // namespace

bool lacks(std::string_view what) {
    const char* missing = std::getenv("TENSORF_GPU_LACKS");
    return missing != nullptr && missing == what;
}

cudaError_t loadCode() {
    if (!lacks("code")) return cudaSuccess;
    return refuse(cudaErrorNoKernelImageForDevice, "no kernel image is available");
}

cudaError_t findDevice(int device) {
    int count = 0;
    if (const cudaError_t error = cudaGetDeviceCount(&count)) return error;
    return device == 0 ? cudaSuccess : refuse(cudaErrorInvalidDevice, "there is only device 0");
}

/// Shared memory lies in a few places far apart. The high byte of an address chooses a stretch of
/// 16 MB around one of them.
constexpr Address kStretch = 1 << 24;
static thread_local std::vector<Address> stretches;

unsigned ptx::toShared(const void* pointer) {
    const Address begin = (Address(pointer) & -(kStretch / 4)) - kStretch / 4;
    const auto number = std::ranges::find(stretches, begin) - stretches.begin();
    if (number == std::ssize(stretches)) stretches.push_back(begin);
    return unsigned((number + 1) * kStretch + Address(pointer) - begin);
}

char* ptx::fromShared(unsigned address) {
    const std::size_t number = address / kStretch - 1;
    if (number >= stretches.size())
        fault("out of bounds",
              "this is no address in shared memory; __cvta_generic_to_shared makes one");
    return std::bit_cast<char*>(stretches[number] + address % kStretch);
}

unsigned ptx::laneid() { return running->lane(); }
unsigned ptx::warpid() { return running->warp(); }
unsigned ptx::nsmid() { return kMultiprocessors; }
unsigned ptx::smid() {
    return (blockNow.x + gridSize.x * (blockNow.y + gridSize.y * blockNow.z)) % kMultiprocessors;
}

cudaError_t readProperties(cudaDeviceProp* found, int device) {
    return *found = properties(), findDevice(device);
}

cudaError_t readAttribute(int* value, cudaDeviceAttr attribute, int device) {
    const cudaDeviceProp all = properties();
#define CASE(name, number, property) \
    case number: return *value = int(all.property), findDevice(device);
    switch (attribute) { TENSORF_ATTRIBUTES(CASE) }
    return refuse(cudaErrorInvalidValue, "there is no such attribute");
}

/// The emulator has no registers, so they are never what limits a kernel.
cudaError_t blocksThatFit(int* blocks, int threads, std::size_t sharedBytes) {
    if (threads < 1) return refuse(cudaErrorInvalidValue, "a block needs a thread");
    const int byThreads = kResidentThreads / kLanesInWarp / ((threads - 1) / kLanesInWarp + 1);
    const int byShared = int(kResidentSharedBytes / (sharedBytes + kReservedSharedBytes));
    *blocks = threads > kMostThreads ? 0 : std::min({byThreads, byShared, kResidentBlocks});
    return cudaSuccess;
}

/// The largest of the blocks that keep the most threads on a multiprocessor.
cudaError_t bestBlockSize(int* blocks, int* threads, std::size_t sharedBytes, int mostThreads) {
    *blocks = *threads = 0;
    int size = mostThreads > 0 ? std::min(mostThreads, kMostThreads) : kMostThreads;
    for (int fit = 0; size > 0; size = (size - 1) / kLanesInWarp * kLanesInWarp) {
        blocksThatFit(&fit, size, sharedBytes);
        fit *= kMultiprocessors;
        if (fit * size > *blocks * *threads) *blocks = fit, *threads = size;
    }
    return cudaSuccess;
}

}  // namespace tensorf::inline linked::detail::emulator

using namespace tensorf::detail::emulator;

cudaError_t cudaGetDeviceCount(int* count) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    *count = visible == nullptr || visible[0] == '0' ? 1 : 0;
    return *count > 0 ? cudaSuccess : refuse(cudaErrorNoDevice, "CUDA_VISIBLE_DEVICES hides it");
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
    if (const cudaError_t error = findLimit(limit)) return error;
    return Lock(), *value = settings.limits[limit], cudaSuccess;
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
    if (const cudaError_t error = findLimit(limit)) return error;
    return Lock(), settings.limits[limit] = value, cudaSuccess;
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* preference) {
    return Lock(), *preference = settings.cache, cudaSuccess;
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache preference) {
    return Lock(), settings.cache = preference, cudaSuccess;
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
    return Lock(), *flags = settings.flags, cudaSuccess;
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
    return Lock(), settings.flags = flags | cudaDeviceMapHost, cudaSuccess;
}

cudaError_t cudaDeviceReset() {
    const Lock lock;
    cudaDeviceSynchronize();
    forgetErrors();
    releaseAll();
    settings = {};
    return cudaSuccess;
}
