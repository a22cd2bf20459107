#include "job/worker_group.hpp"

#include <csignal>

#include "muster/kit/document.hpp"
#include "process/process_tree.hpp"

namespace muster {
namespace {

using Kind = Outcome::Kind;

bool is_crash(Exit exit) {
  return exit.signal == SIGABRT || exit.signal == SIGSEGV || exit.signal == SIGBUS || exit.signal == SIGFPE ||
         exit.signal == SIGILL;
}

Strings description_for_workers(const JobSetup& setup) {
  StringMap document = kit::to_document(setup.topology);
  document["platform"] = setup.topology.platform;
  document["timeout_ms"] = cat(setup.policy.join_timeout.count());
  return channel::flatten(document);
}

}  // namespace

WorkerGroup::WorkerGroup(Context context, std::shared_ptr<const Roster> roster, Task task)
    : context_(std::move(context)),
      roster_(std::move(roster)),
      task_(task),
      lifecycle_(*this, context_.log),
      attribution_(context_.setup, *roster_, context_.log),
      observer_(
          {context_.setup, *roster_, context_.supervisor.loop(), context_.log, context_.scratch, context_.append}) {
  const Replica replica = context_.setup.topology.replica;
  if (replica.is_trainer()) trainer_ = roster_->find(replica);
  const bool has_setup = !context_.setup.options.setup.empty() && roster_->opens_attempt;
  if (has_setup || task == Task::only_set_up) {
    run_setup();
  } else {
    begin();
  }
}

void WorkerGroup::run_setup() {
  const JobOptions& options = context_.setup.options;
  if (!context_.daemons.is_set_up()) {
    for (const Launch& launch : plan_setup(context_.setup.plan_input(*roster_, context_.scratch), options.setup))
      processes_.emplace_back().launch = launch;
  }
  setup_deadline_ = context_.supervisor.loop().after(options.setup_timeout, [this, &options] {
    const auto running = std::ranges::find_if(
        processes_, [](const Process& process) { return process.child && process.child->running(); });
    if (running == processes_.end()) return;
    const std::string what = cat("did not finish within ", duration_text(options.setup_timeout), " (--setup-timeout)");
    lifecycle_.failed(
        attribution_.of_process(running->launch, *running->child, Outcome::of(Kind::worker, exit_status::hung, what)));
  });
  lifecycle_.run_setup(processes_.size());
}

// Trainers wait for each other in every attempt, since one that the platform has replaced must set up again.
void WorkerGroup::set_up() {
  context_.daemons.adopt(context_.tether.spared_sessions());
  setup_deadline_.reset();
  if (task_ == Task::only_set_up) {
    if (context_.standbys != nullptr) context_.standbys->prepare_after(*roster_, /*is_member=*/false);
    context_.result(Outcome{}, {});
  } else if (trainer_ != nullptr) {
    context_.all_gather("setup", {}, "", [this](const Strings& /*parts*/) { begin(); });
  } else {
    setup_done_ = context_.supervisor.loop().after(0s, [this] { begin(); });
  }
}

void WorkerGroup::begin() {
  if (lifecycle_.is_decided()) return;
  Plan plan;
  try {
    plan = prepare();
  } catch (const Error& error) {
    lifecycle_.failed(attribution_.of_start(error));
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
  Plan plan = make_plan(setup.plan_input(*roster_, context_.scratch));
  for (const auto& [path, content] : plan.files) write_file(path, content);
  for (const std::string& note : plan.notes) context_.log.info(note);
  for (const std::string& warning : plan.warnings) context_.log.warn(warning);
  probe_ = plan.probe;
  for (const Launch& launch : plan.launches) processes_.emplace_back().launch = launch;

  ChannelServer::Services services{
      .description = description_for_workers(setup),
      .all_gather = context_.all_gather,
      .host_mpi = [this] { workers_want_mpi(); },
      .launchers = [this](const auto& request, const auto& reply) { serve_launchers(request, reply); },
      .warn = [this](const std::string& text) { context_.log.warn(text); }};
  channel_.emplace(context_.supervisor.loop(), context_.scratch / "channel", *roster_, trainer_, std::move(services));
  return plan;
}

void WorkerGroup::workers_started() {
  const auto is_to_start = [](const Process& process) {
    return process.launch.kind == Launch::Kind::worker && !process.child;
  };
  if (std::ranges::any_of(processes_, is_to_start)) return;
  observer_.all_workers_started();
  if (context_.standbys != nullptr) context_.standbys->prepare_after(*roster_, /*is_member=*/true);
  open_desk();
}

// It opens when the last worker has started, which is before any of them can be heard from.
void WorkerGroup::open_desk() {
  const JobSetup& setup = context_.setup;
  if (trainer_ == nullptr || !setup.options.runs_users_command || setup.options.framework.has_driver) return;
  std::map<int, pid_t> copies;
  for (const Process& process : processes_) {
    if (process.launch.kind == Launch::Kind::worker) copies[process.launch.rank] = process.child->pid();
  }
  const auto dismiss = [this](int rank) {
    observer_.dismiss(processes_.at(worker_of(rank)).launch);
    lifecycle_.dismiss(worker_of(rank));
    // Any other signal would run its traps, which may clean away files that the remaining copy needs.
    processes_.at(worker_of(rank)).child->signal_group(SIGKILL);
  };
  const auto refuse = [this](int rank, const std::string& reason) {
    lifecycle_.failed(attribution_.of_rank(rank, Outcome::of(Kind::setup, exit_status::bad_input, reason)));
  };
  desk_.emplace(LauncherDesk::Context{.setup = setup,
                                      .roster = *roster_,
                                      .cluster = setup.plan_input(*roster_, context_.scratch).launcher_cluster(),
                                      .loop = context_.supervisor.loop(),
                                      .log = context_.log,
                                      .tell_leader = context_.tell_leader,
                                      .dismiss = dismiss,
                                      .refuse = refuse,
                                      .uses_mpi = [this] { return mpi_ && mpi_->is_used(); }},
                copies);
}

void WorkerGroup::serve_launchers(const channel::Request& request, const ChannelServer::Reply& reply) {
  if (desk_) {
    desk_->serve(request, reply);
  } else {
    reply({wire::encode(LauncherAnswer{})});
  }
}

void WorkerGroup::answered(const message::AnswerLaunch& answer) {
  if (desk_) desk_->answered(answer);
}

void WorkerGroup::restore_channel() {
  if (channel_) channel_->restore();
}

WorkerGroup::ProcessId WorkerGroup::worker_of(int rank) const {
  const auto worker = std::ranges::find_if(processes_, [rank](const Process& process) {
    return process.launch.kind == Launch::Kind::worker && process.launch.rank == rank;
  });
  return static_cast<ProcessId>(worker - processes_.begin());
}

std::optional<Outcome> WorkerGroup::host_mpi() {
  const auto rank_failed = [this](int rank, int status, const std::string& what) {
    const ProcessId id = worker_of(rank);
    const Outcome outcome = Outcome::of(Kind::worker, status, what);
    const bool is_ours = id < processes_.size() && processes_[id].child;
    lifecycle_.failed(is_ours ? attribution_.of_process(processes_[id].launch, *processes_[id].child, outcome)
                              : attribution_.of_rank(rank, outcome));
  };
  context_.log.debug("hosting the MPI world");
  try {
    mpi_.emplace(context_.supervisor.loop(), *roster_, *trainer_, context_.scratch, context_.all_gather,
                 MpiWorld::Reports{.failed = rank_failed, .ready = [this] { mpi_became_ready(); }});
  } catch (const Error& error) {
    return attribution_.of_start(error);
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
  channel_->mpi_ready([this](int rank) { return mpi_variables(rank, processes_.back().launch.env); });
}

StringMap WorkerGroup::mpi_variables(int rank, const Environment& env) const {
  return mpi_->variables(rank, env, context_.setup.mpi_parameters, context_.setup.cpus);
}

std::optional<Outcome> WorkerGroup::start(ProcessId id) {
  Process& process = processes_.at(id);
  const Launch& launch = process.launch;
  Command command{.argv = launch.argv, .env = launch.env};
  command.env["MUSTER_METRICS"] = metrics_file(launch);
  if (launch.kind == Launch::Kind::setup) command.env[setup_variable] = "1";
  if (launch.kind == Launch::Kind::worker) {
    command.env[channel::path_variable] = channel_->path();
    command.reads_stdin = context_.setup.topology.replica.is_leader() && launch.rank <= 0;
  }
  try {
    Progress progress(context_.setup.options.progress, metrics_file(launch));
    Fd pmi_socket;
    if (mpi_) {
      for (const auto& [name, value] : mpi_variables(launch.rank, launch.env)) command.env[name] = value;
      pmi_socket = mpi_->connect_pmi1(launch.rank, command.env);
      command.inherited_fd = pmi_socket.get();
    }
    process.child = std::make_unique<Child>(context_.supervisor, spawn_or_release(launch, command),
                                            output_style(launch), [this, id](Exit exit) { exited(id, exit); });
    context_.tether.tie(process.child->pid());
    observer_.add(launch, *process.child, std::move(progress));
  } catch (const Error& error) {
    return attribution_.of_start(error);
  }
  // The arguments are left out, since they may hold a secret that no variable gives away.
  context_.log.debug("started ", launch.name, " as pid ", process.child->pid(), ": ", launch.argv.front());
  if (launch.kind == Launch::Kind::worker) workers_started();
  if (launch.kind == Launch::Kind::probe) limit_probe(process);
  return std::nullopt;
}

Spawned WorkerGroup::spawn_or_release(const Launch& launch, Command& command) const {
  std::optional<Spawned> released;
  if (context_.standbys != nullptr && launch.kind == Launch::Kind::worker) {
    const int worker = std::max(0, launch.rank - trainer_->first_rank);
    context_.standbys->ask_for_record(command, roster_->round.stage, worker);
    released = context_.standbys->release(*roster_, worker, command);
  }
  return released ? std::move(*released) : Child::spawn_below(context_.supervisor, command);
}

void WorkerGroup::limit_probe(const Process& probe) {
  const Duration timeout = context_.setup.policy.join_timeout;
  probe_deadline_ = context_.supervisor.loop().after(timeout, [this, &probe, timeout] {
    if (!probe.child->running()) return;
    const std::string what = cat("did not end within ", duration_text(timeout), " (--join-timeout)");
    lifecycle_.failed(attribution_.of_process(probe.launch, *probe.child,
                                              Outcome::of(Kind::missing, exit_status::unavailable, what)));
  });
}

void WorkerGroup::cancel_probe() {
  probe_poller_.reset();
  probe_deadline_.reset();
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
  Process& process = processes_.at(id);
  context_.log.debug(process.launch.name, ' ', exit.text());
  // After a failure, NCCL aborts the workers that have lost a peer, which is no news.
  const bool is_expected = stop_reason_ == StopReason::failure && exit.signal == SIGABRT;
  if (!lifecycle_.is_judging() && is_crash(exit) && stop_reason_ != StopReason::finished && !is_expected)
    context_.log.warn(cat(process.launch.name, ' ', exit.text(), " while it was stopping, and may not have saved"));
  if (exit.status() == 0 || stopper_) {
    judge_exit(id, exit);
  } else {
    process.child->await_last_lines([this, id, exit] { judge_exit(id, exit); });
  }
}

void WorkerGroup::judge_exit(ProcessId id, Exit exit) {
  const Launch& launch = processes_.at(id).launch;
  observer_.exited(launch, exit);
  // This comes first, since leaving without MPI_Finalize turns the success into a failure.
  const bool succeeded = launch.kind == Launch::Kind::worker && exit.status() == 0;
  if (mpi_ && succeeded) mpi_->succeeded(launch.rank);
  if (desk_ && launch.kind == Launch::Kind::worker) desk_->finished(launch.rank);
  lifecycle_.exited(id, exit);
  if (stopper_) stopper_->command_exited();
}

Outcome WorkerGroup::explain_exit(ProcessId id, Exit exit) {
  const Process& process = processes_.at(id);
  const bool has_peers = !is_alone() && process.launch.kind != Launch::Kind::setup;
  return attribution_.of_exit(process.launch, *process.child, exit, has_peers);
}

void WorkerGroup::report(const Outcome& outcome) {
  const bool ran_apart = !outcome.failed() && mpi_ && mpi_->unused() && roster_->world_size() > 1;
  if (ran_apart && trainer_->replica.is_leader()) {
    context_.log.warn(
        "no worker on this node joined the MPI world; if the program is meant to, each ran as a world of one");
  }
  context_.result(outcome, outcome.failed() ? std::vector<Pace>{} : observer_.paces());
}

void WorkerGroup::forward(int signal) {
  const Descendants descendants = Descendants::scan();
  for (const Process& process : processes_) {
    if (process.launch.kind != Launch::Kind::worker || !process.child || !process.child->group_alive()) continue;
    context_.log.debug("sending ", signal_name(signal), " to ", process.launch.name);
    forward_signal(descendants, process.child->pid(), context_.setup.options.framework.classify_process, signal);
  }
}

void WorkerGroup::stop(const StopOrder& order, std::function<void(std::optional<Outcome>)> stopped) {
  const JobSetup& setup = context_.setup;
  stop_reason_ = order.reason;
  lifecycle_.stop();
  if (order.reason == StopReason::stale) lifecycle_.stop_judging();
  // A launcher that starts from now on is not held, since the leader would never answer.
  desk_.reset();
  setup_deadline_.reset();
  if (order.cause.kind == Kind::hang) log_process_states();
  if (!stopper_) {
    // Under parameter servers, a trainer other than the leader may be a server too.
    const bool may_serve = trainer_ != nullptr && !roster_->servers.empty() && !trainer_->replica.is_leader();
    const Duration grace = setup.policy.grace;
    const auto finish = [this, stopped = std::move(stopped)] {
      release_processes();
      stopped(stopper_->loss());
    };
    stopper_.emplace(Stopper::Context{.supervisor = context_.supervisor,
                                      .log = context_.log,
                                      .classify = setup.options.framework.classify_process,
                                      .grace = grace,
                                      .patience = may_serve ? patience_for_servers(grace) : patience_for_work(grace),
                                      .stop_signal = setup.options.stop_signal,
                                      .parents = "the workers",
                                      .spared_sessions = [this] { return context_.tether.spared_sessions(); },
                                      .before_signals = [this](const Descendants& now) { before_signals(now); },
                                      .stopped = finish},
                     commands_to_stop());
  }
  stopper_->stop(order);
}

void WorkerGroup::kill() {
  lifecycle_.stop_judging();
  if (stopper_) stopper_->kill();
}

// A parameter server's worker never ends by itself.
std::vector<Stopper::Command> WorkerGroup::commands_to_stop() const {
  using Part = StopSequence::Part;
  const bool is_server = context_.setup.topology.replica.role == Role::ps;
  std::vector<Stopper::Command> commands;
  for (ProcessId id = 0; id < processes_.size(); ++id) {
    const auto& [launch, child] = processes_[id];
    const bool is_of_daemons = launch.kind == Launch::Kind::setup && context_.daemons.is_set_up();
    if (!child || is_of_daemons) continue;
    Part part = Part::worker;
    if (launch.kind == Launch::Kind::service) part = Part::service;
    if (launch.kind == Launch::Kind::worker && !is_server) part = Part::finishing_worker;
    commands.push_back({launch.name, part, *child, lifecycle_.has_succeeded(id)});
  }
  return commands;
}

void WorkerGroup::before_signals(const Descendants& descendants) {
  lifecycle_.stop_judging();
  if (stop_reason_ == StopReason::signal) return;
  // This tells a worker that uses Muster's own API that its peers may be gone, so that it does not try to save.
  channel_.reset();
  if (stop_reason_ != StopReason::failure) return;
  stuck_workers_.emplace(context_.supervisor, context_.log, descendants,
                         [this](auto done) { observer_.look(Depth::evidence, std::move(done)); });
}

// Destroying a child passes on what is left in its pipes.
void WorkerGroup::release_processes() {
  for (auto& [launch, child] : processes_) {
    const bool is_of_daemons = launch.kind == Launch::Kind::setup && context_.daemons.is_set_up();
    if (child && is_of_daemons) context_.daemons.keep(std::move(child));
    child.reset();
  }
}

bool WorkerGroup::is_alone() const {
  const auto is_of_plan = [](const Process& process) { return process.launch.kind != Launch::Kind::setup; };
  return std::ranges::count_if(processes_, is_of_plan) == 1 && context_.setup.topology.counts == Counts{};
}

OutputStyle WorkerGroup::output_style(const Launch& launch) const {
  const JobSetup& setup = context_.setup;
  return {.name = is_alone() && launch.kind == Launch::Kind::worker ? "" : launch.name,
          .has_timestamps = setup.options.has_timestamps,
          .keeps_json = Log::format_for(setup.topology.habits, context_.supervisor.on_terminal()) == Log::Format::json};
}

fs::path WorkerGroup::metrics_file(const Launch& launch) const {
  if (launch.kind == Launch::Kind::worker && launch.rank <= 0) return context_.scratch / first_metrics_file;
  return context_.scratch / cat("metrics-", join(split(launch.name, " "), "-"), ".jsonl");
}

void WorkerGroup::log_process_states() const {
  constexpr std::size_t most_shown = 8;
  for (const Process& process : processes_) {
    if (!process.child || !process.child->running()) continue;
    Strings states;
    for (const ProcessInfo& info : process_tree(process.child->pid())) {
      if (states.size() < most_shown) states.push_back(info.text());
    }
    context_.log.info(cat(process.launch.name, ": ", join(states, "; ")));
  }
}

}  // namespace muster
