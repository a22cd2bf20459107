#include "job/crew.hpp"

#include <csignal>

#include "diagnose/known_errors.hpp"
#include "muster/kit/document.hpp"
#include "process/process_tree.hpp"

namespace muster {
namespace {

using Kind = Outcome::Kind;

// After a failure there is nothing to save, and TensorFlow and JAX ignore SIGTERM.
constexpr Duration grace_after_failure = 3s;
constexpr Duration grace_for_leftovers = 1s;
constexpr Duration stop_poll_interval = 10ms;

Strings description_for_workers(const JobSetup& setup) {
  StringMap document = kit::to_document(setup.topology);
  document["platform"] = setup.topology.platform;
  document["timeout_ms"] = cat(setup.policy.join_timeout.count());
  return channel::flatten(document);
}

}  // namespace

Crew::Crew(Surroundings surroundings, std::shared_ptr<const Roster> roster)
    : around_(std::move(surroundings)), roster_(std::move(roster)) {
  guarded([this] { prepare(); });
}

// Whatever keeps this replica from starting is the whole job's failure, and no restart will mend it.
void Crew::guarded(const Callback& step) {
  try {
    if (!concluded_) step();
  } catch (const Error& error) {
    blame(nullptr, -1, Outcome::of(Kind::setup, error.status(), cat("could not start: ", error.what())));
  }
}

void Crew::prepare() {
  const JobSetup& setup = around_.setup;
  const Replica replica = setup.topology.replica;
  if (replica.is_trainer()) member_ = &roster_->trainers.at(replica.index);
  for (const Finding& finding : setup.findings) {
    if (finding.level == Finding::Level::fatal) throw input_error(finding.problem, "; ", finding.cure);
  }
  const Member* own = setup.situation(*roster_, "").member();
  Plan plan = make_plan(*setup.options.framework, setup.situation(*roster_, own == nullptr ? "" : own->address));
  for (const std::string& warning : plan.warnings) around_.log.warn(warning);
  gate_ = plan.gate;
  for (Launch& launch : plan.launches) {
    if (launch.kind == Launch::Kind::worker) ++unfinished_;
    processes_.emplace_back().launch = std::move(launch);
  }
  channel_.emplace(around_.supervisor.loop(), around_.scratch / "channel", *roster_, member_,
                   ChannelServer::Services{description_for_workers(setup), around_.all_gather,
                                           [this] { guarded([this] { host_mpi(); }); }});
  const bool has_ranks = !processes_.empty() && processes_.front().launch.rank >= 0;
  if (setup.options.framework->uses_mpi && has_ranks) return host_mpi();
  start_services();
}

// Before the workers start if the framework uses MPI, else when they ask for it over their channels.
void Crew::host_mpi() {
  const auto ready = [this] {
    mpi_ready_ = true;
    if (!processes_.front().child) return start_services();
    if (!channel_) return;
    channel_->mpi_ready(
        [this](int rank) { return mpi_->variables(rank, processes_.front().launch.env, around_.setup.cpus); });
  };
  if (mpi_ready_) return ready();
  const auto failed = [this](int rank, int status, const std::string& what) {
    const auto process =
        std::ranges::find(processes_, rank, [](const Process& candidate) { return candidate.launch.rank; });
    blame(process == processes_.end() ? nullptr : &*process, rank, Outcome::of(Kind::worker, status, what));
  };
  mpi_.emplace(around_.supervisor.loop(), *roster_, *member_, around_.scratch, around_.all_gather,
               MpiWorld::Reports{failed, [this, ready] { guarded(ready); }});
}

void Crew::start_services() {
  for (Process& process : processes_) {
    if (process.launch.kind == Launch::Kind::service) start(process);
  }
  if (!gate_) return start_workers();
  gate_keeper_.emplace(around_.supervisor.loop(), *gate_, around_.setup.policy.join_timeout,
                       [this](const std::string& reason) {
                         if (!reason.empty())
                           return conclude(Outcome::of(Kind::missing, exit_status::unavailable, reason));
                         guarded([this] { start_workers(); });
                       });
}

void Crew::start_workers() {
  for (Process& process : processes_) {
    if (process.launch.kind == Launch::Kind::worker) start(process);
  }
}

void Crew::start(Process& process) {
  const Launch& launch = process.launch;
  Command command{.argv = launch.argv, .env = launch.env};
  command.env["MUSTER_METRICS"] = metrics_file(launch);
  if (launch.kind == Launch::Kind::worker) {
    command.env[channel::path_variable] = channel_->path();
    command.reads_stdin = around_.setup.topology.replica.is_leader() && launch.rank <= 0;
  }
  Fd pmi_socket;
  if (mpi_) {
    for (const auto& [name, value] : mpi_->variables(launch.rank, launch.env, around_.setup.cpus))
      command.env[name] = value;
    pmi_socket = mpi_->connect_pmi1(launch.rank, command.env);
    command.inherited_fd = pmi_socket.get();
  }
  process.child.emplace(around_.supervisor, command, alone() ? "" : cat('[', launch.name, "] "),
                        [this, &process](Exit exit) { exited(process, exit); });
}

bool Crew::alone() const { return processes_.size() == 1 && around_.setup.topology.counts == Counts{}; }

// Redacted here, since the other replicas may not know this one's secrets.
Strings Crew::last_lines(const Process& process) const { return process.child->last_lines(around_.log.redact()); }

fs::path Crew::metrics_file(const Launch& launch) const {
  if (launch.kind == Launch::Kind::worker && launch.rank <= 0) return around_.scratch / first_metrics_file;
  return around_.scratch / cat("metrics-", join(split(launch.name, " "), "-"), ".jsonl");
}

void Crew::exited(Process& process, Exit exit) {
  if (stopped_) {
    // It chose to exit, so it is no shell that was cut down above a child that is still saving.
    if (exit.signal == 0)
      process.sweep =
          around_.supervisor.loop().after(grace_for_leftovers, [&process] { process.child->signal_group(SIGKILL); });
    return check_stopped();
  }
  const bool is_service = process.launch.kind == Launch::Kind::service;
  if (exit.status() != 0 || is_service) {
    Outcome outcome =
        Outcome::of(Kind::worker, exit.status() == 0 ? exit_status::failure : exit.status(),
                    cat(exit.text(), is_service ? " before the work was done" : "", memory_.explain(exit)));
    outcome.signal = exit.signal;
    if (process.launch.rank >= 0) {
      outcome.summary += explain_gpu_choice(
          last_lines(process), process.launch.rank - roster_->first_rank_on(member_->node), around_.setup.gpus);
    }
    // Dask's workers exit with 0 when their scheduler is killed.
    outcome.follow_on =
        exit.status() == 0 || (!alone() && exit.signal != SIGKILL && looks_like_victim(last_lines(process)));
    return blame(&process, process.launch.rank, outcome);
  }
  if (mpi_) mpi_->succeeded(process.launch.rank);
  if (--unfinished_ > 0) return;
  if (mpi_ && mpi_->unused() && roster_->world_size() > 1 && member_->replica.is_leader()) {
    around_.log.warn(
        "no worker on this node joined the MPI world; if the program is meant to, each ran as a world of one");
  }
  conclude({});
}

void Crew::blame(const Process* process, int rank, Outcome outcome) {
  const JobSetup& setup = around_.setup;
  outcome.replica = setup.topology.replica.name();
  outcome.host = setup.hello.host;
  outcome.node = member_ == nullptr ? -1 : member_->node;
  outcome.rank = rank;
  std::string who = rank >= 0 ? cat("rank ", rank) : outcome.replica;
  if (process != nullptr) {
    who = process->launch.name;
    outcome.last_lines = last_lines(*process);
  }
  if (const KnownError* known = recognise_error(
          cat(process != nullptr && process->child ? process->child->last_bytes() : "", outcome.summary))) {
    outcome.cause = known->cause;
    outcome.cure = known->cure;
    // Further up, it may be an error that the program caught and logged.
    outcome.permanent =
        known->permanent && !outcome.last_lines.empty() && recognise_error(outcome.last_lines.back()) == known;
  }
  const std::string where = member_ == nullptr ? outcome.host : cat("node ", outcome.node, " (", outcome.host, ')');
  outcome.summary = cat(who, " on ", where, ' ', outcome.summary);
  conclude(outcome);
}

void Crew::conclude(const Outcome& outcome) {
  if (stopped_ || (concluded_ && !outcome.failed())) return;
  // A later failure may be the cause of an earlier one, or a service's after the workers' success.
  concluded_ = true;
  around_.result(outcome);
}

void Crew::stop(const Outcome& cause, Callback stopped) {
  concluded_ = true;
  stopped_ = std::move(stopped);
  gate_keeper_.reset();
  if (cause.kind == Kind::hang) log_process_states();
  const bool graceful = cause.kind == Kind::signal;
  if (!graceful) channel_.reset();  // This tells a worker that its peers may be gone, and it should not try to save.
  forward(graceful ? cause.signal : SIGTERM);
  forward(SIGCONT);
  EventLoop& loop = around_.supervisor.loop();
  const Duration grace = around_.setup.policy.grace;
  stop_deadline_ = loop.after(graceful ? grace : std::min(grace, grace_after_failure), [this] { kill(); });
  stop_poll_ = loop.every(stop_poll_interval, [this] { check_stopped(); });
  check_stopped();
}

// The groups, not the workers: a shell dies of SIGTERM at once, while its child may still be saving.
void Crew::check_stopped() {
  if (std::ranges::none_of(processes_, [](Process& process) { return process.child && process.child->group_alive(); }))
    kill();
}

void Crew::kill() {
  if (!stop_poll_) return;
  stop_poll_.reset();
  stop_deadline_.reset();
  forward(SIGKILL);
  kill_descendants();
  for (Process& process : processes_) process.sweep.reset();
  around_.supervisor.loop().post(stopped_);
}

void Crew::forward(int signal) {
  for (Process& process : processes_) {
    if (process.child) process.child->signal_group(signal);
  }
}

std::uint64_t Crew::activity() const {
  std::uint64_t total = 0;
  for (const Process& process : processes_) {
    std::error_code absent;
    const auto metrics = fs::file_size(metrics_file(process.launch), absent);
    total += (absent ? 0 : metrics) + (process.child ? process.child->activity() : 0);
  }
  return total;
}

void Crew::log_process_states() const {
  constexpr std::size_t most_shown = 8;
  for (const Process& process : processes_) {
    if (!process.child || !process.child->running()) continue;
    Strings states;
    for (const ProcessInfo& info : process_tree(process.child->pid())) {
      if (states.size() < most_shown) states.push_back(info.text());
    }
    const Strings lines = last_lines(process);
    around_.log.warn(
        cat(process.launch.name, ": ", join(states, "; "), lines.empty() ? "" : "; its last line: " + lines.back()));
  }
}

}  // namespace muster
