// Step 7's operands: copies that are rounded to F16, and padded with zeros to whole tiles. The copy
// costs a pass over each matrix, and frees the product's loop from every edge and misalignment.
#pragma once

#include <cuda_fp16.h>

#include "fast/scratch.cuh"
#include "lessons/gpu_matmul/tiles.cuh"

namespace tensorf::inline linked::detail::lessons {

/// `to` is (height, width), and a thread makes four of its values.
template <class Half>
__global__ void roundKernel(const float* from, Index rows, Index columns, Half* to, Index height,
                            Index width) {
    struct alignas(8) Four {
        Half values[4];
    };
    for (Index item = 4 * gpu::firstItem(); item < height * width; item += 4 * gpu::itemStep()) {
        const Index row = item / width, column = item % width;
        Four four;
        for (int i = 0; i < 4; ++i)
            four.values[i] = Half(valueOrZero(from, rows, columns, row, column + i));
        *reinterpret_cast<Four*>(to + item) = four;
    }
}

class PaddedHalves {
public:
    /// The width must be a multiple of four.
    PaddedHalves(const float* from, Index rows, Index columns, Index height, Index width)
        : memory_(height * width * sizeof(__half), nullptr) {
        const gpu::Grid grid = gpu::threadPerItem(height * width / 4, nullptr);
        CHECKED(gpu::launch(roundKernel<__half>, grid, from, rows, columns, data(), height, width));
    }
    __half* data() const { return static_cast<__half*>(memory_.data()); }

private:
    gpu::Scratch memory_;  // freed in the stream's order: after the kernels that read it
};

}  // namespace tensorf::inline linked::detail::lessons
