// The twin of onnxruntime.cpp, for builds without that peer.
#include "bench/mlp.h"

namespace tensorf::inline linked::detail {

std::string onnxRuntimeVersion() { return ""; }
CpuForward onnxRuntimeForward(const std::vector<Layer>&, Index, int) { return nullptr; }

}  // namespace tensorf::inline linked::detail
