// The kernel of block.cuh, for any GPU from sm_80 on.
#include "fast/mlp/block.cuh"

namespace tensorf::inline linked::detail::gpu::mlp {

int compiledFor() {
    cudaFuncAttributes compiled{};
    CHECKED(cudaFuncGetAttributes(&compiled, blockKernel<Arithmetic::Half, 1, Single>));
    return compiled.ptxVersion;
}

bool runPortable(const Program& program, int rowsInBlock, const Pass& pass) {
    return withArithmetic(pass, [&]<Arithmetic kArithmetic>(const auto& rows) {
        return (rowsInBlock > kRows &&
                runOnBlocks<kArithmetic, 2, Single>(program, rows, pass.stream)) ||
               runOnBlocks<kArithmetic, 1, Single>(program, rows, pass.stream);
    });
}

}  // namespace tensorf::inline linked::detail::gpu::mlp
