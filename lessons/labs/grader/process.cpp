// The function of lessons/labs/grader/process.h.
#include "lessons/labs/grader/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>

#include "tensor.h"

namespace tensorf::inline linked::detail::labs {

namespace {

constexpr std::size_t kMostOutput = 3000;
constexpr int kPatience = 20;  // a process that only waits gets this many times its seconds

void limit(int resource, rlim_t soft, rlim_t hard) {
    const rlimit both{soft, hard};
    setrlimit(resource, &both);
}

[[noreturn]] void beChild(Limits limits, int output, const std::function<void()>& work) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // a Ctrl-C reaches only the grader
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(output, STDOUT_FILENO), dup2(output, STDERR_FILENO);
    std::setvbuf(stdout, nullptr, _IONBF, 0);  // or a crash would lose what came before it
    const rlim_t bytes = rlim_t(limits.gibibytes) << 30;
    limit(RLIMIT_CPU, limits.seconds, limits.seconds + 1);
    limit(RLIMIT_AS, bytes, bytes);
    limit(RLIMIT_FSIZE, 1 << 28, 1 << 28);
    limit(RLIMIT_CORE, 0, 0);
    [&]() noexcept { work(); }();  // an exception must not unwind into the grader's own code
    _exit(0);
}

/// Waits briefly for more output, and says whether there was any.
bool readSome(int from, std::string& output) {
    constexpr int kMilliseconds = 5;
    pollfd waiting{from, POLLIN, 0};
    if (poll(&waiting, 1, kMilliseconds) <= 0) return false;
    char part[1 << 16];
    const Index bytes = read(from, part, sizeof part);
    if (bytes > 0) output.append(part, std::min<std::size_t>(bytes, kMostOutput - output.size()));
    return bytes > 0;
}

bool hasEnded(pid_t child) {
    siginfo_t news{};
    return waitid(P_PID, child, &news, WEXITED | WNOHANG | WNOWAIT) != 0 || news.si_pid != 0;
}

}  // namespace

Ending runLimited(Limits limits, const std::function<void()>& work) {
    std::cout.flush();
    int ends[2];
    const pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) fail("cannot start a process: ", std::strerror(errno));
    if (child == 0) beChild(limits, ends[1], work);
    setpgid(child, child);

    using Clock = std::chrono::steady_clock;
    const auto deadline = Clock::now() + std::chrono::seconds(kPatience * limits.seconds);
    Ending ending;
    while (!hasEnded(child) && !(ending.timedOut = Clock::now() > deadline))
        readSome(ends[0], ending.output);
    kill(-child, SIGKILL);
    int status = 0;
    waitpid(child, &status, 0);
    while (ending.output.size() < kMostOutput && readSome(ends[0], ending.output)) {
    }
    close(ends[0]), close(ends[1]);

    if (ending.output.size() == kMostOutput) ending.output += "\n(and more)";
    if (WIFEXITED(status)) ending.status = WEXITSTATUS(status);
    if (WIFSIGNALED(status)) ending.signal = WTERMSIG(status);
    ending.timedOut |= ending.signal == SIGXCPU;
    return ending;
}

}  // namespace tensorf::inline linked::detail::labs
