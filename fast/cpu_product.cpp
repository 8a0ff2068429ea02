// matmul and affine on the CPU, in floats and in the 16-bit types, which are widened on the way.
//
//          ┌────────┐   A block of b is packed, and stays in the second-level cache. Six rows of a
//          │ block  │   stay in the first while the block's panels pass, and each panel makes one
//     ┌──┐ ├──┬──┬──┤   register tile (cpu_dense.h). The bias and the activation are applied while
//     └──┘ └──┴──┴──┘   those rows of c are still in a cache.
//
// Packing pays only if many rows use the block. A few rows read b where it lies (cpu_rows.h).
#include "fast/cpu.h"
#include "fast/cpu_copy.h"
#include "fast/cpu_dense.h"
#include "fast/cpu_epilogue.h"
#include "fast/cpu_rows.h"
#include "fast/threads.h"

namespace tensorf::inline linked::detail {

namespace {

/// A block fills a half to a quarter of a second-level cache, which is larger beside wider vectors.
/// It is deep rather than wide, because c is read and written once for each block.
constexpr Index kMostDepth = 512, kBlockWidth = 16 * kLanes;
constexpr Index kMostRows = 1024;    // that share a packing; it bounds the memory for their sums
constexpr Index kPieceRows = 48;     // of a, copied together if they must be: whole lines of aᵀ
constexpr Index kRowColumns = 4096;  // a few rows' sums of so many fit in the first-level cache

/// c = activation(alpha·a·b + beta·c + bias), with a bias for every element of c, or with none.
template <class T>
struct Product {
    View<T, 2> a, b, c, bias;
    Activation activation;
    float alpha, beta;

    /// If a must be copied, that is done again for each block across: so then they are wider.
    Index mostDepth() const {
        return std::is_same_v<T, float> && a.stride[1] == 1 ? kMostDepth : kMostDepth / 2;
    }
    Index blockWidth() const { return kBlockWidth * kMostDepth / mostDepth(); }
    bool hasBias() const { return bias.data != nullptr; }
    bool hasFewRows() const {
        return c.shape[0] <= kFewRows && (b.stride[0] == 1 || b.stride[1] == 1);
    }

    Product partAt(Index row, Index column, Index rows, Index columns) const {
        const Index depth = a.shape[1];
        return {part(a, row, 0, rows, depth),
                part(b, 0, column, depth, columns),
                part(c, row, column, rows, columns),
                hasBias() ? part(bias, row, column, rows, columns) : bias,
                activation,
                alpha,
                beta};
    }

    /// cᵀ = bᵀ·aᵀ
    Product turned() const {
        return {transposed(b), transposed(a), transposed(c), transposed(bias),
                activation,    alpha,         beta};
    }
};

/// The matrix itself, if it is of floats in contiguous rows, and otherwise `spare`.
template <class T>
Matrix itselfOr(View<T, 2> matrix, Matrix spare) {
    if constexpr (std::is_same_v<T, float>)
        if (matrix.stride[1] == 1) return matrix;
    return spare;
}

template <class T>
Matrix asFloats(View<T, 2> matrix, float* spare) {
    const Matrix floats = itselfOr(matrix, {spare, matrix.shape, {paddedRow(matrix.shape[1]), 1}});
    if (floats.data == spare) copyMatrix(floats, matrix);
    return floats;
}

/// sums = beta·c + bias. The sums may be c itself.
template <class T>
void startSums(const Product<T>& p, Matrix sums) {
    if (p.beta == 0 && p.hasBias()) return copyMatrix(sums, p.bias);
    if (p.beta != 0) copyMatrix(sums, p.c);
    for (Index row = 0; row < sums.shape[0]; ++row) {
        float* const out = &sums(row, 0);
        for (Index i = 0; i < sums.shape[1]; ++i) out[i] = p.beta == 0 ? 0 : p.beta * out[i];
        for (Index i = 0; i < sums.shape[1] && p.hasBias(); ++i) out[i] += p.bias(row, i);
    }
}

template <class T>
void finishSums(const Product<T>& p, Matrix sums) {
    activateRows(p.activation, sums);
    if (static_cast<void*>(sums.data) == p.c.data) return;
    p.c.stride[1] == 1 ? copyMatrix(p.c, sums) : copyMatrix(transposed(p.c), transposed(sums));
}

/// Panel after panel, each (depth, kTileWidth). Zeros fill the last vector.
template <class T>
void packPanels(View<T, 2> b, float* packed) {
    const auto [depth, columns] = b.shape;
    if (columns % kLanes != 0)
        std::fill_n(packed + columns / kTileWidth * kTileWidth * depth, depth * kTileWidth, 0.0f);
    // In the order of b's memory: a few of its rows at a time, or else whole columns.
    constexpr Index kBand = 32;
    const Index band = b.stride[1] == 1 ? kBand : depth;
    for (Index row = 0; row < depth; row += band)
        for (Index column = 0; column < columns; column += kTileWidth) {
            const View<T, 2> from = part(b, row, column, band, kTileWidth);
            copyMatrix(
                Matrix{packed + column * depth + row * kTileWidth, from.shape, {kTileWidth, 1}},
                from);
        }
}

/// Shares out among the tiles the lines of a matrix that will be read after them.
class Fetcher {
public:
    Fetcher() = default;

    template <class T>
    explicit Fetcher(View<T, 2> matrix) {
        if (matrix.stride[1] != 1) matrix = transposed(matrix);
        first_ = reinterpret_cast<const char*>(matrix.data);
        rows_ = matrix.shape[0], stride_ = matrix.stride[0] * Index{sizeof(T)};
        if (matrix.stride[1] == 1) bytes_ = matrix.shape[1] * Index{sizeof(T)};
    }

    Lines next(Index most) {
        if (at_ >= bytes_) return {};
        const Lines lines{first_ + row_ * stride_ + at_, stride_, std::min(rows_ - row_, most)};
        if ((row_ += lines.count) == rows_) row_ = 0, at_ += kLineBytes;
        return lines;
    }

private:
    const char* first_ = nullptr;
    Index rows_ = 0, stride_ = 0, bytes_ = 0, row_ = 0, at_ = 0;
};

/// y = alpha·x·block, or y += that, for a tile's rows.
void multiplyStrip(Matrix x, const float* packed, Matrix y, float alpha, bool add,
                   Fetcher& fetcher) {
    const auto [rows, depth] = x.shape;
    Block tile{.x = x.data,
               .xStride = x.stride[0],
               .weights = packed,
               .weightStride = kTileWidth,
               .depth = depth,
               .vectors = 0,
               .start = nullptr,
               .startStride = y.stride[0],
               .y = y.data,
               .yStride = y.stride[0],
               .scale = alpha};
    for (Index left = y.shape[1]; left > 0; left -= kTileWidth) {
        tile.vectors = ceilDiv(std::min(left, kTileWidth), kLanes);
        if (add) tile.start = tile.y;
        tile.ahead = fetcher.next(depth / kStepsPerLine);
        for (Index row = 0; row < rows; ++row)  // for the tile's end
            for (Index i = 0; i < tile.vectors * kLanes; i += kLineFloats)
                __builtin_prefetch(&y(row, 0) + (tile.y - y.data) + i);
        denseBlock(tile, 0, rows);
        tile.weights += depth * kTileWidth, tile.y += std::min(left, kTileWidth);
    }
}

/// A length for equal parts of at most `most`.
Index evenly(Index length, Index most) { return ceilDiv(length, ceilDiv(length, most)); }

/// One thread's memory, in floats: a block of b, a piece of a, and sums that c cannot hold.
struct Room {
    Index block, piece, sums;
    Index size() const { return block + piece + sums; }
};

template <class T>
void multiplyByBlocks(const Product<T>& p, const Room& room, float* packed) {
    const auto [m, n] = p.c.shape;
    const Index k = p.a.shape[1], depth = evenly(k, p.mostDepth());
    float* const piece = packed + room.block;
    const Matrix spare{piece + room.piece, p.c.shape, {paddedRow(n), 1}};
    const Matrix sums = n % kLanes == 0 ? itselfOr(p.c, spare) : spare;
    const bool starts = p.beta != 0 || p.hasBias();
    for (Index inner = 0; inner < k; inner += depth) {
        packPanels(part(p.b, inner, 0, depth, n), packed);
        for (Index first = 0; first < m; first += kPieceRows) {
            const bool down = first + kPieceRows < m;  // where the next piece is
            Fetcher fetcher;
            if (kFetchesAhead && (down || inner + depth < k))
                fetcher = Fetcher(part(p.a, down ? first + kPieceRows : 0,
                                       down ? inner : inner + depth, kPieceRows, depth));
            const Matrix x = asFloats(part(p.a, first, inner, kPieceRows, depth), piece);
            for (Index top = 0, rows = 0; top < x.shape[0]; top += rows) {
                rows = x.shape[0] - top < 2 * kTileRows ? x.shape[0] - top : kTileRows;
                const Matrix y = part(sums, first + top, 0, rows, n);
                if (inner == 0 && starts) startSums(p.partAt(first + top, 0, rows, n), y);
                multiplyStrip(part(x, top, 0, rows, depth), packed, y, p.alpha, inner > 0 || starts,
                              fetcher);
            }
            if (inner + depth >= k)
                finishSums(p.partAt(first, 0, kPieceRows, n), part(sums, first, 0, kPieceRows, n));
        }
    }
}

template <class T>
void multiplyByRows(const Product<T>& p, const Room& room, float* memory) {
    const auto [m, n] = p.c.shape;
    const Index k = p.a.shape[1], width = paddedRow(n);
    const Matrix products{memory, p.c.shape, {width, 1}},
        sums{memory + room.block + room.piece, p.c.shape, {width, 1}};
    std::fill_n(memory, m * width, 0.0f);
    for (Index inner = 0; inner < k; inner += kRowColumns)
        addFewRows(asFloats(part(p.a, 0, inner, m, kRowColumns), memory + room.block),
                   part(p.b, inner, 0, kRowColumns, n), products);
    startSums(p, sums);
    for (Index i = 0; i < m * width; i += kLanes)
        store(sums.data + i, multiplyAdd(p.alpha, load(memory + i), load(sums.data + i)));
    finishSums(p, sums);
}

/// A thread needs some tens of microseconds of work. With few rows that is reading b.
int threadsFor(Index m, Index n, Index k, int most) {
    const double shares = double(n) * double(k) * double(std::max<Index>(m, 8)) / (1 << 20);
    return shares < 2 ? 1 : int(std::min<double>(shares, most));
}

/// Cuts c into jobs. The order of each sum depends on the shape alone, and so does the result.
template <class T>
void multiply(Product<T> p, int mostThreads) {
    const bool byColumns = p.c.stride[1] != 1 && p.c.stride[0] == 1;
    // Only b is packed, so of a layer's weights and a small batch, the batch should be that.
    constexpr Index kSmallBatch = 64;
    const bool smallBatch =
        p.b.stride[0] == 1 && p.c.shape[0] <= kSmallBatch && p.c.shape[0] < p.c.shape[1];
    if (p.c.shape[0] > kFewRows && (byColumns || smallBatch || p.c.shape[1] <= kFewRows))
        p = p.turned();
    const Index m = p.c.shape[0], n = p.c.shape[1], k = p.a.shape[1];
    const bool few = p.hasFewRows();

    const int threads = threadsFor(m, n, k, mostThreads);
    Index down = ceilDiv(m, kMostRows), across = ceilDiv(n, few ? kRowColumns : p.blockWidth());
    while (down * across % threads != 0 && down * across < 8 * threads)
        ++(few || 2 * n / (across + 1) > m / down ? across : down);
    const Index rows = roundUp(ceilDiv(m, down), kTileRows),
                columns = roundUp(ceilDiv(n, across), kTileWidth);
    across = ceilDiv(n, columns);

    const Index depth = std::min(k, few ? kRowColumns : p.mostDepth()), height = std::min(m, rows);
    const bool inPlace = std::is_same_v<T, float> && p.c.stride[1] == 1 && n % kLanes == 0 && !few;
    const Room room{few ? m * paddedRow(columns) : depth * columns,
                    std::min(m, kPieceRows) * paddedRow(depth),
                    inPlace ? 0 : height * paddedRow(columns)};
    float* const memory = keptMemory<float>(threads * room.size(), 2);
    parallelFor(ceilDiv(m, rows) * across, threads, [&](Index job, int thread) {
        const Product<T> own = p.partAt(job / across * rows, job % across * columns, rows, columns);
        (few ? multiplyByRows<T> : multiplyByBlocks<T>)(own, room, memory + thread * room.size());
    });
}

template <class T>
void multiply(const Products<T>& one, const MatmulOptions& options, int threads) {
    const View<T, 2> bias{
        one.bias.shape[0] == 0 ? nullptr : one.bias.data, one.c.shape, {0, one.bias.stride[0]}};
    multiply(Product<T>{one.a, one.b, one.c, bias, one.activation, float(options.alpha),
                        float(options.beta)},
             threads);
}

/// A small b stays in the caches without being packed. The sums are the same as if it were.
bool multipliedAsItLies(const Products<float>& one, const MatmulOptions& options, int threads) {
    constexpr Index kSmallFloats = 1 << 16, kSmallRows = 256;
    const Matrix a = one.a, b = one.b, c = one.c;
    const auto [m, n] = c.shape;
    const Index k = a.shape[1];
    const bool isSmall = m > kFewRows && m <= kSmallRows && k <= kMostDepth &&
                         k * std::abs(b.stride[0]) <= kSmallFloats;
    const bool isPlain = a.stride[1] == 1 && b.stride[1] == 1 && c.stride[1] == 1 &&
                         n % kLanes == 0 && options.beta == 0 && !one.hasEpilogue();
    if (!isSmall || !isPlain || threadsFor(m, n, k, threads) > 1) return false;
    denseBlock({a.data, a.stride[0], b.data, b.stride[0], k, n / kLanes, nullptr, 0, c.data,
                c.stride[0], false, float(options.alpha)},
               0, m);
    return true;
}

}  // namespace

/*inline*/ void floatProduct(const Products<float>& one, const MatmulOptions& options,
                             int threads) {
    if (!multipliedAsItLies(one, options, threads)) multiply(one, options, threads);
}

/*inline*/ void halfProduct(const HalfProducts& one, const MatmulOptions& options, int threads) {
    std::visit([&](const auto& typed) { multiply(typed, options, threads); }, one);
}

}  // namespace tensorf::inline linked::detail
