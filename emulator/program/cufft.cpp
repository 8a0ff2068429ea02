// cuFFT's work, in doubles. Every kind of transform becomes a complex one, an axis at a time.
#include "emulator/include/cufft.h"

#include <complex>
#include <map>
#include <optional>

#include "emulator/library_call.h"

namespace tensorf::inline linked::detail::emulator {

namespace {

using Complex = std::complex<double>;

// ---- The transform: x[k] becomes the sum of x[j] · roots[j·k mod n] ----

std::vector<Complex> rootsOfOne(std::size_t n, int sign) {
    std::vector<Complex> roots(n);
    for (std::size_t k = 0; k < n; ++k)
        roots[k] = std::polar(1.0, sign * 2 * M_PI * double(k) / double(n));
    return roots;
}

/// Cooley and Tukey's way: a length of p·m is p transforms of m, joined by m transforms of p. It
/// takes n steps for each unit of n's prime factors, so a large prime is slow.
void transform(const Complex* in, std::size_t stride, Complex* out, std::size_t n,
               const std::vector<Complex>& roots, std::vector<Complex>& scratch) {
    if (n == 1) return void(*out = *in);
    std::size_t p = 2;
    while (n % p != 0) ++p;
    const std::size_t m = n / p, step = roots.size() / n;
    for (std::size_t part = 0; part < p; ++part)
        transform(in + part * stride, stride * p, out + part * m, m, roots, scratch);
    for (std::size_t k = 0; k < m; ++k) {
        for (std::size_t part = 0; part < p; ++part) scratch[part] = out[part * m + k];
        for (std::size_t at = k; at < n; at += m) {
            out[at] = scratch[0];
            for (std::size_t part = 1, turn = at; part < p; ++part) {
                out[at] += scratch[part] * roots[turn * step];
                turn += turn + at < n ? at : at - n;
            }
        }
    }
}

using Sizes = std::array<std::size_t, 3>;  // slices, rows and columns; 1 for those that it lacks

void transformAxes(std::vector<Complex>& x, Sizes sizes, int sign) {
    std::size_t stride = x.size();
    for (const std::size_t n : sizes) {
        stride /= n;
        const std::vector<Complex> roots = rootsOfOne(n, sign);
        std::vector<Complex> line(n), scratch(n);
        for (std::size_t i = 0; n > 1 && i < x.size() / n; ++i) {
            Complex* const first = &x[i / stride * stride * n + i % stride];
            transform(first, stride, line.data(), n, roots, scratch);
            for (std::size_t k = 0; k < n; ++k) first[k * stride] = line[k];
        }
    }
}

// ---- Plans ----

struct Layout {
    Sizes sizes;  // of the array in which a signal lies
    std::size_t stride, distance;

    std::size_t at(std::size_t signal, Sizes index) const {
        return signal * distance +
               ((index[0] * sizes[1] + index[1]) * sizes[2] + index[2]) * stride;
    }
};

struct Plan {
    Sizes sizes;
    std::optional<Layout> in, out;  // without one, signals follow each other with no gaps
    cufftType type;
    std::size_t batch;
    cudaStream_t stream = nullptr;
};
auto& plans = *new std::map<cufftHandle, Plan>;

cufftResult refuseCall(const char* name, cufftResult status, const char* why) {
    return reportAtHost("cuFFT", words(name, " fails: ", why)), status;
}

Layout packed(Sizes sizes, std::size_t columns) {
    return {{sizes[0], sizes[1], columns}, 1, sizes[0] * sizes[1] * columns};
}

void eachIndex(Sizes sizes, const auto& visit) {
    for (std::size_t z = 0; z < sizes[0]; ++z)
        for (std::size_t y = 0; y < sizes[1]; ++y)
            for (std::size_t x = 0; x < sizes[2]; ++x) visit(Sizes{z, y, x});
}

/// One side of a transform. A real signal's spectrum is stored up to the middle of each row, and in
/// place the signal's rows are padded to the same bytes.
template <class T>
struct Side {
    static constexpr bool kIsReal = std::is_floating_point_v<T>;
    T* data;
    Sizes stored;
    Layout layout;

    Side(T* given, const Plan& plan, const std::optional<Layout>& own, bool halved, bool inPlace)
        : data(given), stored(plan.sizes) {
        const std::size_t half = stored[2] / 2 + 1;
        if (halved) stored[2] = half;
        layout = own.value_or(packed(stored, kIsReal && inPlace ? 2 * half : stored[2]));
    }

    void use(LibraryCall& call, const char* name, std::size_t signal, bool writes) const {
        eachIndex({stored[0], stored[1], 1}, [&](Sizes row) {
            call.use(name, data + layout.at(signal, row), sizeof(T), writes, stored[2],
                     layout.stride * sizeof(T));
        });
    }
    Complex read(std::size_t signal, Sizes index) const {
        const T value = data[layout.at(signal, index)];
        if constexpr (kIsReal)
            return value;
        else
            return {value.x, value.y};
    }
    void write(std::size_t signal, Sizes index, Complex value) const {
        T& place = data[layout.at(signal, index)];
        if constexpr (kIsReal)
            place = T(value.real());
        else
            place.x = value.real(), place.y = value.imag();
    }
};

template <class In, class Out>
void transformSignal(LibraryCall& call, Sizes n, const Side<In>& in, const Side<Out>& out,
                     std::size_t signal, int sign) {
    const Layout whole = packed(n, n[2]);
    std::vector<Complex> x(whole.distance);
    in.use(call, "the input", signal, false);
    eachIndex(n, [&](Sizes i) {
        const Sizes opposite{(n[0] - i[0]) % n[0], (n[1] - i[1]) % n[1], n[2] - i[2]};
        x[whole.at(0, i)] =
            i[2] < in.stored[2] ? in.read(signal, i) : conj(in.read(signal, opposite));
    });
    transformAxes(x, n, sign);
    out.use(call, "the output", signal, true);
    eachIndex(out.stored, [&](Sizes i) { out.write(signal, i, x[whole.at(0, i)]); });
}

cufftResult withPlan(const char* name, cufftHandle handle, const auto& use) {
    const Lock lock;
    const auto found = plans.find(handle);
    if (found != plans.end()) return use(found->second);
    return refuseCall(name, CUFFT_INVALID_PLAN, "the plan was never made, or has been destroyed");
}

template <class In, class Out>
cufftResult execute(const char* name, cufftHandle handle, cufftType type, In* from, Out* to,
                    int sign) {
    return withPlan(name, handle, [&](const Plan& plan) {
        if (plan.type != type)
            return refuseCall(name, CUFFT_INVALID_VALUE, "the plan is for another type");
        if (std::abs(sign) != 1)
            return refuseCall(name, CUFFT_INVALID_VALUE,
                              "the direction is CUFFT_FORWARD or CUFFT_INVERSE");
        const bool inPlace = Address(from) == Address(to);
        const Side<In> in(from, plan, plan.in, Side<Out>::kIsReal, inPlace);
        const Side<Out> out(to, plan, plan.out, Side<In>::kIsReal, inPlace);
        const auto points = double(packed(plan.sizes, plan.sizes[2]).distance);
        const double operations = 5 * points * log2(points) * double(plan.batch);
        const bool done = LibraryCall::run(name, plan.stream, operations, [=](LibraryCall& call) {
            for (std::size_t signal = 0; signal < plan.batch; ++signal)
                transformSignal(call, plan.sizes, in, out, signal, sign);
        });
        return done ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED;
    });
}

}  // namespace

}  // namespace tensorf::inline linked::detail::emulator

using namespace tensorf::detail::emulator;

cufftResult cufftPlanMany(cufftHandle* handle, int rank, int* sizes, int* inSizes, int inStride,
                          int inDistance, int* outSizes, int outStride, int outDistance,
                          cufftType type, int batch) {
    if (rank < 1 || rank > 3 || batch < 1 || *std::min_element(sizes, sizes + rank) < 1)
        return refuseCall("a plan", CUFFT_INVALID_SIZE,
                          "it needs one to three sizes and a batch, all at least 1");
    const auto widened = [&](const int* given) {
        Sizes all{1, 1, 1};
        return std::copy_n(given, rank, all.end() - rank), all;
    };
    Plan plan{widened(sizes), {}, {}, type, std::size_t(batch)};
    if (inSizes != nullptr && outSizes != nullptr) {
        plan.in = {widened(inSizes), std::size_t(inStride), std::size_t(inDistance)};
        plan.out = {widened(outSizes), std::size_t(outStride), std::size_t(outDistance)};
    }
    static cufftHandle made = 0;
    return Lock(), plans[*handle = ++made] = plan, CUFFT_SUCCESS;
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
    return withPlan(__func__, handle,
                    [&](Plan& plan) { return plan.stream = stream, CUFFT_SUCCESS; });
}
cufftResult cufftDestroy(cufftHandle handle) {
    return withPlan(__func__, handle, [&](Plan&) { return plans.erase(handle), CUFFT_SUCCESS; });
}

cufftResult cufftExecC2C(cufftHandle plan, float2* in, float2* out, int direction) {
    return execute(__func__, plan, CUFFT_C2C, in, out, direction);
}
cufftResult cufftExecR2C(cufftHandle plan, float* in, float2* out) {
    return execute(__func__, plan, CUFFT_R2C, in, out, CUFFT_FORWARD);
}
cufftResult cufftExecC2R(cufftHandle plan, float2* in, float* out) {
    return execute(__func__, plan, CUFFT_C2R, in, out, CUFFT_INVERSE);
}
cufftResult cufftExecZ2Z(cufftHandle plan, double2* in, double2* out, int direction) {
    return execute(__func__, plan, CUFFT_Z2Z, in, out, direction);
}
cufftResult cufftExecD2Z(cufftHandle plan, double* in, double2* out) {
    return execute(__func__, plan, CUFFT_D2Z, in, out, CUFFT_FORWARD);
}
cufftResult cufftExecZ2D(cufftHandle plan, double2* in, double* out) {
    return execute(__func__, plan, CUFFT_Z2D, in, out, CUFFT_INVERSE);
}
