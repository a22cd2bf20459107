#include "rehearsal/emulation.hpp"

#include <csignal>
#include <deque>

#include "process/child.hpp"
#include "process/process_tree.hpp"
#include "rehearsal/isolation.hpp"
#include "rehearsal/platform_model.hpp"
#include "rehearsal/tracking_server.hpp"
#include "topology/event_file.hpp"

namespace muster {
namespace {

constexpr Duration between_progress_lines = 2s;

Redactor redactor_of(const Cluster& cluster, const Environment& env) {
  Redactor redact(env);
  redact.learn_arguments(cluster.containers.front().command.argv);
  return redact;
}

// Carries a PlatformModel's decisions out on real processes, and tells it what they do.
class Emulation final : PlatformModel::Effects {
 public:
  Emulation(const Cluster& cluster, const EmulationOptions& options, const Environment& env, Supervisor& supervisor)
      : cluster_(cluster),
        supervisor_(supervisor),
        log_(redactor_of(cluster, env), Log::Format::text, options.log_level,
             [&supervisor](std::string line) { supervisor.write_message(std::move(line)); }),
        model_(cluster, options.faults, *this, log_),
        children_(cluster.containers.size()) {
    for (const std::string& note : cluster.notes) log_.info(note);
  }

  int run(const std::vector<Fault>& faults) {
    try {
      prepare(faults);
    } catch (const Error& error) {
      log_.error(error.what());
      supervisor_.output().flush_now(30s);
      return error.status();
    }
    supervisor_.on_signal([this](ReceivedSignal signal) { signalled(signal.number); });
    supervisor_.output().on_trouble([this](const std::string& text) { log_.tell_loss(text); });
    progress_ = supervisor_.loop().every(between_progress_lines, [this] { show_progress(); });
    began_ = Clock::now();
    tick();
    supervisor_.loop().run();
    const bool has_lost_output = !supervisor_.output().loss().empty();
    return model_.status() == 0 && has_lost_output ? exit_status::output_lost : model_.status();
  }

 private:
  using ContainerId = PlatformModel::ContainerId;

  [[nodiscard]] Time now() const { return std::chrono::floor<Time>(Clock::now() - began_); }
  [[nodiscard]] fs::path event_file() const { return cluster_.scratch->path() / "events"; }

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
    write_file(event_file(), "");
    events_.emplace(event_file());
  }

  void start(ContainerId id) override {
    const Container& container = cluster_.containers[id];
    Command command = isolation_ ? isolation_->confine(container) : container.command;
    if (container.replica.is_leader()) command.env[event_file_variable] = event_file();
    Child& child =
        children_[id].emplace(supervisor_, command, OutputStyle{.name = container.name}, [this, id](Exit exit) {
          read_events();
          model_.exited(id, exit, now());
          await_next_step();
        });
    // A fault may replace this child, so it is left to the next tick.
    child.on_output([this](std::string_view lines) {
      if (model_.unmatched_faults().empty()) return;
      model_.saw_output(lines, now());
      await_next_step();
    });
    log_.debug("emulator: started ", container.name, " as pid ", child.pid());
  }

  void signal(ContainerId id, int signal) override { children_[id]->signal_group(signal); }
  void signal_all_processes(ContainerId id, int signal) override { signal_tree(children_[id]->pid(), signal); }
  void cut_off(int machine) override { isolation_->cut_off(machine); }
  void reconnect(int machine) override { isolation_->reconnect(machine); }
  void publish_name(int machine) override { isolation_->publish_name(machine); }

  // This comes before each decision. The leader writes an event before it acts on it, so none is missed.
  void read_events() {
    for (const Json& line : events_->read()) {
      for (const JobEvent::Kind kind : {JobEvent::Kind::absence, JobEvent::Kind::departure}) {
        if (line["event"].text() == name_of(kind)) model_.job_goes_on_without(kind, line["replica"].text());
      }
    }
  }

  void tick() {
    next_tick_ = Time::max();
    try {
      read_events();
      model_.tick(now());
    } catch (const Error& error) {
      log_.error(error.what());
      model_.break_down(error.status(), now());
    }
    if (model_.unstarted() == 0) progress_.reset();
    await_next_step();
  }

  // The timer is set again only for an earlier time. Otherwise a stream of output could put it off for ever.
  void await_next_step() {
    if (is_finishing_) return;
    if (model_.is_finished()) {
      is_finishing_ = true;
      next_step_ = supervisor_.loop().after(0s, [this] { finish(); });
      return;
    }
    const Time deadline = model_.next_deadline();
    if (deadline >= next_tick_) return;
    next_tick_ = deadline;
    next_step_ = supervisor_.loop().after(deadline - now(), [this] { tick(); });
  }

  void show_progress() const {
    const std::size_t all = cluster_.containers.size();
    log_.info(cat("started ", all - model_.unstarted(), " of ", all, " replicas"));
  }

  void signalled(int signal) {
    log_.debug("emulator: received ", signal_name(signal));
    if (signal == SIGUSR1 || signal == SIGUSR2) {
      for (const std::optional<Child>& child : children_) {
        if (child && child->running()) ::kill(child->pid(), signal);
      }
      return;
    }
    supervisor_.output().hurry(std::chrono::seconds(cluster_.habits.grace_seconds) + 1s);
    if (is_finishing_) return;
    model_.signalled(signal, now());
    await_next_step();
  }

  void finish() {
    kill_descendants();
    children_.clear();
    for (const Fault& fault : model_.unmatched_faults())
      log_.warn(cat("no line matched ", excerpt(fault.pattern->text()), " of --fault"));
    supervisor_.output().finish([] {}, [this] { supervisor_.loop().stop(); });
  }

  const Cluster& cluster_;
  Supervisor& supervisor_;
  Log log_;
  PlatformModel model_;
  std::optional<Isolation> isolation_;
  std::optional<TrackingServer> tracking_server_;
  std::optional<EventFileReader> events_;
  Clock::time_point began_;
  Time next_tick_ = Time::max();
  Subscription next_step_;
  Subscription progress_;
  bool is_finishing_ = false;
  std::deque<std::optional<Child>> children_;  // They are last, since each passes on its last output when destroyed.
};

}  // namespace

int run_emulation(const Cluster& cluster, const EmulationOptions& options, const Environment& env) {
  for (const fs::path& folder : cluster.folders) {
    std::error_code ignored;  // A job that never writes there can do without.
    fs::create_directory(folder, ignored);
  }
  const auto emulate = [&](Supervisor& supervisor) {
    return Emulation(cluster, options, env, supervisor).run(options.faults);
  };
  return supervise(env, emulate,
                   [&](Exit /*exit*/, const std::string& what) { Log(env).error("the emulator " + what); });
}

}  // namespace muster
