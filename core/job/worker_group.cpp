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

WorkerGroup::WorkerGroup(const RoundContext& context, Peers peers, std::shared_ptr<const Roster> roster)
    : context_(context),
      peers_(std::move(peers)),
      roster_(std::move(roster)),
      lifecycle_(*this, context.log),
      attribution_(context.setup, *roster_, context.log),
      observer_(context, *roster_) {
  const Replica replica = context.setup.topology.replica;
  if (replica.is_trainer()) trainer_ = roster_->find(replica);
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
      .all_gather = peers_.all_gather,
      .host_mpi = [this] { workers_want_mpi(); },
      .hook = [this](const auto& request, const auto& reply) { serve_hook(request, reply); },
      .warn = [this](const std::string& text) { context_.log.warn(text); }};
  channel_.emplace(context_.supervisor.loop(), setup.workers_folder / "channel", *roster_, trainer_,
                   std::move(services));
  return plan;
}

void WorkerGroup::workers_started() {
  const auto is_to_start = [](const Process& process) {
    return process.launch.kind == Launch::Kind::worker && !process.child;
  };
  if (std::ranges::any_of(processes_, is_to_start)) return;
  observer_.all_workers_started();
  if (stage().is_step()) return;
  const auto fail = [this](const Outcome& failure) { lifecycle_.failed(failure); };
  early_warnings_.emplace(context_, roster_->round, observer_, attribution_,
                          EarlyWarnings::Effects{peers_.tell_leader, fail});
  peers_.spawner.prepare_after(*roster_, /*is_member=*/true);
  begin_hook_service();
}

// It begins when the last worker has started, which is before any of them can be heard from.
void WorkerGroup::begin_hook_service() {
  const JobSetup& setup = context_.setup;
  if (trainer_ == nullptr || !setup.options.runs_users_command || setup.options.framework.has_driver) return;
  LauncherArbiter::Situation situation{.roster = roster_,
                                       .cluster = setup.plan_input(*roster_, context_.scratch).launcher_cluster(),
                                       .policy = setup.options.launcher_policy,
                                       .expects_launcher = stage().facts.launcher.has_value(),
                                       .per_node_for = stage().is_per_node_by_choice ? "" : stage().starter(),
                                       .for_rank_0 = stage().facts.for_rank_0,
                                       .musters_port = setup.topology.leader.value_or(Endpoint{}).port};
  std::map<pid_t, int> copies;
  for (const Process& process : processes_) {
    if (process.launch.kind != Launch::Kind::worker) continue;
    copies[process.child->pid()] = process.launch.rank;
    situation.copies.insert(process.launch.rank);
  }
  const auto refuse = [this](int rank, const std::string& reason) {
    lifecycle_.failed(attribution_.of_rank(rank, Outcome::of(Kind::cannot_start, exit_status::bad_input, reason)));
  };
  hook_service_.emplace(HookService::Context{.loop = context_.supervisor.loop(),
                                             .log = context_.log,
                                             .workers_folder = setup.workers_folder,
                                             .signs = {setup.options.programs.recognise_launcher,
                                                       setup.options.framework.rendezvous_threads},
                                             .tell_leader = peers_.tell_leader,
                                             .refuse = refuse,
                                             .uses_mpi = [this] { return mpi_ && mpi_->is_used(); }},
                        situation, copies);
}

void WorkerGroup::serve_hook(const channel::Request& request, const ChannelServer::Reply& reply) {
  if (hook_service_) {
    hook_service_->serve(request, reply);
  } else {
    reply({wire::encode(LauncherAnswer{})});
  }
}

void WorkerGroup::answered(const message::AnswerLaunch& answer) {
  if (hook_service_) hook_service_->arbiter().answered(answer);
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
    mpi_.emplace(context_.supervisor.loop(), *roster_, *trainer_, context_.scratch, peers_.all_gather,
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
  Command command = context_.command_for(launch);
  if (launch.kind == Launch::Kind::worker) {
    if (!stage().is_step()) command.env[channel::path_variable] = channel_->path();
    const bool would_take_workers_data = launch.is_step && ::isatty(STDIN_FILENO) == 0;
    command.reads_stdin = context_.setup.topology.replica.is_leader() && launch.rank <= 0 && !would_take_workers_data;
  }
  try {
    Progress progress(context_.setup.options.progress, context_.metrics_file(launch));
    Fd pmi_socket;
    if (mpi_) {
      for (const auto& [name, value] : mpi_variables(launch.rank, launch.env)) command.env[name] = value;
      pmi_socket = mpi_->connect_pmi1(launch.rank, command.env);
      command.inherited_fd = pmi_socket.get();
    }
    const bool needs_label = !is_alone() || launch.kind != Launch::Kind::worker || stage().is_step();
    const OutputStyle style = context_.output_style(needs_label ? launch.name : "");
    command.gets_terminal = !style.needs_lines() && ::isatty(STDOUT_FILENO) == 1 && ::isatty(STDERR_FILENO) == 1;
    process.child = std::make_unique<Child>(context_.supervisor, spawn_process(launch, std::move(command)), style,
                                            [this, id](Exit exit) { exited(id, exit); });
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

Spawned WorkerGroup::spawn_process(const Launch& launch, Command command) const {
  if (launch.kind != Launch::Kind::worker || trainer_ == nullptr || stage().is_step())
    return Child::spawn_below(context_.supervisor, std::move(command));
  return peers_.spawner.spawn_worker(*roster_, std::max(0, launch.rank - trainer_->first_rank), std::move(command));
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
  if (exit.status() == 0) process.hidden_failure = hidden_failure_of(process.launch);
  if (process.hidden_failure) exit = {.code = process.hidden_failure->status.value_or(exit_status::failure)};
  if (exit.status() == 0 || stopper_) {
    judge_exit(id, exit);
  } else {
    process.child->await_last_lines([this, id, exit] { judge_exit(id, exit); });
  }
}

std::optional<PipedRuns::Failure> WorkerGroup::hidden_failure_of(const Launch& launch) {
  if (!hook_service_ || launch.kind != Launch::Kind::worker) return std::nullopt;
  return hook_service_->hidden_failure(launch.rank);
}

void WorkerGroup::judge_exit(ProcessId id, Exit exit) {
  const Launch& launch = processes_.at(id).launch;
  observer_.exited(launch, exit);
  // This comes first, since leaving without MPI_Finalize turns the success into a failure.
  const bool succeeded = launch.kind == Launch::Kind::worker && exit.status() == 0;
  if (mpi_ && succeeded) mpi_->succeeded(launch.rank);
  if (hook_service_ && launch.kind == Launch::Kind::worker) hook_service_->exited(launch.rank, succeeded);
  if (early_warnings_ && succeeded) early_warnings_->check_loss();
  lifecycle_.exited(id, exit);
  if (stopper_) stopper_->command_exited();
}

Outcome WorkerGroup::explain_exit(ProcessId id, Exit exit) {
  const Process& process = processes_.at(id);
  if (process.hidden_failure && !process.hidden_failure->status) {
    const char* what = "has lost a process that was killed, and a pipe hid that";
    return attribution_.of_process(process.launch, *process.child, Outcome::of(Kind::worker, exit.status(), what));
  }
  Outcome outcome =
      attribution_.of_exit(process.launch, *process.child, exit, /*has_peers=*/!is_alone() && !stage().is_step());
  if (process.hidden_failure) outcome.summary += ", and a pipe hid that (to go on regardless, add `|| true`)";
  return outcome;
}

void WorkerGroup::report(const Outcome& outcome) {
  const bool ran_apart = !outcome.failed() && mpi_ && mpi_->unused() && roster_->world_size() > 1;
  if (ran_apart && roster_->is_head(trainer_->replica)) {
    context_.log.warn(
        "no worker on this node joined the MPI world; if the program is meant to, each ran as a world of one");
  }
  peers_.result(outcome, outcome.failed() ? std::vector<Pace>{} : observer_.paces());
}

void WorkerGroup::forward(int signal) {
  const Descendants descendants = Descendants::scan();
  for (const Process& process : processes_) {
    if (process.launch.kind != Launch::Kind::worker || !process.child || !process.child->group_alive()) continue;
    context_.log.debug("sending ", signal_name(signal), " to ", process.launch.name);
    forward_signal(descendants, process.child->pid(), context_.setup.options.programs.classify_process, signal);
  }
}

void WorkerGroup::stop(const StopOrder& order, std::function<void(std::optional<Outcome>)> stopped) {
  stop_reason_ = order.reason;
  lifecycle_.stop();
  if (order.reason == StopReason::stale) lifecycle_.stop_judging();
  // A launcher that starts from now on is not held, since the leader would never answer.
  hook_service_.reset();
  early_warnings_.reset();
  if (order.cause.kind == Kind::hang) log_process_states();
  if (!stopper_) {
    Stopper::Context stopping = context_.stopper_context([this, stopped = std::move(stopped)] {
      // Destroying a child passes on what is left in its pipes.
      for (Process& process : processes_) process.child.reset();
      stopped(stopper_->loss());
    });
    stopping.before_signals = [this](const Descendants& now) { before_signals(now); };
    stopping.ignored_signals = stage().shield.ignored_signals;
    // Under parameter servers, a trainer other than the leader may be a server too.
    const bool may_serve = trainer_ != nullptr && !roster_->servers.empty() && !roster_->is_head(trainer_->replica);
    if (may_serve) stopping.patience = patience_for_servers(stopping.grace);
    stopper_.emplace(std::move(stopping), commands_to_stop());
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
    const Launch& launch = processes_[id].launch;
    const std::unique_ptr<Child>& child = processes_[id].child;
    if (!child) continue;
    Part part = Part::worker;
    if (launch.kind == Launch::Kind::service) part = Part::service;
    if (launch.kind == Launch::Kind::worker && !is_server) part = Part::finishing_worker;
    commands.push_back({launch.name, part, *child, lifecycle_.has_succeeded(id)});
  }
  return commands;
}

void WorkerGroup::before_signals(const Descendants& descendants) {
  lifecycle_.stop_judging();
  if (stop_reason_ != StopReason::finished) {
    stuck_workers_.emplace(context_.supervisor, context_.log, descendants,
                           [this](auto done) { observer_.look(Depth::evidence, std::move(done)); });
  }
  if (stop_reason_ == StopReason::planned) return;
  // This tells a worker that uses Muster's own API that its peers may be gone, so that it does not try to save.
  channel_.reset();
  if (stop_reason_ == StopReason::failure) stuck_workers_->begin();
}

void WorkerGroup::peer_has_gone() {
  if (stuck_workers_) stuck_workers_->begin();
}

bool WorkerGroup::is_alone() const { return processes_.size() == 1 && context_.setup.topology.counts == Counts{}; }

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
