#pragma once

#include "job/job.hpp"
#include "process/capture.hpp"
#include "process/supervisor.hpp"

namespace muster {

/// Asks the scheduler why it has stopped the job, and has it queue the job again, by the commands that the plugin has
/// given. Only the leader does, so that a large job makes one request.
class SchedulerClient {
 public:
  using Named = std::function<void(const Outcome&)>;

  SchedulerClient(const JobSetup& setup, Supervisor& supervisor, const Log& log)
      : setup_(setup), supervisor_(supervisor), log_(log) {}
  SchedulerClient(const SchedulerClient&) = delete;
  SchedulerClient& operator=(const SchedulerClient&) = delete;
  ~SchedulerClient();

  /// Calls back with the outcome, which names the cause if it is the scheduler's signal. That may be at once.
  void name_cause(const Outcome& outcome, const Named& named);
  /// Queues the job again if its outcome calls for that. Returns false while that is under way.
  bool wind_up(const Outcome& outcome, int attempts);

  /// Of the command that is running, which must outlive the workers' stop.
  [[nodiscard]] std::set<pid_t> sessions() const;

 private:
  enum class Step : std::uint8_t { not_begun, under_way, done };
  using Finished = std::function<void(const Captured&)>;

  void ask_for_state();
  void requeue_if_allowed(const Strings& unfit_hosts);
  void requeue(const Strings& unfit_hosts);
  void end_requeueing(const Captured& answer);
  void run(const Strings& argv, Duration timeout, const Finished& finished);

  const JobSetup& setup_;
  Supervisor& supervisor_;
  const Log& log_;
  Step asking_ = Step::not_begun;
  Step requeueing_ = Step::not_begun;
  std::string state_;
  std::vector<Callback> awaiting_state_;
  std::optional<Spawned> command_;
  Subscription deadline_;
};

}  // namespace muster
