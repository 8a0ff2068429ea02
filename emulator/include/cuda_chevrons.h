// What emulator/rewrite makes of a launch. `kernel<<<blocks, threads>>>(x, y)` becomes
//
//     TENSORF_KERNEL(kernel)(Chevrons(blocks, threads))(x, y)
//
// The last call should take all that `kernel(x, y)` would. A name that means one function gives
// its parameters to that call. Overloads and templates are left to the compiler, by name.
#pragma once

#include <utility>

#include "cuda_launch.h"

// An overloaded name is not a value, so it travels in two lambdas: one for its address, one to
// call.
#define TENSORF_KERNEL(...)                                                             \
    ::tensorf::detail::emulator::named(                                                 \
        [&](auto take_) -> decltype(take_(__VA_ARGS__)) { return take_(__VA_ARGS__); }, \
        [&](auto&... given_) -> decltype(__VA_ARGS__(given_...)) {                      \
            return __VA_ARGS__(given_...);                                              \
        })

namespace tensorf::inline linked::detail::emulator {

/// Every launch ends here: each thread runs body(arguments...), and `kernel` says whose they are.
template <class Body, class... Arguments>
cudaError_t launchBody(const cudaLaunchConfig_t& config, const void* kernel, Body body,
                       Arguments... arguments) {  // NOLINT(*value-param): arrays must decay
    const auto bound = [=] { body(arguments...); };
    const auto run = [](const void* copy) { (*static_cast<decltype(&bound)>(copy))(); };
    return launch(config, {kernel, run, &bound, sizeof bound});
}

/// Chevrons give no status.
inline void dropStatus(cudaError_t status) {
    if (status != cudaSuccess) keepFailure(status);
}

// ---- A GPU gets the bytes of an argument, and runs no constructor or destructor for it ----

template <class T>
struct Bytes {
    alignas(T) std::byte bytes[sizeof(T)];
    ~Bytes() {}  // NOLINT: with a destructor it is passed as T is, by its address
};
template <class T>
using Sent =
    std::conditional_t<std::is_reference_v<T>, std::add_pointer_t<T>,
                       std::conditional_t<std::is_trivially_copy_constructible_v<T>, T, Bytes<T>>>;

template <class T>
Sent<T> send(std::remove_reference_t<T>& argument) {
    if constexpr (std::is_reference_v<T>)
        return __builtin_addressof(argument);
    else
        return reinterpret_cast<Sent<T>&>(argument);
}

template <class... Parameters>
cudaError_t launchAddress(const cudaLaunchConfig_t& config, void (*kernel)(Parameters...),
                          std::remove_reference_t<Parameters>&... arguments) {
    void* const address = reinterpret_cast<void*>(kernel);
    return launchBody(config, address, reinterpret_cast<void (*)(Sent<Parameters>...)>(address),
                      send<Parameters>(arguments)...);
}

template <class... Given, class Name>
void launchName(const cudaLaunchConfig_t& config, const void* kernel, Name name,
                std::remove_reference_t<Given>&... arguments) {
    if constexpr ((std::is_same_v<Sent<Given>, Given> && ...)) {
        dropStatus(launchBody(config, kernel, name, arguments...));
    } else {
        const auto body = [name](Sent<std::decay_t<Given>>... sent) {
            name(reinterpret_cast<std::decay_t<Given>&>(sent)...);
        };
        dropStatus(launchBody(config, kernel, body, send<std::decay_t<Given>>(arguments)...));
    }
}

// ---- A name that means one function: `Given` and `Rest` are its parameters ----

template <class Name, class Given, class... Rest>
struct OneKernel;

template <class Name, class... Parameters>
struct OneKernel<Name, void(Parameters...)> {
    cudaLaunchConfig_t config;
    void (*kernel)(Parameters...);
    Name name;

    void operator()(Parameters... arguments) const {
        dropStatus(launchAddress(config, kernel, arguments...));
    }
};

template <class Name, class... Given, class Next, class... Rest>
struct OneKernel<Name, void(Given...), Next, Rest...>
    : OneKernel<Name, void(Given..., Next), Rest...> {};

/// The rest have defaults.
template <class Name, class... Given, class Next, class... Rest>
requires std::is_invocable_v<Name, Given&...>
struct OneKernel<Name, void(Given...), Next, Rest...>
    : OneKernel<Name, void(Given..., Next), Rest...> {
    using OneKernel<Name, void(Given..., Next), Rest...>::operator();
    void operator()(Given... arguments) const {
        launchName<Given...>(this->config, reinterpret_cast<void*>(this->kernel), this->name,
                             arguments...);
    }
};

// ---- A name that means several: the arguments choose ----

template <class Function>
struct Exactly {
    Function* operator()(Function* kernel) const { return kernel; }
};

/// Once they have been passed on, NULL is a `long` and 0 an `int`. This is either, or a pointer.
template <class Integer>
struct MaybeNull {
    Integer value;

    MaybeNull(Integer given) : value(given) {}
    operator Integer() const { return value; }
    template <class T>
    operator T*() const {
        return reinterpret_cast<T*>(std::intptr_t(value));  // NOLINT
    }
};
template <class T, class... Nulls>
using OrNull = std::conditional_t<(std::is_same_v<T, Nulls> || ...), MaybeNull<T>, std::decay_t<T>>;

template <class Address, class Name>
struct SomeKernel {
    cudaLaunchConfig_t config;
    Address address;
    Name name;

    template <class... Given>
    void operator()(Given&&... arguments) const {
        using Exact = Exactly<void(std::decay_t<Given>...)>;
        if constexpr (std::is_invocable_v<Address, Exact>)
            exactly(address(Exact()), std::forward<Given>(arguments)...);
        else if constexpr (std::is_invocable_v<Name, std::decay_t<Given>&...>)
            converting<Decayed<Given>...>(arguments...);
        else if constexpr (std::is_invocable_v<Name, OrNull<Given, long>&...>)
            converting<OrNull<Given, long>...>(arguments...);
        else
            converting<OrNull<Given, long, int>...>(arguments...);
    }

    /// An object that will be converted is not copied first.
    template <class T>
    using Decayed = std::conditional_t<std::is_same_v<Sent<std::decay_t<T>>, std::decay_t<T>>,
                                       std::decay_t<T>, T&>;

    template <class... Parameters>
    void exactly(void (*kernel)(Parameters...), Just<Parameters>... arguments) const {
        OneKernel<Name, void(Parameters...)>{config, kernel, name}(std::move(arguments)...);
    }

    /// C++ does not tell which function a call chose, so cudaFuncSetAttribute is taken as done.
    template <class... Given>
    void converting(Given... arguments) const {
        static_assert(std::is_invocable_v<Name, Given&...>,
                      "these arguments do not fit the kernel");
        static char unknown;
        if (config.dynamicSmemBytes > 0) allowSharedBytes(&unknown, int(config.dynamicSmemBytes));
        if constexpr (std::is_invocable_v<Name, Given&...>)
            launchName<std::decay_t<Given>...>(config, &unknown, name,
                                               const_cast<std::decay_t<Given>&>(arguments)...);
    }
};

// ---- The launch ----

struct Chevrons {
    cudaLaunchConfig_t config;

    Chevrons(dim3 blocks, dim3 threads, std::size_t sharedBytes = 0, cudaStream_t stream = nullptr)
        : config{blocks, threads, sharedBytes, stream, nullptr, 0} {}

    /// A macro may hold the chevrons alone. They become `->* Chevrons(blocks, threads)`.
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

template <class Name, class Result, class... Parameters>
auto oneKernel(const Chevrons& chevrons, Result (*kernel)(Parameters...), Name name) {
    static_assert(std::is_void_v<Result>, "a kernel must return void");
    OneKernel<Name, void(Parameters...)> all{chevrons.config, kernel, name};
    return OneKernel<Name, void(), Parameters...>{all};
}

template <class Address, class Name>
auto named(Address address, Name name) {
    return [=](const Chevrons& chevrons) {
        const auto any = [](auto&& kernel) { return +kernel; };
        if constexpr (std::is_invocable_v<Address, decltype(any)>) {
            return oneKernel(chevrons, address(any), name);
        } else {
            return SomeKernel<Address, Name>{chevrons.config, address, name};
        }
    };
}

// ---- A kernel as a void*, with its arguments as a list of addresses ----

using ListLauncher = cudaError_t (*)(const cudaLaunchConfig_t&, const void* kernel,
                                     void** arguments);
void remember(const void* kernel, ListLauncher launcher);
cudaError_t launchList(const cudaLaunchConfig_t& config, const void* kernel, void** arguments);

template <class... Parameters, std::size_t... kIndex>
ListLauncher launcherOf(std::index_sequence<kIndex...>) {
    return [](const cudaLaunchConfig_t& config, const void* kernel,
              [[maybe_unused]] void** arguments) {
        return launchAddress(config, (void (*)(Parameters...))kernel,
                             *static_cast<Parameters*>(arguments[kIndex])...);
    };
}

/// A void* has lost the parameters' types, so emulator/rewrite sends a kernel's cast through this.
struct Untyped {
    void* address;

    Untyped(const auto& other)
        : address((void*)other) {}  // NOLINT: it may only share a kernel's name
    template <class... Parameters>
    Untyped(void (*kernel)(Parameters...)) : address(reinterpret_cast<void*>(kernel)) {
        remember(address, launcherOf<Parameters...>(std::index_sequence_for<Parameters...>()));
    }
    operator void*() const { return address; }
};

}  // namespace tensorf::inline linked::detail::emulator

TENSORF_CALL cudaLaunchKernel(tensorf::detail::emulator::Untyped kernel, dim3 blocks, dim3 threads,
                              void** arguments, std::size_t sharedBytes = 0,
                              cudaStream_t stream = nullptr) {
    return TENSORF_DO(
        launchList({blocks, threads, sharedBytes, stream, nullptr, 0}, kernel, arguments));
}

TENSORF_CALL cudaLaunchCooperativeKernel(tensorf::detail::emulator::Untyped kernel, dim3 blocks,
                                         dim3 threads, void** arguments,
                                         std::size_t sharedBytes = 0,
                                         cudaStream_t stream = nullptr) {
    cudaLaunchAttribute together{cudaLaunchAttributeCooperative, {1, {}, 0}};
    return TENSORF_DO(
        launchList({blocks, threads, sharedBytes, stream, &together, 1}, kernel, arguments));
}
