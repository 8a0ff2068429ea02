// Threads for the CPU's kernels. OpenMP says how many there may be, and without it there is only
// the caller. But the threads are our own: OpenMP's wait for all of their team, which on a busy
// machine takes milliseconds, and they survive neither fork nor dlclose.
#pragma once

#include "fast/float_mode.h"

#ifdef _OPENMP
#include <omp.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#endif

namespace tensorf::inline linked::detail {

#ifdef _OPENMP

inline int threadCount() { return omp_in_parallel() ? 1 : omp_get_max_threads(); }
inline void setThreadCount(int count) { omp_set_num_threads(count); }

/// Helpers for one caller at a time. The caller takes jobs too, and waits only for those that a
/// helper has begun, so a helper that gets no core holds up nobody.
class Pool {
public:
    struct Task {
        void (*run)(const void* work, Index job, int thread);
        const void* work;
        Index jobs;
        std::uint64_t mode = floatMode();
    };

    const pid_t process = getpid();  // a forked child has the pool, but none of its threads

    ~Pool() {
        announce([&] { closing_ = true; });
        for (std::thread& helper : helpers_) helper.join();
    }

    void run(const Task& task, int threads) {
        try {
            while (std::ssize(helpers_) < threads - 1)
                helpers_.emplace_back([this, thread = int(helpers_.size()) + 1] { help(thread); });
        } catch (const std::system_error&) {
            threads = int(helpers_.size()) + 1;  // the system allows no more
        }
        task_ = task, threads_ = threads, unfinished_ = task.jobs;
        announce([&] { ticket_ = ((ticket_ >> 32) + 1) % INT32_MAX << 32 | task.jobs; });
        takeJobs(0);
        await([&] { return unfinished_ == 0; });
        if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    }

private:
    void help(int thread) {
        while (!closing_) {
            const Index round = ticket_ >> 32;
            takeJobs(thread);
            await([&] { return closing_ || ticket_ >> 32 != round; });
        }
    }

    void takeJobs(int thread) {
        for (Index ticket = ticket_; (ticket & kLeft) != 0 && thread < threads_; ticket = ticket_) {
            if (!ticket_.compare_exchange_weak(ticket, ticket - 1)) continue;
            // The caller now waits for this job, so the task stays as it is.
            if (thread > 0) setFloatMode(task_.mode);
            try {
                task_.run(task_.work, task_.jobs - (ticket & kLeft), thread);
            } catch (...) {
                announce([&] { error_ = std::current_exception(); });
            }
            if (--unfinished_ == 0 && thread > 0) announce([] {});
        }
    }

    template <class Change>
    void announce(const Change& change) {
        const std::scoped_lock lock(mutex_);
        change();
        changed_.notify_all();
    }

    /// Waking takes longer than a small job, so a thread looks for a while before it sleeps.
    template <class Ready>
    void await(const Ready& ready) {
        using Clock = std::chrono::steady_clock;
        for (const auto end = Clock::now() + std::chrono::microseconds(100); Clock::now() < end;)
            if (ready()) return;
        std::unique_lock lock(mutex_);
        changed_.wait(lock, ready);
    }

    static constexpr Index kLeft = 0xffffffff;
    std::atomic<Index> ticket_ = 0;  // │ the round's number │ jobs that nobody has taken │
    std::atomic<Index> unfinished_ = 0;
    std::atomic<int> threads_ = 0;
    std::atomic<bool> closing_ = false;
    Task task_{};
    std::exception_ptr error_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<std::thread> helpers_;
};

/// Returns false, with nothing done, if another caller has the pool or the program is ending.
inline bool runOnPool(const Pool::Task& task, int threads) {
    static std::atomic<Pool*> idle = new Pool;
    static const struct Closer {
        ~Closer() {  // at the end of the program, or when its library is unloaded
            Pool* pool = idle.exchange(nullptr);
            if (pool != nullptr && pool->process == getpid()) delete pool;
        }
    } kCloser;

    Pool* taken = idle.exchange(nullptr);
    if (taken == nullptr) return false;
    const auto giveBack = [](Pool* pool) { idle = pool; };
    const std::unique_ptr<Pool, decltype(giveBack)> pool(
        taken->process == getpid() ? taken : new Pool, giveBack);
    pool->run(task, threads);
    return true;
}

#else

inline int threadCount() { return 1; }
inline void setThreadCount(int /*count*/) {}

#endif

/// Calls work(job, thread) for every job, with a thread below `threads`. A thread takes the next
/// job when it is free. There are fewer than 2³² jobs.
template <class Work>
void parallelFor(Index jobs, [[maybe_unused]] int threads, const Work& work) {
#ifdef _OPENMP
    const auto run = [](const void* given, Index job, int thread) {
        (*static_cast<const Work*>(given))(job, thread);
    };
    if (threads > 1 && jobs > 1 && runOnPool({run, &work, jobs}, threads)) return;
#endif
    for (Index job = 0; job < jobs; ++job) work(job, 0);
}

}  // namespace tensorf::inline linked::detail
