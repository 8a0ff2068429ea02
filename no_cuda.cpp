// The twin of kernels.cu for builds without CUDA. No tensor gets onto a device in such a build,
// so all but the first two functions are reached only by wrapping a pointer as Place::Device.
#include "fast/gpu.h"

namespace tensorf::inline linked::detail::gpu {

const std::string& whyUnavailable() {
    static const std::string kReason = "this build has no CUDA";
    return kReason;
}

bool emulated() { return false; }

namespace {

[[noreturn]] void absent() { fail("cannot use the GPU: ", whyUnavailable()); }

}  // namespace

int currentDevice() { absent(); }
Storage::Buffer allocate(Index, Place) { absent(); }
void copy(void*, const void*, Index, Stream) { absent(); }
void setBytes(void*, int, Index, Stream) { absent(); }
void copyRows(void*, const void*, const Rows&, Stream) { absent(); }
void copyStrided(const Strided&, const Strided&, Stream) { absent(); }
void fillStrided(const Strided&, std::span<const std::byte>, Stream) { absent(); }
void wait(Stream) { absent(); }
std::shared_ptr<CUstream_st> sharedStream() { absent(); }

void gemm(const Gemm<float>&, const MatmulOptions&) { absent(); }
void matmul(Matrix, Matrix, Matrix, const MatmulOptions&) { absent(); }
void biasAndActivate(Matrix, Vector, Matrix, Activation, Stream) { absent(); }
void softmax(Matrix, Matrix, Stream) { absent(); }
void argmax(Matrix, View<Index, 1>, Stream) { absent(); }
void correlate(const AnySamples&, const Results&, Stream) { absent(); }
void beamform(const Weights&, const AnySamples&, const Results&, Stream) { absent(); }
bool anyOverflowed(View<Ci64, 3>, Stream) { absent(); }
void putSums(View<Ci64, 3>, const Results&, Stream) { absent(); }

void rowLayer(const LayerView&, Matrix, Matrix, Stream) { absent(); }
void products(const AnyProducts&, const MatmulOptions&) { absent(); }
bool fusedAffine(const AnyProducts&, const MatmulOptions&) { absent(); }
bool hasTensorCores() { absent(); }
bool tunedCorrelate(const AnySamples&, const Results&, Stream) { absent(); }
bool tunedBeamform(const Weights&, const AnySamples&, const Results&, Stream) { absent(); }
std::shared_ptr<const Network> prepareNetwork(std::span<const LayerView>,
                                              std::span<const LayerView>) {
    absent();
}
bool runFused(const Network&, const Pass&, FusedKernel) { absent(); }
bool fusedMlp(const Network&, const Pass&, bool) { absent(); }
void halfLayers(const Network&, const Pass&, std::span<std::byte>, bool) { absent(); }

}  // namespace tensorf::inline linked::detail::gpu
