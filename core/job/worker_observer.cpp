#include "job/worker_observer.hpp"

#include <csignal>
#include <mutex>

#include "base/format.hpp"
#include "base/thread.hpp"
#include "process/gpus.hpp"

namespace muster {
namespace {

using State = WorkerSnapshot::State;

// Looks that are stuck on a worker's disk must not pile up.
constexpr int most_looks_at_once = 8;
constexpr Duration between_early_looks = 10s;
constexpr Duration early_look_lasts = 3min;

std::string first_line_of(const std::string& text) {
  constexpr std::size_t longest = 240;
  return printable(text.substr(0, std::min(longest, text.find('\n'))));
}

// One query covers the whole job, so only one replica asks.
std::optional<Endpoint> nccl_monitor_of(const JobSetup& setup, const Roster& roster) {
  constexpr int default_port = 28028;
  const std::string& address = value_of(setup.env, "NCCL_RAS_ADDR");
  if (!roster.is_head(setup.topology.replica) || (setup.gpus == 0 && address.empty())) return std::nullopt;
  try {
    return parse_endpoint("NCCL_RAS_ADDR", address.empty() ? "localhost" : address, default_port);
  } catch (const Error&) {
    return std::nullopt;  // NCCL will say so itself.
  }
}

}  // namespace

// Lets a look's thread hand its result to the loop, for as long as the observer is there.
struct WorkerObserver::Mailbox {
  std::mutex mutex;
  bool is_open = true;
  int looks_under_way = 0;  // Only the loop touches this.
};

WorkerObserver::WorkerObserver(const RoundContext& context, const Roster& roster)
    : context_(context), roster_(roster), mailbox_(std::make_shared<Mailbox>()) {}

WorkerObserver::~WorkerObserver() {
  const std::scoped_lock lock(mailbox_->mutex);
  mailbox_->is_open = false;
}

void WorkerObserver::add(const Launch& launch, Child& child, Progress progress) {
  const JobOptions& options = context_.setup.options;
  Observed& process = processes_.emplace_back(Observed{launch, child, std::move(progress)});
  child.on_output([this, &process](std::string_view output) { read_output(process, output); });
  context_.keep_output_of(child, launch);
  if (launch.kind != Launch::Kind::worker || !context_.setup.topology.replica.is_trainer()) return;
  workers_.push_back(&process);
  // A launcher's ranks are not known yet, but none is lower than its node's number.
  const int node = roster_.find(context_.setup.topology.replica)->node;
  const bool is_shown =
      launch.rank >= 0 ? options.shown_ranks.has(launch.rank) : options.shown_ranks.has_any_from(node);
  child.show_output(is_shown);
  may_have_launcher_ = may_have_launcher_ || launch.rank < 0;
}

void WorkerObserver::all_workers_started() {
  if (workers_.empty()) return;
  const JobSetup& setup = context_.setup;
  Strings gpus = setup.gpus > 0 ? visible_gpus(setup.env) : Strings{};
  const std::ptrdiff_t of_other_replicas = roster_.find(setup.topology.replica)->first_local_rank;
  if (of_other_replicas < std::ssize(gpus)) gpus.erase(gpus.begin(), gpus.begin() + of_other_replicas);
  gauges_.emplace(settings(), gpus);
  if (!setup.options.runs_users_command) return;
  sampler_.emplace(settings());
  choosing_shown_ = context_.supervisor.loop().every(500ms, [this] { choose_shown(); });
}

// A launcher's ranks share one stream, which is shown if any of them is wanted.
void WorkerObserver::choose_shown() {
  std::map<std::size_t, bool> is_wanted;
  for (const auto& [rank, history] : histories()) {
    if (history.is_launched) is_wanted[history.copy] |= context_.setup.options.shown_ranks.has(rank);
  }
  for (const auto& [copy, is_shown] : is_wanted) workers_.at(copy)->child.show_output(is_shown);
  may_have_launcher_ = may_have_launcher_ || !is_wanted.empty();
}

void WorkerObserver::exited(const Launch& launch, Exit exit) {
  for (Observed& process : processes_) {
    if (&process.launch != &launch) continue;
    process.exit = exit;
    if (process.progress.poll(process.child.bytes_written())) has_progress_ = true;
  }
}

void WorkerObserver::read_output(Observed& process, std::string_view output) {
  const JobOptions& options = context_.setup.options;
  const std::string& label = process.child.label();
  process.progress.read_output(output, label);
  if (may_have_launcher_ && mentions_timeout(output, options.programs.errors)) look_before_launcher_acts();
}

// When a rank times out, its launcher kills the node's other ranks, and with them the one that may have been stuck.
void WorkerObserver::look_before_launcher_acts() {
  if (early_look_time_ && Clock::now() - *early_look_time_ < between_early_looks) return;
  early_look_time_ = Clock::now();
  start_look(Depth::evidence, [this](Look look) {
    for (Sighting& sighting : look.ranks) sighting.is_gone = true;
    // A look that came after the killing must not replace one from before it.
    if (look.ranks.size() >= early_look_.ranks.size()) early_look_ = std::move(look);
  });
}

std::optional<message::Active> WorkerObserver::poll_progress() {
  std::set<std::size_t> copies;
  if (sampler_) copies = sampler_->take_copies_with_collectives();
  for (const std::size_t copy : copies) workers_.at(copy)->progress.note_collective();
  for (Observed& process : processes_) {
    // Waiting for whoever reads our output must not look like a hang.
    const bool is_waiting = process.child.is_held_back();
    if (process.progress.poll(process.child.bytes_written()) || is_waiting) has_progress_ = true;
  }
  if (std::exchange(has_progress_, false)) return message::Active{.has_collective = !copies.empty()};
  // Slow imports are no hang, and no training either.
  if (sampler_ && sampler_->take_imports()) return message::Active{.is_setting_up = true};
  return std::nullopt;
}

std::string WorkerObserver::divergence() const {
  for (const Observed* worker : workers_) {
    const bool has_succeeded = worker->exit && worker->exit->status() == 0;
    if (std::string text = worker->progress.loss().divergence(has_succeeded); !text.empty()) return text;
  }
  return "";
}

std::vector<WorkerSnapshot> WorkerObserver::workers_as_last_seen() const {
  std::vector<WorkerSnapshot> workers = snapshot_of({}, Depth::states).workers;
  std::erase_if(workers, [](const WorkerSnapshot& worker) { return worker.usage.memory_bytes < 0; });
  return workers;
}

WatchSettings WorkerObserver::settings() const {
  WatchSettings settings{.workers_folder = context_.setup.workers_folder,
                         .signs = context_.setup.options.programs.waits,
                         .nccl_monitor = nccl_monitor_of(context_.setup, roster_)};
  for (const Observed* worker : workers_)
    settings.copies.push_back({worker->launch.rank, worker->exit ? 0 : worker->child.pid()});
  return settings;
}

void WorkerObserver::start_look(Depth depth, std::function<void(Look)> done) {
  if (mailbox_->looks_under_way >= most_looks_at_once) return;
  const bool has_started =
      start_optional_thread([&loop = context_.supervisor.loop(), mailbox = mailbox_, settings = settings(),
                             known = histories(), depth, done = std::move(done)] {
        const Look look = take_look(settings, depth, known);
        const std::scoped_lock lock(mailbox->mutex);
        if (!mailbox->is_open) return;
        loop.post([mailbox, look, done] {
          --mailbox->looks_under_way;
          if (mailbox->is_open) done(look);
        });
      });
  if (has_started) ++mailbox_->looks_under_way;
}

void WorkerObserver::look(Depth depth, std::function<void(const ReplicaSnapshot&)> done) {
  const int id = ++last_look_;
  const auto answer = [this, id, depth, done = std::move(done)](const Look& look) {
    if (look_deadlines_.erase(id) > 0) done(snapshot_of(look, depth));
  };
  look_deadlines_[id] = context_.supervisor.loop().after(time_to_look(depth), [answer] { answer({}); });
  start_look(depth, answer);
}

std::vector<Sighting> WorkerObserver::sightings_of(std::size_t copy, const Look& look, const Histories& known,
                                                   Depth depth) const {
  const Observed& process = *workers_.at(copy);
  std::map<int, Sighting> by_rank;
  const auto take = [&](const Look& source) {
    for (const Sighting& sighting : source.ranks) {
      if (sighting.copy == copy) by_rank.try_emplace(sighting.worker.rank, sighting);
    }
  };
  const bool has_early_look =
      depth == Depth::evidence && early_look_time_ && Clock::now() - *early_look_time_ < early_look_lasts;
  if (!process.exit) take(look);
  if (has_early_look && process.exit.value_or(Exit{.code = 1}).status() != 0) take(early_look_);

  // If the look lacks the whole copy, it has not come in time, or the copy has ended and its status is still to come.
  const bool is_copy_seen = std::ranges::count(look.ranks, copy, &Sighting::copy) > 0;
  State unseen = is_copy_seen ? State::finished : State::running;
  if (process.exit) unseen = process.exit->status() == 0 ? State::finished : State::failed;
  for (const auto& [rank, history] : known) {
    if (history.copy == copy && history.is_launched)
      by_rank.try_emplace(rank,
                          Sighting{.worker = {.rank = rank, .pid = history.pid, .state = unseen, .is_launched = true}});
  }
  if (by_rank.empty()) {
    const int rank = process.launch.rank;
    return {{.worker = {.rank = rank, .pid = process.child.pid(), .state = unseen, .is_launched = rank < 0}}};
  }
  // A launcher is no rank itself, unless a script has gone on after it.
  const bool has_live_rank = std::ranges::any_of(
      by_rank, [](const auto& entry) { return entry.first >= 0 && !entry.second.worker.has_ended(); });
  if (has_live_rank) by_rank.erase(-1);
  std::vector<Sighting> sightings;
  for (auto& [rank, sighting] : by_rank) sightings.push_back(std::move(sighting));
  return sightings;
}

void WorkerObserver::add_errors(const Observed& process, std::vector<Sighting>& sightings) const {
  const OutputReading reading(process.child.tail(context_.log.redact()), context_.setup.options.programs.errors);
  constexpr Exit by_exception{.code = 1};
  const bool has_any_failed =
      std::ranges::any_of(sightings, [&](const Sighting& one) { return reading.has_error_of(one.worker.rank); });
  for (Sighting& sighting : sightings) {
    WorkerSnapshot& worker = sighting.worker;
    const bool is_only_writer = sightings.size() == 1;
    // A rank that is still in its script has not raised anything. The error is then an earlier process's.
    const bool has_raised =
        reading.has_error_of(worker.rank) && (worker.has_ended() || sighting.has_left_script || sighting.is_gone);
    const bool has_raised_unmarked = sighting.has_left_script && reading.ends_in_traceback() && !has_any_failed;
    if (is_only_writer && process.exit && process.exit->status() != 0) {
      worker.error = reading.diagnose(*process.exit);
    } else if (has_raised || has_raised_unmarked) {
      worker.error = reading.diagnose(by_exception, is_only_writer ? -1 : worker.rank);
      if (!worker.error.line.empty()) worker.state = worker.has_ended() ? State::failed : State::failing;
    } else if (is_only_writer) {
      worker.error.last_lines = reading.diagnose({.signal = SIGKILL}).last_lines;
    } else if (has_any_failed && worker.state == State::finished) {
      worker.state = State::failed;  // Its launcher has ended it.
    }
  }
}

ReplicaSnapshot WorkerObserver::snapshot_of(const Look& look, Depth depth) const {
  const Histories known = histories();
  const Gauges::Reading measured = usage();
  const Redactor& redact = context_.log.redact();
  ReplicaSnapshot snapshot{.monitored = look.monitored};
  for (std::size_t copy = 0; copy < workers_.size(); ++copy) {
    const Observed& process = *workers_[copy];
    std::vector<Sighting> sightings = sightings_of(copy, look, known, depth);
    if (depth == Depth::evidence) add_errors(process, sightings);
    for (Sighting& sighting : sightings) {
      WorkerSnapshot& worker = sighting.worker;
      if (known.contains(worker.rank)) worker.pace = known.at(worker.rank).recent;
      worker.pace.rank = worker.rank;
      process.progress.describe(worker);
      if (measured.ranks.contains(worker.rank) && !worker.has_ended()) {
        worker.usage = measured.ranks.at(worker.rank).usage;
        worker.idle_for = measured.ranks.at(worker.rank).idle_for;
      }
      worker.handled_exception = first_line_of(redact(worker.handled_exception));
      for (Frame& frame : worker.stack) frame.file = redact(frame.file);
      snapshot.workers.push_back(std::move(worker));
    }
  }
  return snapshot;
}

std::vector<Pace> WorkerObserver::paces() const {
  const Histories known = histories();
  std::vector<Pace> paces;
  for (const WorkerSnapshot& worker : snapshot_of({}, Depth::states).workers) {
    Pace pace = known.contains(worker.rank) ? known.at(worker.rank).overall : Pace{};
    pace.rank = worker.rank;
    pace.seconds_per_step = worker.pace.seconds_per_step;
    paces.push_back(pace);
  }
  return paces;
}

}  // namespace muster
