// cuBLAS's work, in the precision of the operands or better. The host's BLAS does the products.
#include <cblas.h>

#include <memory>
#include <vector>

#include "emulator/include/cublasLt.h"
#include "emulator/library_call.h"

struct cublasContext {
    cudaStream_t stream = nullptr;
    cublasPointerMode_t pointers = CUBLAS_POINTER_MODE_HOST;
    cublasMath_t math = CUBLAS_DEFAULT_MATH;
};

namespace tensorf::inline linked::detail::emulator::blas {

namespace {

// ---- Elements ----

/// Calls `visit` with a pointer of the right type.
template <class Visit>
auto typed(const void* data, cudaDataType type, const Visit& visit) {
    void* const address = const_cast<void*>(data);
    switch (type) {
        case CUDA_R_64F: return visit(static_cast<double*>(address));
        case CUDA_R_16F: return visit(static_cast<__half*>(address));
        case CUDA_R_16BF: return visit(static_cast<__nv_bfloat16*>(address));
        case CUDA_R_8I: return visit(static_cast<std::int8_t*>(address));
        case CUDA_R_32I: return visit(static_cast<int*>(address));
        default: return visit(static_cast<float*>(address));
    }
}

long long sizeOf(cudaDataType type) {
    return typed(nullptr, type, [](auto* x) { return sizeof *x; });
}

/// The same elements, in the shape in which they are stored.
Matrix stored(const Matrix& x) { return x.op == CUBLAS_OP_N ? x : transposed(x); }

/// Calls visit(element, i) for each, where i counts down the columns. A vector with a negative
/// increment starts at its far end.
template <class Visit>
void eachElement(const Matrix& x, const Visit& visit) {
    const long long down = x.op == CUBLAS_OP_N ? 1 : x.leading;
    const long long across = x.op == CUBLAS_OP_N ? x.leading : 1;
    const long long first = x.leading < 0 ? (1LL - stored(x).columns) * x.leading : 0;
    typed(x.data, x.type, [&](auto* data) {
        for (long long column = 0; column < x.columns; ++column)
            for (long long row = 0; row < x.rows; ++row)
                visit(data[first + row * down + column * across], column * x.rows + row);
    });
}

// ---- Operands: their bounds are checked, and the other checks learn that they were used ----

void use(LibraryCall& call, const char* name, const Matrix& x, bool writes) {
    const Matrix shape = stored(x);
    const long long size = sizeOf(x.type);
    call.use(name, x.data, shape.rows * size, writes, shape.columns, std::abs(x.leading) * size);
}

/// By columns with no gaps. An operand whose factor is 0 is not read, and counts as zeros.
std::vector<double> read(LibraryCall& call, const char* name, const Matrix& x, double factor = 1) {
    std::vector<double> values(std::size_t(x.rows) * x.columns);
    if (factor == 0) return values;
    use(call, name, x, false);
    eachElement(x, [&](auto element, long long i) { values[i] = factor * double(element); });
    return values;
}

void write(LibraryCall& call, const char* name, const Matrix& x,
           const std::vector<double>& values) {
    use(call, name, x, true);
    eachElement(x, [&]<class T>(T& element, long long i) { element = T(values[i]); });
}

Matrix ofBatch(LibraryCall& call, Matrix x, int i) {
    if (!x.listed)
        return x.data = static_cast<const char*>(x.data) + i * x.step * sizeOf(x.type), x;
    const auto* entry = static_cast<const void* const*>(x.data) + i;
    call.use("a list of matrices", entry, sizeof *entry, false);
    return x.data = *entry, x;
}

double valueOf(LibraryCall& call, const Scalar& x) {
    if (x.address == nullptr) return x.constant;
    return read(call, "alpha or beta", vector(x.address, x.type, 1, 1))[0];
}

// ---- Calls ----

cublasStatus_t refuseCall(const Call& call, cublasStatus_t status, const std::string& why) {
    reportAtHost("cuBLAS", words(call.name, " gives ", cublasGetStatusName(status), ": ", why));
    return status;
}

/// Checks what cuBLAS checks. Scalars on the host are read now, since the work may be captured.
cublasStatus_t admit(const Call& call, std::initializer_list<Matrix> matrices,
                     std::initializer_list<Scalar*> scalars = {}) {
    if (call.handle == nullptr)
        return refuseCall(call, CUBLAS_STATUS_NOT_INITIALIZED, "call cublasCreate first");
    for (const Matrix& x : matrices) {
        const Matrix shape = stored(x);
        if (x.rows < 0 || x.columns < 0)
            return refuseCall(call, CUBLAS_STATUS_INVALID_VALUE, "a size is negative");
        if (!x.isVector && x.leading < std::max(shape.rows, 1))
            return refuseCall(call, CUBLAS_STATUS_INVALID_VALUE,
                              words("a matrix is stored as ", shape.columns, " columns of ",
                                    shape.rows, ", but its leading dimension is ", x.leading));
    }
    for (Scalar* x : scalars) {
        if (x->address == nullptr && std::isnan(x->constant))
            return refuseCall(call, CUBLAS_STATUS_INVALID_VALUE, "alpha or beta is null");
        if (x->address == nullptr || call.handle->pointers == CUBLAS_POINTER_MODE_DEVICE) continue;
        x->constant = typed(x->address, x->type, [](auto* value) { return double(*value); });
        x->address = nullptr;
    }
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t run(const Call& call, double operations,
                   const std::function<void(LibraryCall&)>& work) {
    const bool done = LibraryCall::run(call.name, call.handle->stream, operations, work);
    return done ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

void multiplyOne(LibraryCall& call, double alpha, const Matrix& a, const Matrix& b, double beta,
                 const Matrix& start, const Matrix& c) {
    const int m = c.rows, n = c.columns, k = a.columns;
    const bool blasHasIt = (a.type == CUDA_R_32F || a.type == CUDA_R_64F) && alpha != 0 &&
                           std::min({a.leading, b.leading, c.leading}) > 0 &&
                           (beta == 0 || start.data == c.data);
    if (!blasHasIt) {
        std::vector<double> sums = read(call, "the result", start, beta);
        cblas_dgemm(CblasColMajor, CblasNoTrans, CblasNoTrans, m, n, k, alpha,
                    read(call, "a factor", a, alpha != 0).data(), m,
                    read(call, "a factor", b, alpha != 0).data(), std::max(k, 1), 1, sums.data(),
                    m);
        return write(call, "the result", c, sums);
    }
    use(call, "a factor", a, false), use(call, "a factor", b, false),
        use(call, "the result", c, true);
    const auto gemm = [&]<class T>(auto function, T scale) {
        const auto flag = [](auto op) { return op == CUBLAS_OP_N ? CblasNoTrans : CblasTrans; };
        function(CblasColMajor, flag(a.op), flag(b.op), m, n, k, scale,
                 static_cast<const T*>(a.data), a.leading, static_cast<const T*>(b.data), b.leading,
                 T(beta), static_cast<T*>(const_cast<void*>(c.data)), c.leading);
    };
    a.type == CUDA_R_64F ? gemm(cblas_dgemm, alpha) : gemm(cblas_sgemm, float(alpha));
}

/// Whether cuBLAS has a product of these types.
bool supported(cudaDataType factors, cudaDataType result, cudaDataType scalars) {
    if (scalars == CUDA_R_32I) return factors == CUDA_R_8I && result == CUDA_R_32I;
    if (scalars != CUDA_R_32F) return factors == scalars && result == scalars;
    if (factors == CUDA_R_64F || factors == CUDA_R_32I) return false;
    return result == CUDA_R_32F || (result == factors && factors != CUDA_R_8I);
}

double reduced(Reduction how, const std::vector<double>& x, const std::vector<double>& y) {
    const auto size = [](double value) { return std::abs(value); };
    if (x.empty()) return 0;
    // Places count from 1, as in Fortran.
    if (how == Reduction::PlaceOfLargest)
        return double(std::ranges::max_element(x, {}, size) - x.begin() + 1);
    if (how == Reduction::PlaceOfSmallest)
        return double(std::ranges::min_element(x, {}, size) - x.begin() + 1);
    long double sum = 0;
    for (std::size_t i = 0; i < x.size(); ++i)
        sum += how == Reduction::SumOfSizes ? size(x[i]) : static_cast<long double>(x[i]) * y[i];
    return double(how == Reduction::Length ? std::sqrt(sum) : sum);
}

/// With no stream, it waits for the copy.
cublasStatus_t copy(const char* name, cudaMemcpyKind kind, int rows, int columns, long long size,
                    const void* from, int ldFrom, void* to, int ldTo, const cudaStream_t* stream) {
    if (rows < 0 || columns < 0 || size <= 0 || ldFrom <= 0 || ldTo <= 0)
        return refuseCall({nullptr, name}, CUBLAS_STATUS_INVALID_VALUE,
                          "a size or a step is too small");
    cudaError_t status = cudaMemcpy2DAsync(to, ldTo * size, from, ldFrom * size, rows * size,
                                           columns, kind, stream != nullptr ? *stream : nullptr);
    if (status == cudaSuccess && stream == nullptr) status = cudaStreamSynchronize(nullptr);
    return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_MAPPING_ERROR;
}

}  // namespace

ScalarType::ScalarType(cublasComputeType_t compute) : type(CUDA_R_32F) {
    if (compute == CUBLAS_COMPUTE_16F) type = CUDA_R_16F;
    if (compute == CUBLAS_COMPUTE_64F) type = CUDA_R_64F;
    if (compute == CUBLAS_COMPUTE_32I) type = CUDA_R_32I;
}

cublasStatus_t Call::multiply(Scalar alpha, Matrix a, Matrix b, Scalar beta, Matrix c, int count,
                              const Matrix* start) const {
    if (const cublasStatus_t status = admit(*this, {a, b, c}, {&alpha, &beta})) return status;
    if (count < 0 || a.leading == 0 || b.leading == 0 || c.leading == 0)
        return refuseCall(*this, CUBLAS_STATUS_INVALID_VALUE,
                          "an increment is 0, or the count is negative");
    if (a.type != b.type || !supported(a.type, c.type, alpha.type))
        return refuseCall(*this, CUBLAS_STATUS_NOT_SUPPORTED, "these types do not go together");
    if (c.rows == 0 || c.columns == 0 || (c.isVector && a.columns == 0))
        return CUBLAS_STATUS_SUCCESS;
    const Matrix before = start != nullptr ? *start : c;
    return run(*this, 2.0 * count * c.rows * c.columns * a.columns, [=](LibraryCall& call) {
        for (int i = 0; i < count; ++i)
            multiplyOne(call, valueOf(call, alpha), ofBatch(call, a, i), ofBatch(call, b, i),
                        valueOf(call, beta), ofBatch(call, before, i), ofBatch(call, c, i));
    });
}

cublasStatus_t Call::add(Scalar alpha, Matrix a, Scalar beta, Matrix b, Matrix c) const {
    if (c.isVector && c.columns <= 0) return admit(*this, {});
    if (const cublasStatus_t status = admit(*this, {a, b, c}, {&alpha, &beta})) return status;
    for (const Matrix& x : {a, b})
        if (!c.isVector && x.data == c.data && (x.op != CUBLAS_OP_N || x.leading != c.leading))
            return refuseCall(*this, CUBLAS_STATUS_INVALID_VALUE, "it cannot transpose in place");
    return run(*this, 2.0 * c.rows * c.columns, [=](LibraryCall& call) {
        std::vector<double> sums = read(call, "the first operand", a, valueOf(call, alpha));
        std::ranges::transform(sums, read(call, "the second operand", b, valueOf(call, beta)),
                               sums.begin(), std::plus());
        write(call, "the result", c, sums);
    });
}

cublasStatus_t Call::solve(cublasSideMode_t side, cublasFillMode_t fill, cublasDiagType_t diagonal,
                           Scalar alpha, Matrix a, Matrix b) const {
    if (const cublasStatus_t status = admit(*this, {a, b}, {&alpha})) return status;
    if (b.rows == 0 || b.columns == 0) return CUBLAS_STATUS_SUCCESS;
    return run(*this, 1.0 * a.rows * b.rows * b.columns, [=](LibraryCall& call) {
        std::vector<double> x = read(call, "the right side", b, valueOf(call, alpha));
        if (valueOf(call, alpha) == 0) return write(call, "the right side", b, x);
        cblas_dtrsm(CblasColMajor, side == CUBLAS_SIDE_LEFT ? CblasLeft : CblasRight,
                    fill == CUBLAS_FILL_MODE_LOWER ? CblasLower : CblasUpper,
                    a.op == CUBLAS_OP_N ? CblasNoTrans : CblasTrans,
                    diagonal == CUBLAS_DIAG_UNIT ? CblasUnit : CblasNonUnit, b.rows, b.columns, 1,
                    read(call, "the triangle", stored(a)).data(), a.rows, x.data(), b.rows);
        write(call, "the right side", b, x);
    });
}

cublasStatus_t Call::reduce(Reduction how, Matrix x, Matrix y, void* result) const {
    if (x.columns < 0 || (how != Reduction::Dot && x.leading <= 0)) x.columns = y.columns = 0;
    if (const cublasStatus_t status = admit(*this, {})) return status;
    const Matrix out = vector(result, how >= Reduction::PlaceOfLargest ? CUDA_R_32I : x.type, 1, 1);
    const bool toHost = handle->pointers == CUBLAS_POINTER_MODE_HOST;
    const auto answer = std::make_shared<double>();
    const cublasStatus_t status = run(*this, 2.0 * x.columns, [=](LibraryCall& call) {
        const std::vector<double> first = read(call, "x", x);
        *answer = reduced(how, first, how == Reduction::Dot ? read(call, "y", y) : first);
        if (!toHost) write(call, "the result", out, {*answer});
    });
    if (status != CUBLAS_STATUS_SUCCESS || !toHost) return status;
    if (cudaStreamSynchronize(handle->stream) != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
    eachElement(out, [&]<class T>(T& element, long long) { element = T(*answer); });
    return status;
}

cublasStatus_t Call::swap(Matrix x, Matrix y) const {
    if (const cublasStatus_t status = admit(*this, {}); status || x.columns <= 0) return status;
    return run(*this, 0, [=](LibraryCall& call) {
        const std::vector<double> first = read(call, "x", x);
        write(call, "x", x, read(call, "y", y));
        write(call, "y", y, first);
    });
}

}  // namespace tensorf::inline linked::detail::emulator::blas

using namespace tensorf::detail::emulator;

const char* cublasGetStatusName(cublasStatus_t status) {
    switch (status) {
        case CUBLAS_STATUS_SUCCESS: return "CUBLAS_STATUS_SUCCESS";
        case CUBLAS_STATUS_NOT_INITIALIZED: return "CUBLAS_STATUS_NOT_INITIALIZED";
        case CUBLAS_STATUS_INVALID_VALUE: return "CUBLAS_STATUS_INVALID_VALUE";
        case CUBLAS_STATUS_MAPPING_ERROR: return "CUBLAS_STATUS_MAPPING_ERROR";
        case CUBLAS_STATUS_EXECUTION_FAILED: return "CUBLAS_STATUS_EXECUTION_FAILED";
        case CUBLAS_STATUS_NOT_SUPPORTED: return "CUBLAS_STATUS_NOT_SUPPORTED";
        default: return "a status that the emulator never gives";
    }
}

const char* cublasGetStatusString(cublasStatus_t status) {
    const bool explained =
        status == CUBLAS_STATUS_EXECUTION_FAILED && !LibraryCall::lastReport.empty();
    return explained ? LibraryCall::lastReport.c_str() : cublasGetStatusName(status);
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
    return *handle = new cublasContext, CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) { return delete handle, CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t how, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t ofA, const void* b,
                              cublasLtMatrixLayout_t ofB, const void* beta, const void* c,
                              cublasLtMatrixLayout_t ofC, void* d, cublasLtMatrixLayout_t ofD,
                              const cublasLtMatmulAlgo_t*, void*, size_t, cudaStream_t stream) {
    using namespace blas;
    // A result by rows is its transpose by columns, which is the product of bᵀ and aᵀ.
    const bool byRows = ofD->order == CUBLASLT_ORDER_ROW;
    const auto matrix = [&](const void* data, cublasLtMatrixLayout_t of,
                            cublasOperation_t op = CUBLAS_OP_N) {
        const Matrix x{data,        of->type,    of->rows,
                       of->columns, of->leading, cublasOperation_t(of->order),
                       of->step};
        return byRows != (op != CUBLAS_OP_N) ? transposed(x) : x;
    };
    Matrix left = matrix(a, ofA, how->opA), right = matrix(b, ofB, how->opB),
           start = matrix(c, ofC), result = matrix(d, ofD);
    if (byRows) std::swap(left, right);
    cublasContext context{stream};
    const blas::Call call{handle != nullptr ? &context : nullptr, __func__};
    if (left.columns != right.rows || left.rows != result.rows || right.columns != result.columns ||
        start.rows != result.rows || start.columns != result.columns)
        return refuseCall(call, CUBLAS_STATUS_INVALID_VALUE, "the layouts' sizes do not fit");
    return call.multiply({alpha, how->scalars}, left, right, {beta, how->scalars}, result,
                         ofD->count, &start);
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SETTING(name, T, field)                                       \
    cublasStatus_t cublasSet##name(cublasHandle_t handle, T value) {  \
        if (handle != nullptr) handle->field = value;                 \
        return blas::admit({handle, __func__}, {});                   \
    }                                                                 \
    cublasStatus_t cublasGet##name(cublasHandle_t handle, T* value) { \
        if (handle != nullptr) *value = handle->field;                \
        return blas::admit({handle, __func__}, {});                   \
    }
// NOLINTEND(bugprone-macro-parentheses)
SETTING(Stream, cudaStream_t, stream)
SETTING(PointerMode, cublasPointerMode_t, pointers)
SETTING(MathMode, cublasMath_t, math)

#define COPIES(way, kind)                                                                          \
    cublasStatus_t cublas##way##Matrix(int rows, int columns, int size, const void* from,          \
                                       int ldFrom, void* to, int ldTo) {                           \
        return blas::copy(__func__, kind, rows, columns, size, from, ldFrom, to, ldTo, nullptr);   \
    }                                                                                              \
    cublasStatus_t cublas##way##MatrixAsync(int rows, int columns, int size, const void* from,     \
                                            int ldFrom, void* to, int ldTo, cudaStream_t stream) { \
        return blas::copy(__func__, kind, rows, columns, size, from, ldFrom, to, ldTo, &stream);   \
    }
COPIES(Set, cudaMemcpyHostToDevice)
COPIES(Get, cudaMemcpyDeviceToHost)
