// What CBLAS has no call for: which library this is, and its threads.
#pragma once

#include "ops.h"

#ifdef TENSORF_MKL
#include <mkl_service.h>
#endif

namespace tensorf::inline linked::detail {

#if defined(TENSORF_MKL)
inline std::string blasName() {
    std::array<char, 256> name{};
    mkl_get_version_string(name.data(), int(name.size()) - 1);
    return name.data();
}
inline void setBlasThreads(int count) { mkl_set_num_threads(count); }
#elif defined(OPENBLAS_VERSION)
inline std::string blasName() { return openblas_get_config(); }  // with the kernels that it chose
inline void setBlasThreads(int count) { openblas_set_num_threads(count); }
#else
inline std::string blasName() { return "CBLAS"; }
inline void setBlasThreads(int /*count*/) {}
#endif

}  // namespace tensorf::inline linked::detail
