// Streams, with their events and captures. Every job is done at once, which is one of the orders
// that a GPU might choose. Beside that we keep the order that CUDA promises, and a modelled time:
// each stream, each event and the host have a Moment, and to wait for something is to join its
// moment.
#include "emulator/streams.h"

#include <chrono>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "emulator/graphs.h"
#include "emulator/replay.h"
#include "emulator/report.h"

using namespace tensorf::detail::emulator;

struct CUstream_st {
    std::size_t number = 0;
    unsigned flags = 0;
    int priority = 0;
    Moment last{};
    std::shared_ptr<CUgraph_st> ownCapture{};
    std::weak_ptr<CUgraph_st> capture{};  // its own, or one that an event has drawn it into
};

struct CUevent_st {
    unsigned flags = 0;
    Moment moment{};
    std::weak_ptr<CUgraph_st> capture{};
    std::int64_t jobsBefore = -1;  // in all streams; -1 until it is recorded
    std::chrono::steady_clock::time_point realTime{};
};

namespace tensorf::inline linked::detail::emulator {

namespace {

constexpr int kGreatestPriority = -5;

/// A GPU has one of these for kernels, and one for copies in each direction.
class Engine {
public:
    /// Takes the first free stretch that is long enough, and returns its start.
    double book(double earliest, double seconds) {
        auto next = busy_.upper_bound(earliest);
        for (; next != busy_.end() && next->second < earliest + seconds; ++next)
            earliest = next->first;
        auto before = busy_.extract(earliest);
        busy_[earliest + seconds] = before ? before.mapped() : earliest;
        if (busy_.size() > kMostStretches) busy_.erase(busy_.begin());
        return earliest;
    }

private:
    static constexpr std::size_t kMostStretches = 4096;
    std::map<double, double> busy_;  // from each stretch's end to its start
};

struct Queues {
    CUstream_st legacy;             // the null stream
    std::set<const void*> handles;  // of the streams, events and graphs that exist
    std::size_t streams = 1;
    std::int64_t jobs = 0;
    Moment host;  // one for all its threads, since we cannot see how they wait for each other
    Moment blocking, everything;  // after the streams that the null stream waits for; after all
    Engine kernels, uploads, downloads;
};

Queues& queues() {
    static Queues& all = *new Queues;  // never destroyed: static objects have streams too
    return all;
}

struct Running : Job {
    bool hostWaits = false;
    std::vector<CUgraphNode_st> children, tails;  // what its kernel has launched
};
Running* runningJob = nullptr;

/// Null if the handle is no stream's.
CUstream_st* streamOf(cudaStream_t handle) {
    static thread_local cudaStream_t perThread = nullptr;
    if (handle == cudaStreamPerThread || (handle == nullptr && nullStreamIsPerThread)) {
        if (perThread == nullptr) cudaStreamCreate(&perThread);
        return perThread;
    }
    if (handle == nullptr || handle == cudaStreamLegacy) return &queues().legacy;
    return queues().handles.contains(handle) ? handle : nullptr;
}

cudaError_t refuseHandle() {
    return refuse(cudaErrorInvalidResourceHandle,
                  "the stream, event or graph was never created, or has been destroyed");
}

cudaError_t withStream(cudaStream_t handle, const std::function<cudaError_t(CUstream_st&)>& use) {
    const Lock lock;
    CUstream_st* stream = streamOf(handle);
    return stream != nullptr ? use(*stream) : refuseHandle();
}

/// The null stream waits for the blocking streams, and they wait for it.
Moment& arrive(CUstream_st& stream) {
    stream.last.join(queues().host);
    if (&stream == &queues().legacy) stream.last.join(queues().blocking);
    if ((stream.flags & cudaStreamNonBlocking) == 0) stream.last.join(queues().legacy.last);
    return stream.last;
}

void advance(CUstream_st& stream, const Moment& to) {
    stream.last.join(to);
    queues().everything.join(to);
    if ((stream.flags & cudaStreamNonBlocking) == 0) queues().blocking.join(to);
}

cudaError_t waitFor(const Moment& moment) {
    if (running != nullptr)
        fault("unsupported",
              "since CUDA 12 a kernel cannot wait for its launches; launch what follows into "
              "cudaStreamTailLaunch");
    queues().host.join(moment);
    if (watcher != nullptr) watcher->hostReached(queues().host);
    return stickyError();  // this is where a program learns that a kernel has failed
}

/// Only a launch fills in lastLaunch().kernel, which is how we tell it from a library's call.
cudaError_t runWork(const CUgraphNode_st& node, Job& job) {
    const void* earlier = std::exchange(lastLaunch().kernel, nullptr);
    const cudaError_t status = withGpuStatus(node.work);
    if (lastLaunch().kernel == nullptr) return endStreak(), lastLaunch().kernel = earlier, status;
    if (watcher != nullptr) job.footprints = lastLaunch().footprints;
    spend({});
    return status;
}

/// What the node's kernel launches goes onto `later`, where the last is the next to run.
cudaError_t runOne(CUstream_st& stream, const CUgraphNode_st& node,
                   std::vector<CUgraphNode_st>& later) {
    if (ownMain && stickyError() != cudaSuccess) return waitFor(queues().everything);
    const OnDevice onDevice;
    Running job;
    job.stream = stream.number, job.end = arrive(stream);
    job.end.jobs.resize(std::max(job.end.jobs.size(), stream.number + 1));
    ++job.end.jobs[stream.number], ++queues().jobs;
    struct Scope {
        Running* outer;
        ~Scope() { runningJob = outer; }
    } const scope{std::exchange(runningJob, &job)};

    const cudaError_t status = runWork(node, job);
    advance(stream, job.end);
    if (watcher != nullptr) watcher->add(job);
    if (job.hostWaits) waitFor(job.end);
    later.insert(later.end(), job.tails.rbegin(), job.tails.rend());
    later.insert(later.end(), job.children.rbegin(), job.children.rend());
    return status;
}

cudaError_t run(CUstream_st& stream, const CUgraphNode_st& node) {
    std::vector<CUgraphNode_st> later;
    const cudaError_t status = runOne(stream, node, later);
    while (!later.empty()) {
        const CUgraphNode_st next = std::move(later.back());
        later.pop_back();
        runOne(stream, next, later);
    }
    return status;
}

cudaError_t submit(CUstream_st& stream, const CUgraphNode_st& node) {
    if (const auto graph = stream.capture.lock()) return graph->add(node), cudaSuccess;
    return run(stream, node);
}

}  // namespace

// ---- Jobs ----

cudaError_t enqueue(cudaStream_t handle, cudaGraphNodeType type,
                    const std::function<cudaError_t()>& work) {
    if (running != nullptr) {
        const Lock lock;
        (handle == cudaStreamTailLaunch ? runningJob->tails : runningJob->children)
            .push_back({type, work});
        return cudaSuccess;
    }
    return withStream(handle, [&](CUstream_st& stream) {
        if (stream.capture.expired() && type == cudaGraphNodeTypeKernel) countLaunch();
        return submit(stream, {type, work});
    });
}

void hostAccess(cudaStream_t, const void* address, std::size_t bytes, bool writes,
                const char* what) {
    if (watcher == nullptr || runningJob == nullptr || bytes == 0) return;
    runningJob->name = what;
    runningJob->footprints.push_back({Address(address), Address(address) + bytes, writes, kNoSite});
}

void speakToHost() {
    didMoreThanStore = true;
    if (runningJob != nullptr) runningJob->speaksToHost = true;
}

void makeHostWait() { runningJob->hostWaits = true; }

void spend(const Work& work) {
    if (modelledSeconds == nullptr) return;
    const double seconds = modelledSeconds(work);
    if (runningJob == nullptr) return;
    double share = 1;  // of the engine: a small grid leaves room for other streams' kernels
    if (work.kind == Work::kLaunch) {
        constexpr double kBlocksThatFill = 132;  // an H100's multiprocessors
        const dim3 grid = lastLaunch().blocks;
        share = std::min(1.0, double(grid.x) * grid.y * grid.z / kBlocksThatFill);
    }
    Engine& engine = work.kind == Work::kCopyToDevice ? queues().uploads
                     : work.kind == Work::kCopyToHost ? queues().downloads
                                                      : queues().kernels;
    double& clock = runningJob->end.seconds;
    clock = engine.book(clock, seconds * share) + seconds;
    if (work.pageable) queues().host.seconds = clock;  // the host itself moves these bytes
}

// ---- Waits and events ----

cudaError_t waitForStream(cudaStream_t handle) {
    return withStream(handle, [](CUstream_st& stream) {
        if (stream.capture.expired()) return waitFor(arrive(stream));
        return refuse(cudaErrorStreamCaptureUnsupported,
                      "a stream cannot wait while it is capturing");
    });
}

cudaError_t record(cudaEvent_t event, cudaStream_t handle) {
    return withStream(handle, [&](CUstream_st& stream) {
        if (!queues().handles.contains(event)) return refuseHandle();
        *event = {event->flags, {}, stream.capture};
        if (!stream.capture.expired()) return cudaSuccess;
        advance(stream, event->moment = arrive(stream));
        event->jobsBefore = queues().jobs, event->realTime = std::chrono::steady_clock::now();
        return cudaSuccess;
    });
}

cudaError_t timeBetween(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    const Lock lock;
    if (!queues().handles.contains(start) || !queues().handles.contains(end)) return refuseHandle();
    if (start->jobsBefore < 0 || end->jobsBefore < 0 ||
        ((start->flags | end->flags) & cudaEventDisableTiming) != 0)
        return refuse(cudaErrorInvalidResourceHandle,
                      "an event was not recorded, or has no timing");
    for (std::size_t stream = 0; stream < end->moment.jobs.size(); ++stream)
        if (end->moment.jobs[stream] > queues().host.jobsOf(stream))
            return waitFor(end->moment),  // so that a program that tries again succeeds
                   refuse(cudaErrorNotReady, "cudaEventSynchronize belongs before it");

    if (modelledSeconds == nullptr) return *milliseconds = NAN, cudaSuccess;
    if (start->jobsBefore == end->jobsBefore && start->moment.seconds == end->moment.seconds) {
        // The program is timing host code, and for that there is a real clock.
        *milliseconds =
            std::chrono::duration<float, std::milli>(end->realTime - start->realTime).count();
        return cudaSuccess;
    }
    if (static bool said = false; !std::exchange(said, true))
        std::fputs(
            "emulator: the times between events come from a model of a GPU; none was measured\n",
            stderr);
    return *milliseconds = float(1000 * (end->moment.seconds - start->moment.seconds)), cudaSuccess;
}

cudaError_t waitForEvent(cudaEvent_t event) {
    return Lock(), queues().handles.contains(event) ? waitFor(event->moment) : refuseHandle();
}

cudaError_t orderAfter(cudaStream_t handle, cudaEvent_t event) {
    return withStream(handle, [&](CUstream_st& stream) {
        if (!queues().handles.contains(event)) return refuseHandle();
        if (!event->capture.expired()) stream.capture = event->capture;
        arrive(stream).join(event->moment);
        return advance(stream, stream.last), cudaSuccess;
    });
}

cudaError_t destroy(cudaEvent_t event) {
    return Lock(), queues().handles.erase(event) > 0 ? (delete event, cudaSuccess) : refuseHandle();
}

cudaError_t destroy(cudaStream_t stream) {
    return Lock(),
           queues().handles.erase(stream) > 0 ? (delete stream, cudaSuccess) : refuseHandle();
}

/// The function may tell the host that the stream has come this far, so it counts as a wait.
cudaError_t callHost(cudaStream_t stream, cudaHostFn_t function, void* data) {
    return enqueue(stream, cudaGraphNodeTypeHost, [=] {
        waitFor({runningJob->end.jobs, 0});
        return function(data), cudaSuccess;
    });
}

// ---- Graphs ----

cudaGraph_t copyOf(const CUgraph_st& graph) {
    auto* const copy = new CUgraph_st(graph);
    return Lock(), queues().handles.insert(copy), copy;
}

cudaError_t requireGraph(cudaGraph_t graph) {
    return Lock(), queues().handles.contains(graph) ? cudaSuccess : refuseHandle();
}

cudaError_t launchGraph(cudaGraphExec_t graph, cudaStream_t handle) {
    return withStream(handle, [&](CUstream_st& stream) {
        if (!queues().handles.contains(graph)) return refuseHandle();
        const OnDevice onDevice;
        if (stream.capture.expired()) countLaunch();
        for (const CUgraphNode_st& node : graph->nodes)
            if (const cudaError_t status = submit(stream, node)) return status;
        return cudaSuccess;
    });
}

cudaError_t destroy(cudaGraph_t graph) {
    return Lock(), queues().handles.erase(graph) > 0 ? (delete graph, cudaSuccess) : refuseHandle();
}

cudaError_t beginCapture(cudaStream_t handle) {
    return withStream(handle, [](CUstream_st& stream) {
        if (&stream == &queues().legacy)
            return refuse(cudaErrorStreamCaptureUnsupported, "the null stream cannot capture");
        if (!stream.capture.expired())
            return refuse(cudaErrorIllegalState, "the stream is capturing already");
        return stream.capture = stream.ownCapture = std::make_shared<CUgraph_st>(), cudaSuccess;
    });
}

cudaError_t endCapture(cudaStream_t handle, cudaGraph_t* graph) {
    return withStream(handle, [&](CUstream_st& stream) {
        if (!stream.ownCapture)
            return refuse(cudaErrorIllegalState, "this stream began no capture");
        return *graph = copyOf(*std::exchange(stream.ownCapture, nullptr)), cudaSuccess;
    });
}

}  // namespace tensorf::inline linked::detail::emulator

cudaError_t cudaDeviceSynchronize() { return Lock(), waitFor(queues().everything); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
    if (ownMain && (flags & cudaEventDisableTiming) == 0) wantsTraffic = true;  // for the model
    return Lock(), queues().handles.insert(*event = new CUevent_st{flags}), cudaSuccess;
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned) {
    return enqueue(stream, cudaGraphNodeTypeHost, [=] {
        return callback(stream, waitFor({runningJob->end.jobs, 0}), data), cudaSuccess;
    });
}

// ---- Streams ----

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int priority) {
    const Lock lock;
    *stream =
        new CUstream_st{queues().streams++, flags, std::clamp(priority, kGreatestPriority, 0)};
    return queues().handles.insert(*stream), cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = kGreatestPriority;
    return cudaSuccess;
}

cudaError_t cudaStreamGetPriority(cudaStream_t handle, int* priority) {
    return withStream(handle,
                      [&](auto& stream) { return *priority = stream.priority, cudaSuccess; });
}

cudaError_t cudaStreamGetFlags(cudaStream_t handle, unsigned* flags) {
    return withStream(handle, [&](auto& stream) { return *flags = stream.flags, cudaSuccess; });
}

// ---- Graphs ----

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
    return withStream(handle, [&](CUstream_st& stream) {
        return *status = cudaStreamCaptureStatus(!stream.capture.expired()), cudaSuccess;
    });
}
