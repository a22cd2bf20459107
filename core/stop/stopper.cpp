#include "stop/stopper.hpp"

#include <csignal>

#include "process/filters.hpp"

namespace muster {
namespace {

using Part = StopSequence::Part;
using Step = StopSequence::Step;

// Most stops are over in a moment, and a restart waits for them. One that is not needs fewer looks.
constexpr Duration quick_tick = 5ms;
constexpr Duration slow_tick = 50ms;
constexpr Duration time_of_quick_ticks = 1s;
constexpr std::size_t commands_per_quick_tick = 32;

// These amounts are per measurement.
constexpr Duration between_measurements = 200ms;
constexpr std::uint64_t bytes_of_a_flow = 32 << 10;
constexpr std::uint64_t bytes_of_real_reading = 16 << 10;
constexpr Duration cpu_time_of_real_work = 50ms;

std::vector<Part> parts_of(const std::vector<Stopper::Command>& commands) {
  std::vector<Part> parts;
  parts.reserve(commands.size());
  for (const Stopper::Command& command : commands) parts.push_back(command.part);
  return parts;
}

}  // namespace

Stopper::Stopper(Context context, std::vector<Command> commands)
    : context_(std::move(context)),
      commands_(std::move(commands)),
      signals_(commands_.size()),
      sequence_(*this, parts_of(commands_), context_.grace, context_.patience) {}

void Stopper::stop(const StopOrder& order) {
  if (is_killing_ || (order_ && !overrules(order.reason, order_->reason))) return;
  descendants_.reset();
  interrupts_success_ = order_ && order.reason == StopReason::planned;
  if (interrupts_success_ && sequence_.step() == Step::finishing) note_interruption(order.cause, leftovers_at_work());
  order_ = order;
  int signal = order.cause.kind == Outcome::Kind::signal ? order.cause.signal : SIGTERM;
  if (context_.stop_signal != 0) signal = context_.stop_signal;
  timer_ = context_.supervisor.loop().after(quick_tick, [this] { tick(); });
  sequence_.allow_saves(order.cause.grace);
  sequence_.stop(order.reason, signal, Clock::now());
}

void Stopper::tick() {
  if (is_killing_) return;
  const bool is_quick = Clock::now() - began_ < time_of_quick_ticks;
  const auto crowd = static_cast<int>(1 + commands_.size() / commands_per_quick_tick);
  timer_ = context_.supervisor.loop().after(is_quick ? crowd * quick_tick : slow_tick, [this] { tick(); });
  descendants_.reset();
  sequence_.tick(Clock::now());
}

// A tick looks at every command, so one for each exit would cost the square of their number.
void Stopper::command_exited() {
  if (std::ranges::none_of(commands_, [](const Command& command) { return command.child.running(); })) tick();
}

const Descendants& Stopper::descendants() {
  if (!descendants_) descendants_ = Descendants::glance();
  return *descendants_;
}

void Stopper::prepare_signals() {
  for (const Command& command : commands_) {
    command.child.make_room_for_filters();
    if (command.part == Part::finishing_worker && command.child.running() && order_->reason == StopReason::finished)
      context_.log.warn(cat("stopping ", command.name, ", which has not ended by itself since the stage succeeded"));
  }
  const bool has_any = std::ranges::any_of(commands_, [](const Command& command) { return command.child.running(); });
  if (has_any) descendants_ = Descendants::scan();
  context_.before_signals(descendants());
  if (!has_any) return;
  there_at_signal_.emplace();
  for (const ProcessInfo& process : descendants().all()) there_at_signal_->insert(process.pid);
}

void Stopper::signal_program(CommandId id, int signal) {
  const Command& command = commands_.at(id);
  // Its wrapper may have died of the platform's signal already, above a program that has to save.
  const bool is_there = order_->delivered_signal == 0 ? command.child.running() : command.child.group_alive();
  if (!is_there) return;
  if (signal == order_->delivered_signal) {
    signals_[id].emplace(command.child.pid(), signal).follow_delivery(descendants(), context_.classify);
    return;
  }
  context_.log.debug("sending ", signal_name(signal), " to ", command.name);
  const bool are_shells_shielded = std::ranges::count(context_.ignored_signals, signal) > 0;
  signals_[id]
      .emplace(command.child.pid(), signal, are_shells_shielded ? SIGHUP : signal)
      .send_to_program(descendants(), context_.classify);
}

void Stopper::signal_service(CommandId id) {
  const Command& command = commands_.at(id);
  if (!command.child.running()) return;
  context_.log.debug("sending SIGTERM to ", command.name);
  signals_[id].emplace(command.child.pid(), SIGTERM).send_to_all(descendants());
}

void Stopper::signal_held(CommandId id) {
  if (signals_.at(id)) signals_[id]->send_to_held();
}

void Stopper::signal_spared(CommandId id) {
  if (is_alive(id)) signals_.at(id)->send_to_spared(descendants());
}

bool Stopper::is_alive(CommandId id) {
  return commands_.at(id).child.running() || (signals_[id] && signals_[id]->is_any_alive());
}

std::vector<Leftover> Stopper::leftovers() {
  std::set<pid_t> spared = context_.spared_sessions();
  if (sequence_.step() == Step::finishing) {
    for (const Command& command : commands_) {
      if (command.part != Part::finishing_worker && command.child.running()) spared.insert(command.child.pid());
    }
  }
  return find_leftovers(descendants(), spared, context_.classify);
}

std::vector<ProcessInfo> Stopper::leftovers_at_work() {
  std::vector<ProcessInfo> processes;
  for (const Leftover& leftover : leftovers()) {
    if (leftover.kind != LeftoverKind::helper && !leftover.process.has_ended()) processes.push_back(leftover.process);
  }
  return processes;
}

// A process that has left its session may be any worker's.
bool Stopper::is_of_finished_worker(const ProcessInfo& process) const {
  const auto owner = std::ranges::find(commands_, process.session, [](const Command& one) { return one.child.pid(); });
  if (owner != commands_.end()) return owner->has_succeeded;
  return std::ranges::any_of(commands_, &Command::has_succeeded);
}

bool Stopper::has_finishing_worker() const {
  return std::ranges::any_of(commands_, [](const Command& command) {
    return command.part == Part::finishing_worker && command.child.running();
  });
}

StopSequence::Remains Stopper::remains() {
  StopSequence::Remains remains;
  if (has_finishing_worker()) return {.kind = LeftoverKind::program};
  for (const auto& [process, kind] : leftovers()) {
    remains.kind = std::min(remains.kind.value_or(kind), kind);
    if (kind == LeftoverKind::helper || process.has_ended()) continue;
    const bool is_new = there_at_signal_ && !there_at_signal_->contains(process.pid);
    if (is_new && process.parent == ::getpid()) remains.has_newcomers = true;
    if (!remains.has_finished_workers) remains.has_finished_workers = is_of_finished_worker(process);
  }
  return remains;
}

Activity Stopper::activity() {
  if (measured_ && Clock::now() - *measured_ < between_measurements) return Activity::none;
  measured_ = Clock::now();
  const Traffic traffic = meter_.measure(leftovers_at_work());
  const std::uint64_t bytes = traffic.written + traffic.sent;
  // An evaluator may compute for long before it has anything to write.
  const bool computes = has_finishing_worker() && traffic.cpu_time >= cpu_time_of_real_work;
  const bool waits_for_reader =
      std::ranges::any_of(commands_, [](const Command& command) { return command.child.is_held_back(); });
  was_active_ = true;
  if (bytes >= bytes_of_a_flow || computes) return Activity::flow;
  if (bytes > 0 || traffic.read >= bytes_of_real_reading || waits_for_reader) return Activity::trickle;
  was_active_ = false;
  return Activity::none;
}

void Stopper::tell_of_wait() {
  const std::vector<ProcessInfo> processes = leftovers_at_work();
  if (processes.empty()) return;
  const std::string who =
      has_finishing_worker() ? "the workers to finish" : cat("what ", context_.parents, " left running");
  context_.log.info(cat("waiting for ", who, ": ", names_of(processes)));
}

// It is always SIGTERM, since a shell starts background commands with SIGINT ignored.
void Stopper::signal_leftovers(LeftoverKind kind) {
  std::vector<ProcessInfo> processes;
  for (const Leftover& leftover : leftovers()) {
    if (leftover.kind == kind && !leftover.process.has_ended()) processes.push_back(leftover.process);
  }
  if (processes.empty()) return;
  if (kind != LeftoverKind::helper) {
    const std::string text = cat("ending what ", context_.parents, " left running: ", names_of(processes));
    const bool may_lose_work = was_active_ || order_->reason == StopReason::finished;
    context_.log.write(may_lose_work ? Log::Level::warning : Log::Level::info, text);
    note_loss(processes);
  }
  if (kind == LeftoverKind::program) {
    signal_all_but_filters(leftovers_at_work(), SIGTERM);
    return;
  }
  for (const ProcessInfo& process : processes) ::kill(process.pid, SIGTERM);
}

void Stopper::note_interruption(const Outcome& cause, const std::vector<ProcessInfo>& awaited) {
  if (loss_) return;
  loss_ = cause;
  loss_->summary = cat("was stopped while it waited for ", names_of(awaited), ": ", cause.summary);
}

// After a failure or a signal, the job's status says enough.
void Stopper::note_loss(const std::vector<ProcessInfo>& processes) {
  if (interrupts_success_) note_interruption(order_->cause, processes);
  const auto filter = std::ranges::find_if(processes, has_unread_input, &ProcessInfo::pid);
  if (filter == processes.end() || loss_ || order_->reason != StopReason::finished) return;
  loss_ = Outcome::of(Outcome::Kind::output, exit_status::output_lost,
                      cat("has lost output, since ", names_of({*filter}), " was ended before it had read its pipe"));
}

void Stopper::cut_off() {
  const std::string limit = cat(" within ", duration_text(sequence_.time_to_save()), " (--grace)");
  std::set<pid_t> named;
  for (CommandId id = 0; id < commands_.size(); ++id) {
    if (!is_alive(id)) continue;
    named.insert(commands_[id].child.pid());
    context_.log.warn(cat(commands_[id].name, " has not ended", limit, ", and is killed; it may not have saved"));
  }
  std::vector<ProcessInfo> rest = leftovers_at_work();
  std::erase_if(rest, [&](const ProcessInfo& process) {
    const bool is_named = named.contains(process.session) || named.contains(process.parent);
    if (is_named) named.insert(process.pid);
    return is_named;
  });
  if (rest.empty()) return;
  context_.log.warn(
      cat("killing what ", context_.parents, " left running, which has not ended", limit, ": ", names_of(rest)));
  note_loss(rest);
}

// The rest waits for a timer, since this may be running inside a callback of one of the children.
void Stopper::kill() {
  if (std::exchange(is_killing_, true)) return;
  for (const Command& command : commands_) command.child.signal_group(SIGKILL);
  const bool has_survivors = kill_descendants_outside(context_.spared_sessions());
  began_ = Clock::now();
  timer_ = context_.supervisor.loop().every(has_survivors ? 1ms : 0ms, [this] { await_deaths(); });
}

void Stopper::await_deaths() {
  const std::set<pid_t> spared = context_.spared_sessions();
  const bool has_survivors = kill_descendants_outside(spared);
  if (has_survivors && Clock::now() - began_ < time_to_die) return;
  if (has_survivors) {
    for (const ProcessInfo& process : Descendants::glance().outside(spared)) {
      if (!process.has_ended())
        context_.log.warn(cat("a process cannot be killed, and is left behind: ", process.text()));
    }
  }
  timer_.reset();
  const Callback stopped = context_.stopped;
  stopped();
}

}  // namespace muster
