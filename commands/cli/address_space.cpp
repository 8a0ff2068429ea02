// Under `ulimit -v`, OpenBLAS would never return: it asks for 128 MB for each thread that works for
// it, again and again until it gets them, and its own threads start to before main does.
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "commands/commands.h"
#include "fast/blas.h"
#include "fast/cpu.h"

namespace tensorf::inline linked::detail {

bool addressSpaceIsLimited() {
    rlimit limit{};
    return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

namespace {

#if defined(__linux__) && defined(OPENBLAS_VERSION)
/// Only the environment can tell OpenBLAS to start no threads, so the program starts again. This
/// runs before any library is ready, and so allocates nothing.
void restartWithoutBlasThreads(int /*argc*/, char** argv, char** environment) {
    static char setting[] = "OPENBLAS_NUM_THREADS=1";
    static char* changed[4096] = {setting};  // the first of a name counts
    if (!addressSpaceIsLimited() || (*environment && std::strcmp(*environment, setting) == 0))
        return;
    for (std::size_t i = 0; environment[i] != nullptr && i + 2 < std::size(changed); ++i)
        changed[i + 1] = environment[i];
    execve("/proc/self/exe", argv, changed);
}

[[gnu::used, gnu::section(".preinit_array")]] const auto kRestart = restartWithoutBlasThreads;
#endif

}  // namespace

void fitBlasIntoAddressSpace(bool isIndispensable) {
    if (!addressSpaceIsLimited()) return;
    // It keeps its buffer, so one product now is enough. The work needs room beside it too.
    constexpr std::size_t kRoom = 256 << 20;
    constexpr Index kSide = 256;  // a smaller product takes no buffer
    void* room = mmap(nullptr, kRoom, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room != MAP_FAILED) {
        munmap(room, kRoom);
        const Tensorf<2> a(kSide, kSide), c(kSide, kSide);
        return void(blasMatmul(view(a), view(a), view(c), {}));
    }
    if (isIndispensable) fail("BLAS needs 256 MB more than `ulimit -v` leaves; raise that limit");
    table(false).vendor.matmul = nullptr;
    if (blasIsFaster()) table(false).tuned.matmul = nullptr, table(false).tuned.affine = nullptr;
}

}  // namespace tensorf::inline linked::detail
