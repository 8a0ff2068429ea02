// What emulator/rewrite makes of <<<...>>>.
#pragma once

#include "cuda_launch.h"

namespace tensorf::inline linked::detail::emulator {

/// `kernel<<<blocks, threads>>>(x, y)` becomes `kernel ->* Chevrons(blocks, threads)(x, y)`.
struct Chevrons {
    cudaLaunchConfig_t config;

    Chevrons(dim3 blocks, dim3 threads, std::size_t sharedBytes = 0, cudaStream_t stream = nullptr)
        : config{blocks, threads, sharedBytes, stream, nullptr, 0} {}

    template <class Launch>
    struct Ready {
        Launch launch;

        template <class... Parameters>
        friend void operator->*(void (*kernel)(Parameters...), const Ready& ready) {
            ready.launch(kernel);
        }
    };

    template <class... Arguments>
    auto operator()(Arguments&&... arguments) const {
        const auto launch = [&](auto kernel) { cudaLaunchKernelEx(&config, kernel, arguments...); };
        return Ready<decltype(launch)>{launch};
    }
};

}  // namespace tensorf::inline linked::detail::emulator
