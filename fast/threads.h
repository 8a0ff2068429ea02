// Threads for the CPU's kernels: OpenMP's if the build has it, else only the caller's.
#pragma once

#include "tensor.h"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace tensorf::inline linked::detail {

#ifdef _OPENMP

inline int threadCount() { return omp_in_parallel() ? 1 : omp_get_max_threads(); }
inline void setThreadCount(int count) { omp_set_num_threads(count); }

/// Calls work(job, thread) for every job. A thread takes the next job when it is free, so one
/// that the system interrupts holds up no other.
template <class Work>
void parallelFor(Index jobs, int threads, const Work& work) {
    if (threads == 1) {  // even a team of one costs a microsecond to start
        for (Index job = 0; job < jobs; ++job) work(job, 0);
        return;
    }
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (Index job = 0; job < jobs; ++job) work(job, omp_get_thread_num());
}

#else

inline int threadCount() { return 1; }
inline void setThreadCount(int /*count*/) {}

template <class Work>
void parallelFor(Index jobs, int /*threads*/, const Work& work) {
    for (Index job = 0; job < jobs; ++job) work(job, 0);
}

#endif

}  // namespace tensorf::inline linked::detail
