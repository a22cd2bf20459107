#pragma once

#include <map>

#include "rehearsal/fault.hpp"

namespace muster {

/// Decides when each fault of a rehearsal comes, and when it is undone. Times count from the last container's start.
class FaultSchedule {
 public:
  struct Due {
    Fault fault;
    bool is_undoing = false;
  };

  void add(const Fault& fault);
  /// Nothing is due before this.
  void begin(Time now) { began_ = now; }
  void saw_output(std::string_view lines, Time now);
  void undo_later(const Fault& fault, Time now);
  /// No further fault comes.
  void cancel() { timed_.clear(); }

  std::optional<Due> take_due(Time now);
  [[nodiscard]] Time next_deadline() const;
  /// Those whose line has not come.
  [[nodiscard]] const std::vector<Fault>& unmatched() const { return awaiting_line_; }

 private:
  std::optional<Time> began_;
  std::multimap<Duration, Due> timed_;
  std::vector<Fault> awaiting_line_;
};

}  // namespace muster
