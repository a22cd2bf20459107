#include "rehearsal/emulation.hpp"

#include <csignal>
#include <deque>
#include <list>

#include "base/format.hpp"
#include "base/log.hpp"
#include "process/child.hpp"
#include "process/process_tree.hpp"
#include "rehearsal/isolation.hpp"
#include "rehearsal/tracking_server.hpp"
#include "topology/notices.hpp"

namespace muster {
namespace {

constexpr Duration between_progress_lines = 2s;
constexpr Duration time_to_return = 500ms;
constexpr Duration time_to_notice = 2s;  // A platform is never instant, and replicas may end by themselves meanwhile.

Redactor redactor_of(const Cluster& cluster, const Environment& env) {
  Redactor redact(env);
  redact.learn_arguments(cluster.containers.front().command.argv);
  return redact;
}

class Emulation {
 public:
  Emulation(const Cluster& cluster, Log::Level log_level, const Environment& env, Supervisor& supervisor)
      : cluster_(cluster),
        supervisor_(supervisor),
        log_(redactor_of(cluster, env), Log::Format::text, log_level,
             [&supervisor](std::string line) { supervisor.write_message(std::move(line)); }) {
    for (const std::string& note : cluster.notes) log_.info(note);
    for (const Container& container : cluster.containers) slots_.emplace_back(container);
  }

  int run(const std::vector<Fault>& faults) {
    try {
      prepare(faults);
    } catch (const Error& error) {
      log_.error(error.what());
      supervisor_.output().flush_now(30s);
      return error.status();
    }
    supervisor_.on_signal([this](int signal) { signalled(signal); });
    supervisor_.output().on_trouble([this](const std::string& text) { log_.tell_loss(text); });
    for (const Fault& fault : faults) schedule(fault);
    for (Slot& slot : slots_) {
      if (!slot.timer && !slot.absent) unstarted_.push_back(&slot);
    }
    progress_ = supervisor_.loop().every(between_progress_lines, [this] { show_progress(); });
    start_next();
    supervisor_.loop().run();
    const int status = status_.value_or(status_of_faults_.value_or(0));
    const bool has_lost_output = !supervisor_.output().loss().empty();
    return status == 0 && has_lost_output ? exit_status::output_lost : status;
  }

 private:
  struct Slot {
    explicit Slot(const Container& of) : container(of) {}
    [[nodiscard]] bool running() const { return child && child->running(); }

    const Container& container;
    std::optional<Child> child;
    Subscription timer;   // until it starts, or until its SIGKILL
    bool absent = false;  // for good, or until the line that it waits for
    bool frozen = false;
    bool will_thaw = false;
    std::optional<Fault> hit;   // by a kill or a preemption
    bool had_finished = false;  // when it was hit, as the leader has said
    Subscription noticing;      // until the platform notices that it has died
    std::optional<int> status_as_victim;
  };

  [[nodiscard]] Duration grace() const { return std::chrono::seconds(cluster_.habits.grace_seconds); }

  void prepare(const std::vector<Fault>& faults) {
    std::set<int> unpublished;
    for (const Fault& fault : faults) {
      if (fault.machine >= std::ssize(cluster_.machines))
        throw usage_error("the NODE of --fault is ", fault.machine, "; expected a whole number from 0 to ",
                          cluster_.machines.size() - 1);
      if (fault.kind == Fault::Kind::late_dns) unpublished.insert(fault.machine);
    }
    if (cluster_.isolated) isolation_.emplace(cluster_, unpublished);
    if (cluster_.tracking_server)
      tracking_server_.emplace(supervisor_.loop(), *cluster_.tracking_server, cluster_.reports);
  }

  void inflict_on_network(const Fault& fault) {
    const bool cuts = fault.kind == Fault::Kind::partition;
    log_.info(cat("fault: ", cuts ? "cutting off node " : "publishing the name of node ", fault.machine));
    try {
      if (cuts) {
        isolation_->cut_off(fault.machine);
        if (fault.back) after(*fault.back, [this, machine = fault.machine] { reconnect(machine); });
      } else {
        isolation_->publish_name(fault.machine);
      }
    } catch (const Error& error) {
      break_down(error);
    }
  }

  void reconnect(int machine) {
    log_.info(cat("fault: connecting node ", machine, " again"));
    try {
      isolation_->reconnect(machine);
    } catch (const Error& error) {
      break_down(error);
    }
  }

  void after(Duration delay, Callback callback) {
    fault_timers_.push_back(supervisor_.loop().after(delay, std::move(callback)));
  }

  void break_down(const Error& error) {
    log_.error(error.what());
    status_ = status_.value_or(error.status());
    unstarted_.clear();
    end_job();
  }

  void schedule(const Fault& fault) {
    const bool holds_back = fault.kind == Fault::Kind::absent || (fault.kind == Fault::Kind::late && fault.pattern);
    for (Slot& slot : slots_) {
      if (slot.container.machine != fault.machine) continue;
      if (holds_back) {
        slot.absent = true;
      } else if (fault.kind == Fault::Kind::late) {
        start_after(slot, fault.at);
      }
    }
    if (fault.kind == Fault::Kind::absent) return;
    if (fault.pattern) {
      awaiting_line_.push_back(fault);
    } else if (fault.kind != Fault::Kind::late) {
      inflict_after(fault, fault.at);
    }
  }

  // Through a timer, since the lines come from inside a Child, which the fault may replace.
  void watch_output(std::string_view lines) {
    if (over_) return;
    for (auto fault = awaiting_line_.begin(); fault != awaiting_line_.end();) {
      if (fault->pattern->matches_any(lines)) {
        inflict_after(*fault, 0s);
        fault = awaiting_line_.erase(fault);
      } else {
        ++fault;
      }
    }
  }

  // Only a Muster job can tell that it has not needed a node. Any other command fails if one of its replicas does.
  void read_notices(std::string_view lines) {
    if (!contains(lines, notices::goes_on_without)) return;
    does_without_nodes_ = true;
    for (const std::string_view line : lines_of(lines)) {
      if (!contains(line, notices::had_finished)) continue;
      for (Slot& slot : slots_) slot.had_finished |= contains(line, slot.container.replica.name() + " on ");
    }
  }

  void inflict_after(const Fault& fault, Duration delay) {
    if (is_starting_) {
      early_faults_.emplace_back(fault, delay);
      return;
    }
    after(delay, [this, fault] { inflict(fault); });
  }

  void inflict(const Fault& fault) {
    if (fault.kind == Fault::Kind::partition || fault.kind == Fault::Kind::late_dns) {
      inflict_on_network(fault);
      return;
    }
    for (Slot& slot : slots_) {
      if (slot.container.machine == fault.machine) inflict_on_container(fault, slot);
    }
    check_over();
  }

  void inflict_on_container(const Fault& fault, Slot& slot) {
    const Fault::Kind kind = fault.kind;
    const std::string& name = slot.container.name;
    if (kind == Fault::Kind::late && slot.absent) {
      slot.absent = false;
      start(slot);
    } else if (kind == Fault::Kind::freeze && slot.running()) {
      log_.info("fault: freezing " + name);
      slot.frozen = true;
      slot.will_thaw = fault.back.has_value();
      signal_tree(slot.child->pid(), SIGSTOP);
      if (fault.back) after(*fault.back, [this, &slot] { thaw(slot); });
    } else if ((kind == Fault::Kind::kill || kind == Fault::Kind::gone) && slot.running()) {
      log_.info("fault: killing " + name);
      slot.hit = fault;
      kill(slot);
    } else if (kind == Fault::Kind::preempt && slot.running()) {
      log_.info("fault: preempting " + name);
      slot.hit = fault;
      terminate(slot, SIGTERM);
    }
  }

  void thaw(Slot& slot) {
    if (!slot.frozen || !slot.running()) return;
    log_.info("fault: thawing " + slot.container.name);
    slot.frozen = false;
    signal_tree(slot.child->pid(), SIGCONT);
  }

  // One at a time, so that signals and output are seen to in between. The faults' times count from the last start.
  void start_next() {
    if (!unstarted_.empty()) {
      Slot& slot = *unstarted_.front();
      unstarted_.pop_front();
      start(slot);
    }
    if (!unstarted_.empty() && !stopping_) {
      next_start_ = supervisor_.loop().after(0s, [this] { start_next(); });
      return;
    }
    is_starting_ = false;
    progress_.reset();
    if (!over_) {
      for (const auto& [fault, delay] : early_faults_) inflict_after(fault, delay);
    }
    check_over();
  }

  void show_progress() const {
    log_.info(cat("started ", slots_.size() - unstarted_.size(), " of ", slots_.size(), " replicas"));
  }

  void start_after(Slot& slot, Duration delay) {
    slot.timer = supervisor_.loop().after(delay, [this, &slot] {
      start(slot);
      check_over();
    });
  }

  void start(Slot& slot) {
    slot.timer.reset();
    slot.hit.reset();
    slot.had_finished = false;
    slot.frozen = false;
    // A platform starts all of a job's containers, however soon the first of them ends.
    if (stopping_ || (over_ && !is_starting_) || slot.absent) return;
    try {
      slot.child.emplace(supervisor_, isolation_ ? isolation_->confine(slot.container) : slot.container.command,
                         OutputStyle{.name = slot.container.name}, [this, &slot](Exit exit) { exited(slot, exit); });
      slot.child->on_output([this, &slot](std::string_view lines) {
        if (slot.container.replica.is_leader()) read_notices(lines);
        watch_output(lines);
      });
      log_.debug("emulator: started ", slot.container.name, " as pid ", slot.child->pid());
    } catch (const Error& error) {
      break_down(error);
    }
  }

  void terminate(Slot& slot, int signal) {
    if (slot.frozen) {
      kill(slot);
      return;
    }
    log_.debug("emulator: sending ", signal_name(signal), " to ", slot.container.name);
    slot.child->signal_group(signal);
    slot.timer = supervisor_.loop().after(grace(), [&slot] { kill(slot); });
  }

  static void kill(Slot& slot) {
    if (slot.frozen) signal_tree(slot.child->pid(), SIGKILL);
    slot.child->signal_group(SIGKILL);
  }

  void exited(Slot& slot, Exit exit) {
    slot.timer.reset();
    log_.debug("emulator: ", slot.container.name, ' ', exit.text());
    const Replica replica = slot.container.replica;
    if (slot.hit && !over_ && bring_back(slot)) return;
    // Once the platform has stopped a job that succeeded, what its leftovers exit with no longer matters.
    const bool decides = replica.is_trainer() || (replica.role == Role::ps && !over_);
    if (exit.status() != 0 && decides && !slot.frozen && (!stopping_ || failed())) {
      const bool was_stopped_by_us = stopping_ && exit.status() == exit_status::after_signal(SIGTERM);
      if (slot.hit) {
        note_victim(slot, exit);
      } else {
        if (!status_ && !was_stopped_by_us) status_ = exit.status();
        end_job();
      }
    }
    // A node that a job has done without need not be waited for.
    const bool is_gone = slot.hit && slot.hit->kind == Fault::Kind::gone;
    if (replica.is_leader() && !is_gone && (cluster_.habits.ends_with_leader || does_without_nodes_)) end_job();
    check_over();
  }

  // Returns whether it will be started again.
  bool bring_back(Slot& slot) {
    const std::optional<Duration> back = slot.hit->back;
    if (!back && (!cluster_.habits.replicas_return || slot.hit->kind == Fault::Kind::gone)) return false;
    log_.info(cat("starting ", slot.container.name, " again",
                  back ? " in " + duration_text(*back) : ", as the platform would"));
    start_after(slot, back.value_or(time_to_return));
    return true;
  }

  // The status of a fault's victim is kept apart, since the survivors know more than it does.
  void note_victim(Slot& slot, Exit exit) {
    slot.status_as_victim = exit.status();
    if (slot.hit->kind == Fault::Kind::gone) return;
    slot.noticing = supervisor_.loop().after(time_to_notice, [this, &slot] {
      if (slot.had_finished || stopping_) return;
      count_victim(slot);
      end_job();
      stop_all(SIGTERM);
      check_over();
    });
  }

  void count_victim(const Slot& slot) {
    if (!slot.status_as_victim || slot.had_finished || status_of_faults_) return;
    const bool was_not_needed =
        slot.hit->kind == Fault::Kind::gone && does_without_nodes_ && !slot.container.replica.is_leader();
    if (!was_not_needed) status_of_faults_ = slot.status_as_victim;
  }

  [[nodiscard]] bool failed() const { return status_ || status_of_faults_; }

  [[nodiscard]] bool any_trainer(bool (*predicate)(const Slot&)) const {
    return std::ranges::any_of(
        slots_, [&](const Slot& slot) { return slot.container.replica.is_trainer() && predicate(slot); });
  }

  static bool is_active(const Slot& slot) { return slot.running() && !slot.frozen; }
  static bool may_still_work(const Slot& slot) {
    return slot.running() ? !slot.frozen || slot.will_thaw : slot.timer != nullptr;
  }
  static bool never_finished(const Slot& slot) { return slot.absent || slot.frozen; }
  static bool is_unfinished_leader(const Slot& slot) {
    return slot.container.replica.is_leader() && never_finished(slot);
  }

  void check_over() {
    if (is_starting_) return;
    if (!over_ && !any_trainer(may_still_work)) {
      for (const Slot& slot : slots_) count_victim(slot);
      const bool was_missed = any_trainer(does_without_nodes_ ? is_unfinished_leader : never_finished);
      if (was_missed && !failed()) status_of_faults_ = exit_status::unavailable;
      end_job();
    }
    if (!over_ || finished_ || std::ranges::any_of(slots_, is_active)) return;
    finished_ = true;
    supervisor_.loop().post([this] { finish(); });
  }

  void end_job() {
    if (over_) return;
    over_ = true;
    log_.debug("emulator: the job is over by the platform's rule");
    fault_timers_.clear();
    shutdown_ = supervisor_.loop().after(time_to_notice, [this] { stop_all(SIGTERM); });
  }

  void stop_all(int signal) {
    stopping_ = true;
    shutdown_.reset();
    for (Slot& slot : slots_) {
      if (slot.running()) terminate(slot, signal);
    }
  }

  void signalled(int signal) {
    log_.debug("emulator: received ", signal_name(signal));
    if (signal == SIGUSR1 || signal == SIGUSR2) {
      for (Slot& slot : slots_) {
        if (slot.running()) ::kill(slot.child->pid(), signal);
      }
      return;
    }
    if (!over_) status_ = exit_status::after_signal(signal);
    supervisor_.output().hurry(grace() + 1s);
    end_job();
    stop_all(signal);
    check_over();
  }

  void finish() {
    shutdown_.reset();
    kill_descendants();
    for (const Slot& slot : slots_) count_victim(slot);
    slots_.clear();
    for (const Fault& fault : awaiting_line_)
      log_.warn(cat("no line matched ", excerpt(fault.pattern->text()), " of --fault"));
    supervisor_.output().finish([] {}, [this] { supervisor_.loop().stop(); });
  }

  const Cluster& cluster_;
  Supervisor& supervisor_;
  Log log_;
  std::optional<Isolation> isolation_;
  std::optional<TrackingServer> tracking_server_;
  std::vector<Fault> awaiting_line_;
  std::vector<Subscription> fault_timers_;
  std::deque<Slot*> unstarted_;
  std::vector<std::pair<Fault, Duration>> early_faults_;
  bool is_starting_ = true;
  Subscription next_start_;
  Subscription progress_;
  Subscription shutdown_;
  std::optional<int> status_;
  std::optional<int> status_of_faults_;
  bool does_without_nodes_ = false;  // as the leader has said
  bool over_ = false;                // by the platform's rule
  bool stopping_ = false;            // it has signalled those that remain
  bool finished_ = false;
  std::list<Slot> slots_;  // last, since a Child passes on its last output when it is destroyed
};

}  // namespace

int run_emulation(const Cluster& cluster, const EmulationOptions& options, const Environment& env) {
  for (const fs::path& folder : cluster.folders) {
    std::error_code ignored;  // A job that never writes there can do without.
    fs::create_directory(folder, ignored);
  }
  const auto emulate = [&](Supervisor& supervisor) {
    return Emulation(cluster, options.log_level, env, supervisor).run(options.faults);
  };
  return supervise(env, emulate,
                   [&](Exit /*exit*/, const std::string& what) { Log(env).error("the emulator " + what); });
}

}  // namespace muster
