// What a student's code may call, in the place of kernels.cu and of the earlier steps of week 2.
// So the labs need no BLAS, and no exercise needs another to be solved.
#pragma once

namespace tensorf::inline linked::detail::labs {

/// The step of lessons/cpu_matmul that is being checked. It may call only those before it.
inline int checkedStep = 0;

}  // namespace tensorf::inline linked::detail::labs
