#pragma once

#include "base/files.hpp"
#include "io/stream.hpp"
#include "process/supervisor.hpp"

namespace muster {

/// A worker's command, which the Python start-up hook holds before its script. python/hook/muster_standby.py is the
/// other side, and describes what they tell each other. Its output waits in the pipes until it is released.
class StandbyProcess {
 public:
  /// `withheld` are the variables that it gets only at its release. `unfit` is told why it cannot be used after all,
  /// which may show only after the release. Throws as spawn does.
  StandbyProcess(Supervisor& supervisor, Command command, const fs::path& record, const Strings& withheld,
                 std::function<void(const std::string&)> unfit);
  StandbyProcess(const StandbyProcess&) = delete;
  StandbyProcess& operator=(const StandbyProcess&) = delete;
  /// Kills it, unless it has been released.
  ~StandbyProcess();

  /// Why it cannot be the worker that `command` describes, or "".
  [[nodiscard]] std::string obstacle(const Command& command) const;
  /// Makes it that worker.
  Spawned release(const Command& command);

  [[nodiscard]] bool is_waiting() const { return spawned_.has_value(); }
  /// These two need is_waiting().
  [[nodiscard]] pid_t pid() const { return spawned_->pid; }
  [[nodiscard]] std::int64_t private_bytes() const;
  /// Whether it has imported all that it knows of, and for a while has heard of nothing more.
  [[nodiscard]] bool has_settled() const;
  [[nodiscard]] int modules() const { return modules_; }

 private:
  void hear(std::string_view line);
  void dismiss();

  Supervisor& supervisor_;
  Command command_;
  std::function<void(const std::string&)> unfit_;
  std::optional<Spawned> spawned_;
  std::optional<Stream> control_;
  std::string ending_;  // Why it is not waiting.
  int modules_ = 0;     // 0 until it is first ready.
  bool is_busy_ = true;
  Clock::time_point changed_ = Clock::now();  // When it last became busy or ready.
};

}  // namespace muster
