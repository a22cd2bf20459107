#include "job/worker_group.hpp"

#include <csignal>

#include "diagnose/known_errors.hpp"
#include "muster/kit/document.hpp"
#include "process/process_tree.hpp"

namespace muster {
namespace {

using Kind = Outcome::Kind;

constexpr Duration stop_tick_interval = 10ms;

Strings description_for_workers(const JobSetup& setup) {
  StringMap document = kit::to_document(setup.topology);
  document["platform"] = setup.topology.platform;
  document["timeout_ms"] = cat(setup.policy.join_timeout.count());
  return channel::flatten(document);
}

void add_known_cause(Outcome& outcome, std::string_view last_output, const Framework& framework) {
  const KnownError* known = recognise_error(cat(last_output, outcome.summary), framework.errors);
  if (known == nullptr) return;
  outcome.cause = known->cause;
  outcome.cure = known->cure;
  // Above the last line it may be an error that the program caught and logged, so a restart may still help.
  const bool is_last_line =
      !outcome.last_lines.empty() && recognise_error(outcome.last_lines.back(), framework.errors) == known;
  outcome.permanent = known->permanent && is_last_line;
}

}  // namespace

WorkerGroup::WorkerGroup(Context context, std::shared_ptr<const Roster> roster)
    : context_(std::move(context)),
      roster_(std::move(roster)),
      lifecycle_(*this, context_.setup.policy.grace, context_.log) {
  const Replica replica = context_.setup.topology.replica;
  if (replica.is_trainer()) trainer_ = roster_->find(replica);
  Plan plan;
  try {
    plan = prepare();
  } catch (const Error& error) {
    lifecycle_.failed(setup_failure(error));
    return;
  }
  const bool has_ranks = !plan.launches.empty() && plan.launches.front().rank >= 0;
  lifecycle_.begin(plan, context_.setup.options.framework.uses_mpi && has_ranks);
}

Plan WorkerGroup::prepare() {
  const JobSetup& setup = context_.setup;
  for (const Finding& finding : setup.findings) {
    if (finding.level == Finding::Level::fatal) throw input_error(finding.problem, "; ", finding.cure);
  }
  Plan plan = make_plan(setup.plan_input(*roster_));
  for (const std::string& warning : plan.warnings) context_.log.warn(warning);
  probe_ = plan.probe;
  for (const Launch& launch : plan.launches) processes_.emplace_back().launch = launch;

  ChannelServer::Services services{.description = description_for_workers(setup),
                                   .all_gather = context_.all_gather,
                                   .host_mpi = [this] { workers_want_mpi(); }};
  channel_.emplace(context_.supervisor.loop(), context_.scratch / "channel", *roster_, trainer_, std::move(services));
  return plan;
}

std::optional<Outcome> WorkerGroup::host_mpi() {
  const auto rank_failed = [this](int rank, int status, const std::string& what) {
    const auto found = std::ranges::find(processes_, rank, [](const Process& process) { return process.launch.rank; });
    const Process* process = found == processes_.end() ? nullptr : &*found;
    lifecycle_.failed(attribute(process, rank, Outcome::of(Kind::worker, status, what)));
  };
  context_.log.debug("hosting the MPI world");
  try {
    mpi_.emplace(context_.supervisor.loop(), *roster_, *trainer_, context_.scratch, context_.all_gather,
                 MpiWorld::Reports{.failed = rank_failed, .ready = [this] { mpi_became_ready(); }});
  } catch (const Error& error) {
    return setup_failure(error);
  }
  return std::nullopt;
}

// Workers that use Muster's own API learn only once they run whether they need MPI, and then ask over their channels.
void WorkerGroup::workers_want_mpi() {
  if (lifecycle_.is_decided()) return;
  if (is_mpi_ready_) {
    answer_mpi_requests();
  } else if (const auto problem = host_mpi()) {
    lifecycle_.failed(*problem);
  }
}

void WorkerGroup::mpi_became_ready() {
  if (lifecycle_.is_decided()) return;
  is_mpi_ready_ = true;
  answer_mpi_requests();
  lifecycle_.mpi_ready();
}

void WorkerGroup::answer_mpi_requests() {
  channel_->mpi_ready(
      [this](int rank) { return mpi_->variables(rank, processes_.front().launch.env, context_.setup.cpus); });
}

std::optional<Outcome> WorkerGroup::start(ProcessId id) {
  Process& process = processes_.at(id);
  const Launch& launch = process.launch;
  Command command{.argv = launch.argv, .env = launch.env};
  command.env["MUSTER_METRICS"] = metrics_file(launch);
  if (launch.kind == Launch::Kind::worker) {
    command.env[channel::path_variable] = channel_->path();
    command.reads_stdin = context_.setup.topology.replica.is_leader() && launch.rank <= 0;
  }
  try {
    Fd pmi_socket;
    if (mpi_) {
      for (const auto& [name, value] : mpi_->variables(launch.rank, launch.env, context_.setup.cpus))
        command.env[name] = value;
      pmi_socket = mpi_->connect_pmi1(launch.rank, command.env);
      command.inherited_fd = pmi_socket.get();
    }
    const std::string label = is_alone() ? "" : cat('[', launch.name, "] ");
    process.child.emplace(context_.supervisor, command, label, [this, id](Exit exit) { exited(id, exit); });
  } catch (const Error& error) {
    return setup_failure(error);
  }
  // The arguments are left out, since they may hold a secret that no variable gives away.
  context_.log.debug("started ", launch.name, " as pid ", process.child->pid(), ": ", launch.argv.front());
  return std::nullopt;
}

void WorkerGroup::start_probe() {
  const auto done = [this](const std::string& problem) {
    if (problem.empty()) {
      lifecycle_.probe_passed();
    } else {
      lifecycle_.failed(Outcome::of(Kind::missing, exit_status::unavailable, problem));
    }
  };
  context_.log.debug("waiting until ", probe_->server.text(), " has ", probe_->count, ' ', probe_->key);
  probe_poller_.emplace(context_.supervisor.loop(), *probe_, context_.setup.policy.join_timeout, done);
}

void WorkerGroup::exited(ProcessId id, Exit exit) {
  const Launch& launch = processes_.at(id).launch;
  context_.log.debug(launch.name, ' ', exit.text());
  // This comes first, since leaving without MPI_Finalize turns the success into a failure.
  const bool succeeded = launch.kind == Launch::Kind::worker && exit.status() == 0;
  if (mpi_ && succeeded) mpi_->succeeded(launch.rank);
  lifecycle_.exited(id, exit, Clock::now());
}

Outcome WorkerGroup::explain_exit(ProcessId id, Exit exit) {
  const Process& process = processes_.at(id);
  const int rank = process.launch.rank;
  const Strings lines = last_lines(process);
  std::string what = exit.text();
  if (process.launch.kind == Launch::Kind::service) what += " before the work was done";
  what += memory_.explain(exit);
  if (rank >= 0) what += explain_gpu_choice(lines, rank - roster_->first_rank_on(trainer_->node), context_.setup.gpus);

  Outcome outcome = Outcome::of(Kind::worker, exit.status() == 0 ? exit_status::failure : exit.status(), what);
  outcome.signal = exit.signal;
  // A service that exits with 0 has most likely lost the one that it depends on. A kill comes from outside, whatever
  // the process said before it.
  const bool blames_a_peer =
      !is_alone() && exit.signal != SIGKILL && looks_like_victim(lines, context_.setup.options.framework.victim_signs);
  outcome.is_victim = exit.status() == 0 || blames_a_peer;
  return attribute(&process, rank, outcome);
}

// Whatever keeps this replica from starting is the whole job's failure, and no restart will mend it.
Outcome WorkerGroup::setup_failure(const Error& error) const {
  return attribute(nullptr, -1, Outcome::of(Kind::setup, error.status(), cat("could not start: ", error.what())));
}

// The summary comes as the end of a sentence, such as "exited with status 3". This adds who, where, and why.
Outcome WorkerGroup::attribute(const Process* process, int rank, Outcome outcome) const {
  const JobSetup& setup = context_.setup;
  outcome.replica = setup.topology.replica.name();
  outcome.host = setup.hello.host;
  outcome.rank = rank;
  std::string who = rank >= 0 ? cat("rank ", rank) : outcome.replica;
  std::string where = outcome.host;
  std::string_view last_output;
  if (trainer_ != nullptr) {
    outcome.node = trainer_->node;
    where = cat("node ", outcome.node, " (", outcome.host, ')');
  }
  if (process != nullptr && process->child) {
    who = process->launch.name;
    outcome.last_lines = last_lines(*process);
    last_output = process->child->last_bytes();
  }
  add_known_cause(outcome, last_output, setup.options.framework);
  outcome.summary = cat(who, " on ", where, ' ', outcome.summary);
  return outcome;
}

void WorkerGroup::report(const Outcome& outcome) {
  const bool ran_apart = !outcome.failed() && mpi_ && mpi_->unused() && roster_->world_size() > 1;
  if (ran_apart && trainer_->replica.is_leader()) {
    context_.log.warn(
        "no worker on this node joined the MPI world; if the program is meant to, each ran as a world of one");
  }
  context_.result(outcome);
}

void WorkerGroup::stop(const Outcome& cause, Callback stopped) {
  stopped_ = std::move(stopped);
  if (cause.kind == Kind::hang) log_process_states();
  stop_ticker_ = context_.supervisor.loop().every(stop_tick_interval, [this] { lifecycle_.tick(Clock::now()); });
  lifecycle_.stop(cause, Clock::now());
}

void WorkerGroup::signal(ProcessId id, int number) {
  Process& process = processes_.at(id);
  if (!process.child->group_alive()) return;
  context_.log.debug("sending ", signal_name(number), " to ", process.launch.name);
  process.child->signal_group(number);
}

// The rest is posted, since this may be running inside a callback of one of the children.
void WorkerGroup::drain() {
  stop_ticker_.reset();
  kill_descendants();
  context_.supervisor.loop().post([this] {
    for (Process& process : processes_) process.child.reset();  // That passes on what is left in its pipes.
    lifecycle_.drained();
    const Callback stopped = std::move(stopped_);
    stopped();
  });
}

bool WorkerGroup::is_alone() const { return processes_.size() == 1 && context_.setup.topology.counts == Counts{}; }

// They are redacted here, since the other replicas may not know this one's secrets.
Strings WorkerGroup::last_lines(const Process& process) const {
  return process.child->last_lines(context_.log.redact());
}

fs::path WorkerGroup::metrics_file(const Launch& launch) const {
  if (launch.kind == Launch::Kind::worker && launch.rank <= 0) return context_.scratch / first_metrics_file;
  return context_.scratch / cat("metrics-", join(split(launch.name, " "), "-"), ".jsonl");
}

std::uint64_t WorkerGroup::activity() const {
  std::uint64_t total = 0;
  for (const Process& process : processes_) {
    std::error_code absent;
    const std::uint64_t metrics_bytes = fs::file_size(metrics_file(process.launch), absent);
    if (!absent) total += metrics_bytes;
    if (process.child) total += process.child->activity();
  }
  return total;
}

void WorkerGroup::log_process_states() const {
  constexpr std::size_t most_shown = 8;
  for (const Process& process : processes_) {
    if (!process.child || !process.child->running()) continue;
    Strings states;
    for (const ProcessInfo& info : process_tree(process.child->pid())) {
      if (states.size() < most_shown) states.push_back(info.text());
    }
    const Strings lines = last_lines(process);
    if (!lines.empty()) states.push_back("its last line: " + lines.back());
    context_.log.warn(cat(process.launch.name, ": ", join(states, "; ")));
  }
}

}  // namespace muster
