#include "watch/sampler.hpp"

#include <condition_variable>
#include <mutex>
#include <random>

#include "base/random.hpp"
#include "base/thread.hpp"
#include "watch/python_process.hpp"

namespace muster {
namespace {

constexpr int recent_samples = 100;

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

struct Sampler::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  bool is_over = false;
  std::map<int, History> histories;
};

class Sampler::Loop {
 public:
  Loop(WatchSettings settings, std::shared_ptr<Shared> shared)
      : settings_(std::move(settings)), shared_(std::move(shared)), calls_(settings_.signs) {}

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
      if (!pause_until(watched_.empty() ? next_search : next_sample)) return;
      if (Clock::now() >= next_search) {
        search();
        next_search = Clock::now() + std::clamp<Duration>(age / 10, 1s, 10s);
      }
      std::erase_if(watched_, [&](auto& entry) { return !is_alive(entry.second); });
      for (auto& [rank, watched] : watched_) sample(rank, watched, interval);
    }
  }

 private:
  struct Watched {
    pid_t pid;
    PythonProcess python;
    int failures = 0;
  };

  static bool is_alive(const Watched& watched) { return watched.failures < 3; }

  bool pause_until(Clock::time_point time) {
    std::unique_lock lock(shared_->mutex);
    return !shared_->changed.wait_until(lock, time, [this] { return shared_->is_over; });
  }

  void search() {
    for (std::size_t copy = 0; copy < settings_.copies.size(); ++copy) {
      const std::vector<RankProcesses> ranks = find_ranks(settings_.copies[copy], settings_.workers_folder);
      forget_earlier_program(copy, ranks);
      for (const RankProcesses& rank : ranks) {
        const auto known = watched_.find(rank.rank);
        if (rank.rank < 0 || (known != watched_.end() && known->second.pid == rank.counted_pid)) continue;
        const pid_t pid = find_program(rank).process.pid;
        if (known == watched_.end() || known->second.pid != pid) watch(rank, copy, pid);
      }
    }
  }

  // A script may run programs in turn, and their ranks need not be the same.
  void forget_earlier_program(std::size_t copy, const std::vector<RankProcesses>& ranks) {
    const std::scoped_lock lock(shared_->mutex);
    const auto is_known = [this](const RankProcesses& rank) {
      const auto history = shared_->histories.find(rank.rank);
      return history != shared_->histories.end() &&
             std::ranges::count(rank.tree, history->second.pid, &ProcessInfo::pid) > 0;
    };
    if (ranks.empty() || ranks.front().rank < 0 || std::ranges::any_of(ranks, is_known)) return;
    std::erase_if(shared_->histories, [copy](const auto& entry) { return entry.second.copy == copy; });
    const auto is_forgotten = [this](const auto& entry) { return !shared_->histories.contains(entry.first); };
    std::erase_if(watched_, is_forgotten);
    std::erase_if(covered_, is_forgotten);
  }

  void watch(const RankProcesses& rank, std::size_t copy, pid_t pid) {
    watched_.erase(rank.rank);
    if (auto python = PythonProcess::open(pid)) watched_.emplace(rank.rank, Watched{pid, std::move(*python)});
    const std::scoped_lock lock(shared_->mutex);
    History& history = shared_->histories[rank.rank];
    history.copy = copy;
    history.is_launched = rank.is_launched;
    history.pid = pid;
    history.stack.clear();
  }

  void sample(int rank, Watched& watched, Duration interval) {
    const std::optional<Stack> stack = watched.python.stack();
    watched.failures = stack ? 0 : watched.failures + 1;
    if (!stack) return;
    const bool is_waiting = calls_.is_in_one(*stack, watched.pid);
    const std::scoped_lock lock(shared_->mutex);
    History& history = shared_->histories[rank];
    if (*stack != history.stack) history.still_since = Clock::now();
    history.stack = *stack;
    if (stack->empty() || is_starting(*stack)) return;
    covered_[rank] += interval;
    add_sample(history.overall, is_waiting,
               static_cast<double>(interval.count()) / static_cast<double>(covered_[rank].count()));
    history.recent.samples = std::min(history.recent.samples, recent_samples - 1);
    add_sample(history.recent, is_waiting, 1.0 / (history.recent.samples + 1));
  }

  WatchSettings settings_;
  std::shared_ptr<Shared> shared_;
  WaitingCalls calls_;
  std::map<int, Watched> watched_;
  std::map<int, Duration> covered_;  // By rank: the time that its samples stand for.
};

Sampler::Sampler(WatchSettings settings) : shared_(std::make_shared<Shared>()) {
  start_optional_thread([settings = std::move(settings), shared = shared_] { Loop(settings, shared).run(); });
}

Sampler::~Sampler() {
  const std::scoped_lock lock(shared_->mutex);
  shared_->is_over = true;
  shared_->changed.notify_one();
}

std::map<int, Sampler::History> Sampler::histories() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->histories;
}

}  // namespace muster
