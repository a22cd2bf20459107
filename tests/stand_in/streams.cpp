// Streams, events and graphs. Each stream and event is a set of tasks: those that later work has to wait for.
#include "streams.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "hardware.hpp"
#include "settings.hpp"

using stand_in::Task;
using stand_in::Tasks;

struct CUstream_st {
  Tasks tail;
  Tasks captured_tail;
  bool is_captured = false;
};

struct CUevent_st {
  Tasks tail;
  bool is_captured = false;
  std::shared_ptr<double> seconds;  // Null unless it keeps the time.
};

/// Its tasks are patterns that never run. Each comes after its dependencies.
struct CUgraph_st {
  Tasks tasks;
};

struct CUgraphExec_st {
  Tasks tasks;
};

namespace stand_in {
namespace {

// Each queued graph posts its collectives into a pool of NCCL's, and the wait for room in it ignores an abort.
constexpr std::size_t most_queued_graphs_with_collectives = 8;

struct Capture {
  cudaStream_t origin;
  Tasks tasks;
  Tasks last_collective;
  std::set<cudaStream_t> streams;
  bool is_spoilt = false;
};

std::optional<Capture> capture;
Tasks last_collective;
std::deque<Tasks> graphs_with_collectives;

void append(Tasks& tasks, const Tasks& more) { tasks.insert(tasks.end(), more.begin(), more.end()); }

Tasks& tail_of(cudaStream_t stream) {
  if (stream == nullptr) broken_rule("the legacy stream was used");
  return stream->is_captured ? stream->captured_tail : stream->tail;
}

cudaError_t add_task(cudaStream_t stream, Work work, bool is_collective) {
  Tasks& tail = tail_of(stream);
  if (capture && !stream->is_captured) broken_rule("work went to a stream that was not forked into the capture");
  if (capture && !capture->last_collective.empty() && is_switched_on("STAND_IN_CAPTURE_FAILS"))
    return cudaErrorLaunchOutOfResources;

  const auto task = std::make_shared<Task>(Task{std::move(work), tail, is_collective});
  tail = {task};
  if (is_collective) {
    Tasks& previous = capture ? capture->last_collective : last_collective;
    append(task->dependencies, previous);
    previous = {task};
  }
  if (capture) {
    capture->tasks.push_back(task);
  } else {
    submit(task);
  }
  return cudaSuccess;
}

// The first question about unfinished work is always answered with "not yet".
cudaError_t query(const Tasks& tasks) {
  if (are_done(tasks)) return cudaSuccess;
  run_toward(tasks);
  return cudaErrorNotReady;
}

void collect_with_dependencies(const Tasks& tasks, std::set<const Task*>& found) {
  for (const auto& task : tasks) {
    if (found.insert(task.get()).second) collect_with_dependencies(task->dependencies, found);
  }
}

bool is_joined(const Capture& ended) {
  std::set<const Task*> awaited;
  collect_with_dependencies(ended.origin->captured_tail, awaited);
  return awaited.size() == ended.tasks.size();
}

// The copies depend on each other as the patterns do. Those that depend on no other come after `start`.
Tasks copy_tasks(const Tasks& patterns, const Tasks& start) {
  std::map<const Task*, std::shared_ptr<Task>> copy_of;
  Tasks copies;
  for (const auto& pattern : patterns) {
    const auto copy = std::make_shared<Task>(*pattern);
    for (auto& dependency : copy->dependencies) dependency = copy_of.at(dependency.get());
    if (copy->dependencies.empty()) copy->dependencies = start;
    copy_of[pattern.get()] = copy;
    copies.push_back(copy);
  }
  return copies;
}

// The launches of a graph can overlap, but not those of one chain of dependencies.
void print_longest_chain(const Tasks& patterns) {
  std::map<const Task*, int> chain_to;
  int longest = 0;
  for (const auto& pattern : patterns) {
    int before = 0;
    for (const auto& dependency : pattern->dependencies) before = std::max(before, chain_to.at(dependency.get()));
    chain_to[pattern.get()] = before + 1;
    longest = std::max(longest, before + 1);
  }
  std::fputs(muster::cat("a graph of ", patterns.size(), " launches, ", longest, " in its longest chain\n").c_str(),
             stderr);
}

// An event may still point to a pattern, but that must not keep a communicator in use.
void release_patterns(const Tasks& patterns) {
  for (const auto& pattern : patterns) pattern->work = nullptr;
}

void count_queued_graph(const Tasks& tasks) {
  std::erase_if(graphs_with_collectives, are_done);
  graphs_with_collectives.push_back(tasks);
  if (graphs_with_collectives.size() > most_queued_graphs_with_collectives)
    broken_rule("so many graphs with collectives are queued that an abort could hang");
}

}  // namespace

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  auto never_waiting = [work = std::move(work)] {
    work();
    return true;
  };
  return add_task(stream, std::move(never_waiting), false);
}

cudaError_t enqueue_collective(cudaStream_t stream, Work work) { return add_task(stream, std::move(work), true); }

cudaError_t refuse_if_capturing() {
  if (!capture) return cudaSuccess;
  capture->is_spoilt = true;
  return cudaErrorStreamCaptureUnsupported;
}

}  // namespace stand_in

using stand_in::capture;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned, int) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  if (stream->is_captured) stand_in::broken_rule("a stream was destroyed during its capture");
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  if (stream->is_captured) return stand_in::refuse_if_capturing();
  return stand_in::query(stream->tail);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  *event = new CUevent_st;
  if ((flags & cudaEventDisableTiming) == 0) (*event)->seconds = std::make_shared<double>();
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (event->seconds) stand_in::enqueue(stream, [seconds = event->seconds] { *seconds = stand_in::gpu_seconds(); });
  event->tail = stand_in::tail_of(stream);
  event->is_captured = stream->is_captured;
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  if (event->is_captured) return cudaErrorCapturedEvent;
  return stand_in::query(event->tail);
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  if (!start->seconds || !end->seconds) return cudaErrorInvalidResourceHandle;
  if (!stand_in::are_done(start->tail) || !stand_in::are_done(end->tail)) return cudaErrorNotReady;
  *milliseconds = static_cast<float>(1000 * (*end->seconds - *start->seconds));
  return cudaSuccess;
}

// Waiting for a captured event is what forks a stream into the capture.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  if (event->is_captured && !capture) return cudaErrorCapturedEvent;
  if (stream->is_captured && !event->is_captured) {
    capture->is_spoilt = true;
    return cudaErrorStreamCaptureIsolation;
  }
  if (event->is_captured) {
    stream->is_captured = true;
    capture->streams.insert(stream);
  }
  stand_in::append(stand_in::tail_of(stream), event->tail);
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  if (capture) return cudaErrorIllegalState;
  capture = {.origin = stream, .streams = {stream}};
  stream->is_captured = true;
  return cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  if (stream->is_captured)
    *status = capture->is_spoilt ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  if (!capture) return cudaErrorIllegalState;
  if (stream != capture->origin) return cudaErrorStreamCaptureUnmatched;
  const stand_in::Capture ended = *std::exchange(capture, std::nullopt);
  const bool joined = stand_in::is_joined(ended);
  for (cudaStream_t member : ended.streams) {
    member->is_captured = false;
    member->captured_tail.clear();
  }
  if (joined && !ended.is_spoilt) {
    *graph = new CUgraph_st{ended.tasks};
    return cudaSuccess;
  }
  *graph = nullptr;
  stand_in::release_patterns(ended.tasks);
  return ended.is_spoilt ? cudaErrorStreamCaptureInvalidated : cudaErrorStreamCaptureUnjoined;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  stand_in::release_patterns(graph->tasks);
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long) {
  if (stand_in::is_switched_on("STAND_IN_COUNTS_LAUNCHES")) stand_in::print_longest_chain(graph->tasks);
  *executable = new CUgraphExec_st{stand_in::copy_tasks(graph->tasks, {})};
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (executable == nullptr) return cudaErrorInvalidValue;
  if (stream->is_captured) return stand_in::refuse_if_capturing();
  if (executable->tasks.empty()) return cudaSuccess;
  stream->tail = stand_in::copy_tasks(executable->tasks, stream->tail);
  for (const auto& task : stream->tail) {
    if (task->is_collective) {
      stand_in::append(task->dependencies, stand_in::last_collective);
      stand_in::last_collective = {task};
    }
    stand_in::submit(task);
  }
  if (std::ranges::any_of(stream->tail, &Task::is_collective)) stand_in::count_queued_graph(stream->tail);
  return cudaSuccess;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
