#include "watch/look.hpp"

#include <thread>

#include "watch/collective_counts.hpp"
#include "watch/gauges.hpp"

namespace muster {
namespace {

using State = WorkerSnapshot::State;

constexpr int further_looks = 3;
constexpr Duration between_looks = 150ms;

State state_of(const ProcessInfo& process) {
  if (process.state == 'R') return State::running;
  if (process.state == 'D') return State::blocked;
  if (process.state == 'T' || process.state == 't') return State::stopped;
  return State::sleeping;
}

// After the script has ended, Python waits for its threads and runs its exit handlers.
bool has_left_script(const std::optional<Stack>& stack) {
  if (!stack) return false;
  if (stack->empty()) return true;
  const std::string& outermost = stack->back().function;
  return outermost != "<module>" && outermost != "_run_module_as_main" && outermost != "_bootstrap";
}

bool waits_for_threads_at_exit(const std::optional<Stack>& stack) {
  return stack && !stack->empty() && stack->back().function == "_shutdown" &&
         stack->back().file.ends_with("/threading.py");
}

class RankLook {
 public:
  RankLook(RankProcesses rank, WaitingCalls& calls)
      : rank_(std::move(rank)), program_(find_program(rank_)), focus_(find_busy_helper(rank_, program_)) {
    const ProcessInfo& process = focus_.process;
    worker_.rank = rank_.rank;
    worker_.is_launched = rank_.is_launched;
    worker_.pid = program_.process.pid;
    worker_.state = state_of(program_.process) == State::stopped ? State::stopped : state_of(process);
    worker_.stack = focus_.stack.value_or(Stack{});
    worker_.helper = focus_.helper;
    const RankWait wait = calls.wait_in(worker_.stack, process.pid);
    worker_.is_waiting = wait != RankWait::none;
    worker_.is_in_collective = wait == RankWait::collective;
    worker_.is_exiting = waits_for_threads_at_exit(program_.stack);
    worker_.usage.memory_bytes = memory_of(rank_);
    if (worker_.state == State::blocked || (worker_.state == State::sleeping && worker_.stack.empty()))
      worker_.kernel_wait = kernel_wait(process.pid);
  }

  void ask_for_counts() { request_.emplace(rank_.counts_socket); }

  void look_again() {
    const std::optional<ProcessInfo> process = process_info(focus_.process.pid);
    if (!process || process->has_ended()) return;
    if (worker_.state == State::blocked && state_of(*process) != State::blocked) worker_.state = state_of(*process);
    const RankProcesses alone{.tree = {*process}};
    Focus again = find_program(alone);
    if (focus_.is_thread) again = find_busy_helper(alone, again);
    if (again.stack && focus_.stack && *again.stack != *focus_.stack) worker_.is_moving = true;
  }

  void read_counts(Clock::time_point deadline) {
    CountsRequest::Answer answer = request_->answer(deadline);
    worker_.groups = std::move(answer.groups);
    worker_.handled_exception = std::move(answer.handled_exception);
  }

  [[nodiscard]] Sighting result(std::size_t copy, const std::map<int, Sampler::History>& histories) const {
    Sighting sighting{copy, worker_, has_left_script(program_.stack)};
    const auto history = histories.find(rank_.rank);
    if (history == histories.end() || worker_.is_moving || worker_.stack.empty()) return sighting;
    // The sampler's stack also has the frames from before a fork.
    const Stack& sampled = history->second.stack;
    const Stack& now = *program_.stack;
    if (sampled.size() >= now.size() && std::equal(now.begin(), now.end(), sampled.begin()))
      sighting.worker.still_for = std::chrono::floor<Duration>(Clock::now() - history->second.still_since);
    return sighting;
  }

 private:
  RankProcesses rank_;
  Focus program_;
  Focus focus_;
  WorkerSnapshot worker_;
  std::optional<CountsRequest> request_;
};

}  // namespace

Look take_look(const WatchSettings& settings, Depth depth, const std::map<int, Sampler::History>& histories) {
  WaitingCalls calls(settings.signs);
  std::vector<std::pair<std::size_t, RankLook>> ranks;
  for (std::size_t copy = 0; copy < settings.copies.size(); ++copy) {
    for (RankProcesses& rank : find_ranks(settings.copies[copy], settings.workers_folder))
      ranks.emplace_back(copy, RankLook(std::move(rank), calls));
  }
  Look look;
  if (depth == Depth::evidence && !ranks.empty()) {
    const auto deadline = Clock::now() + 1s;
    for (auto& [copy, rank] : ranks) rank.ask_for_counts();
    for (int done = 0; done < further_looks; ++done) {
      std::this_thread::sleep_for(between_looks);
      for (auto& [copy, rank] : ranks) rank.look_again();
    }
    if (settings.nccl_monitor) look.monitored = ask_nccl_monitor(*settings.nccl_monitor);
    for (auto& [copy, rank] : ranks) rank.read_counts(deadline);
  }
  for (const auto& [copy, rank] : ranks) {
    look.ranks.push_back(rank.result(copy, histories));
    if (depth == Depth::states) look.ranks.back().worker.stack.clear();
  }
  return look;
}

}  // namespace muster
