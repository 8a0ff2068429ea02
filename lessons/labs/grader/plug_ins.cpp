// What a student's code may call: the emulated GPU's memory, which enters tensor.h's table, and a
// right version of the earlier steps of weeks 2 and 5, which the loader links to the answer. So the
// labs need neither kernels.cu nor a BLAS, and no exercise needs another to be solved.
#include "emulator/include/cuda_runtime.h"
#include "lessons/cpu_matmul/steps.h"
#include "lessons/labs/grader/counter.h"
#include "lessons/labs/grader/exercise.h"
#include "lessons/language/text.h"

namespace tensorf::inline linked::detail {

namespace {

// ---- The emulated GPU ----

void require(cudaError_t status) {
    if (status != cudaSuccess) fail(cudaGetErrorString(status));
}

const std::string& whyUnavailable() {
    static const std::string kNoReason;
    return kNoReason;
}

int currentDevice() { return 0; }

Buffer allocate(Index bytes, Place place) {
    void* memory = nullptr;
    require(place == Place::Pinned ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes));
    return {memory, place == Place::Pinned ? cudaFreeHost : cudaFree};
}

void setBytes(void* to, int value, Index bytes, Stream stream) {
    require(cudaMemsetAsync(to, value, bytes, stream));
}

void copy(void* to, const void* from, Index bytes, Stream stream) {
    require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}

void wait(Stream stream) { require(cudaStreamSynchronize(stream)); }

[[maybe_unused]] const bool kAdded =
    (gpuMemoryEntries = {whyUnavailable, currentDevice, allocate, setBytes, copy, wait}, true);

// ---- The earlier steps ----

/// c += a·b by the plain loop. It is not counted: the caller tells what the real step would do.
void addPlainly(int step, Matrix a, Matrix b, Matrix c) {
    if (labs::checkedStep <= step)
        fail("step ", labs::checkedStep, " calls step ", step, ", which comes after it");
    if (b.stride[1] != 1 || c.stride[1] != 1)
        fail("step ", step, " needs the values of a row to lie side by side");
    const auto [m, n] = c.shape;
    const Index k = a.shape[1], aStride = a.stride[0], aStep = a.stride[1], bStride = b.stride[0];
    for (Index row = 0; row < m; ++row) {
        float* out = &c(row, 0);
        for (Index inner = 0; inner < k; ++inner)
            for (Index j = 0; j < n; ++j)
                out[j] += a.data[row * aStride + inner * aStep] * b.data[inner * bStride + j];
    }
}

void note(Matrix values, bool writes = false) {
    const auto [rows, columns] = values.shape;
    const Index stride = values.stride[0];
    for (Index row = 0; row < rows; ++row)
        labs::noteAccess(values.data + row * stride, columns * sizeof(float), writes);
}

}  // namespace

void lessons::addByVectors(Matrix a, Matrix b, Matrix c) {
    addPlainly(2, a, b, c);
    for (Index row = 0; row < c.shape[0]; ++row) {
        const Matrix out = part(c, row, 0, 1, c.shape[1]);
        note(part(a, row, 0, 1, a.shape[1]));
        note(b);
        for (Index inner = 0; inner < a.shape[1]; ++inner) note(out), note(out, true);
    }
}

void lessons::addByTiles(Matrix a, Matrix b, Matrix c) {
    addPlainly(3, a, b, c);
    const Index k = a.shape[1];
    for (Index row = 0; row < c.shape[0]; row += kTileRows)
        for (Index column = 0; column < c.shape[1]; column += kTileColumns) {
            for (Index i = row; i < std::min(row + kTileRows, c.shape[0]); ++i)
                note({&a(i, 0), {k, 1}, {a.stride[1], 1}});  // one float at a time
            note(part(b, 0, column, k, kTileColumns));
            const Matrix tile = part(c, row, column, kTileRows, kTileColumns);
            note(tile), note(tile, true);
        }
}

/// Right, but without the cache, which is an exercise.
ReadText lessons::withCache(const Text& text) {
    return [text](auto ids, Index /*known*/, Index wanted) { return text.pass(ids, 0, wanted); };
}

// No model that is given to a later step has the work of these.
void lessons::narrowLinear(const Linear& /*step*/, Stream /*stream*/) { requireTaken(false); }
void lessons::attendInOnePass(const Attend& /*step*/, Stream /*stream*/) { requireTaken(false); }

}  // namespace tensorf::inline linked::detail

// ---- A text's memory, as far as the grader's models use it. The engine's needs Tensor::range ----

namespace tensorf::inline linked {

std::vector<KeyValueCache> LanguageModel::newCache(Index capacity) const {
    return {{Tensorf<3>(1, capacity, 1), Tensorf<3>(1, capacity, 1)}};
}

Tokens LanguageModel::newTokens(Index rows, Index wanted, std::vector<KeyValueCache> cache) const {
    Tokens t;
    t.ids = Tensor<Index, 1>(rows), t.positions = Tensor<Index, 1>(rows);
    t.logits = Tensorf<2>(wanted, 1), t.cache = std::move(cache);
    return t;
}

Tokens Tokens::holding(std::span<const Index> given, Index position, Index wanted) const {
    const Index rows = std::ssize(given);
    if (position < 0 || position + rows > ids.size() || wanted > rows)
        detail::fail(rows, " ids from position ", position, " on, with logits for ", wanted,
                     ", do not fit a text of ", ids.size());
    Tokens t = *this;
    t.ids = Tensor<Index, 1>::wrap(ids.data(), {rows}),
    t.positions = Tensor<Index, 1>::wrap(positions.data(), {rows});
    t.logits = Tensorf<2>::wrap(logits.data(), {wanted, 1});
    for (Index i = 0; i < rows; ++i) t.ids[i] = given[i], t.positions[i] = position + i;
    return t;
}

}  // namespace tensorf::inline linked
