#include "watch/sampler.hpp"

#include <random>

#include "base/random.hpp"
#include "watch/collective_counts.hpp"
#include "watch/python_process.hpp"

namespace muster {
namespace {

constexpr int recent_samples = 100;
constexpr Duration between_pulses = 500ms;

// Ranks start at different speeds, and that is no straggling.
bool is_starting(const Stack& stack) {
  return std::ranges::any_of(stack, [](const Frame& frame) {
    return frame.file.starts_with("<frozen importlib") || frame.function == "init_process_group";
  });
}

// A running mean, in which the new sample has this share of the weight.
void add_sample(Pace& pace, bool is_waiting, double weight) {
  pace.waiting_share += weight * ((is_waiting ? 1.0 : 0.0) - pace.waiting_share);
  ++pace.samples;
}

}  // namespace

class Sampler::Loop {
 public:
  Loop(WatchSettings settings, Watcher<Findings>::Shared& shared)
      : settings_(std::move(settings)), shared_(shared), calls_(settings_.signs) {}

  void run() {
    const auto start = Clock::now();
    auto next_search = start + 500ms;
    // A fixed rhythm might fall in step with the program's own.
    std::minstd_rand random(random_number());
    std::uniform_real_distribution<double> jitter(0.5, 1.5);
    while (true) {
      const auto age = std::chrono::floor<Duration>(Clock::now() - start);
      const Duration interval = std::clamp<Duration>(age / 300, 100ms, 1s);
      const auto next_sample = Clock::now() + std::chrono::floor<Duration>(interval * jitter(random));
      if (!shared_.pause_until(watched_.empty() ? next_search : next_sample)) return;
      if (Clock::now() >= next_search) {
        search();
        next_search = Clock::now() + std::clamp<Duration>(age / 10, 1s, 10s);
      }
      std::erase_if(watched_, [&](auto& entry) { return !is_alive(entry.second); });
      for (auto& [rank, watched] : watched_) {
        sample(rank, watched, interval);
        take_pulse(rank, watched);
      }
    }
  }

 private:
  struct Watched {
    pid_t pid;
    PythonProcess python;
    int failures = 0;
    fs::path counts_socket;
    std::optional<PulseRequest> pulse;
    Clock::time_point asked;
    std::int64_t collectives = 0;
    bool was_waiting = false;
    std::set<std::string> modules;  // Those that it has been seen to import.
  };

  static bool is_alive(const Watched& watched) { return watched.failures < 3; }

  void search() {
    for (std::size_t copy = 0; copy < settings_.copies.size(); ++copy) {
      const std::vector<RankProcesses> ranks = find_ranks(settings_.copies[copy], settings_.workers_folder);
      forget_earlier_program(copy, ranks);
      for (const RankProcesses& rank : ranks) {
        const auto known = watched_.find(rank.rank);
        const bool is_counted = known != watched_.end() && known->second.pid == rank.counted_pid;
        if (is_counted) known->second.counts_socket = rank.counts_socket;
        if (rank.rank < 0 || is_counted) continue;
        const pid_t pid = find_program(rank).process.pid;
        if (known == watched_.end() || known->second.pid != pid) watch(rank, copy, pid);
      }
    }
  }

  // A script may run programs in turn, and their ranks need not be the same.
  void forget_earlier_program(std::size_t copy, const std::vector<RankProcesses>& ranks) {
    const std::scoped_lock lock(shared_.mutex);
    const auto is_known = [this](const RankProcesses& rank) {
      const auto history = shared_.findings.histories.find(rank.rank);
      return history != shared_.findings.histories.end() &&
             std::ranges::count(rank.tree, history->second.pid, &ProcessInfo::pid) > 0;
    };
    if (ranks.empty() || ranks.front().rank < 0 || std::ranges::any_of(ranks, is_known)) return;
    std::erase_if(shared_.findings.histories, [copy](const auto& entry) { return entry.second.copy == copy; });
    const auto is_forgotten = [this](const auto& entry) { return !shared_.findings.histories.contains(entry.first); };
    std::erase_if(watched_, is_forgotten);
    std::erase_if(covered_, is_forgotten);
  }

  void watch(const RankProcesses& rank, std::size_t copy, pid_t pid) {
    watched_.erase(rank.rank);
    if (auto python = PythonProcess::open(pid))
      watched_.emplace(rank.rank,
                       Watched{.pid = pid, .python = std::move(*python), .counts_socket = rank.counts_socket});
    const std::scoped_lock lock(shared_.mutex);
    History& history = shared_.findings.histories[rank.rank];
    history.copy = copy;
    history.is_launched = rank.is_launched;
    history.pid = pid;
    history.stack.clear();
  }

  void sample(int rank, Watched& watched, Duration interval) {
    const std::optional<Stack> stack = watched.python.stack();
    watched.failures = stack ? 0 : watched.failures + 1;
    if (!stack) return;
    const bool is_waiting = calls_.wait_in(*stack, watched.pid) != RankWait::none;
    const std::scoped_lock lock(shared_.mutex);
    History& history = shared_.findings.histories[rank];
    const bool has_moved = *stack != history.stack;
    if (has_moved) history.still_since = Clock::now();
    // Without counts, the end of a wait is all that shows of a collective.
    if (has_moved && watched.was_waiting && watched.collectives == 0)
      shared_.findings.copies_with_collectives.insert(history.copy);
    watched.was_waiting = is_waiting;
    history.stack = *stack;
    const auto module = std::ranges::find(*stack, "<module>", &Frame::function);
    if (is_starting(*stack) && module != stack->end() && watched.modules.insert(module->file).second)
      shared_.findings.has_imported = true;
    if (stack->empty() || is_starting(*stack)) return;
    covered_[rank] += interval;
    add_sample(history.overall, is_waiting,
               static_cast<double>(interval.count()) / static_cast<double>(covered_[rank].count()));
    history.recent.samples = std::min(history.recent.samples, recent_samples - 1);
    add_sample(history.recent, is_waiting, 1.0 / (history.recent.samples + 1));
  }

  // An answer is not waited for, since it cannot come while the program holds the GIL.
  void take_pulse(int rank, Watched& watched) {
    const std::optional<std::int64_t> collectives = watched.pulse ? watched.pulse->answer() : std::nullopt;
    if (collectives) {
      watched.pulse.reset();
      const std::scoped_lock lock(shared_.mutex);
      if (std::exchange(watched.collectives, *collectives) != *collectives && *collectives > 0)
        shared_.findings.copies_with_collectives.insert(shared_.findings.histories[rank].copy);
    }
    if (watched.pulse || watched.counts_socket.empty() || Clock::now() < watched.asked + between_pulses) return;
    watched.asked = Clock::now();
    watched.pulse.emplace(watched.counts_socket);
  }

  WatchSettings settings_;
  Watcher<Findings>::Shared& shared_;
  WaitingCalls calls_;
  std::map<int, Watched> watched_;
  std::map<int, Duration> covered_;  // By rank: the time that its samples stand for.
};

Sampler::Sampler(WatchSettings settings)
    : watcher_([settings = std::move(settings)](auto& shared) { Loop(settings, shared).run(); }) {}

}  // namespace muster
