#pragma once

#include "job/records.hpp"
#include "process/supervisor.hpp"

namespace muster {

/// A replica's last steps: it finishes its records and its output, and reports the outcome.
///
/// The report should be the last thing that the replica says, and yet must not wait for a mount, a server or the reader
/// of stdout. So those get a moment, the report follows, and it is repeated if there is anything to warn of after it.
class Ending {
 public:
  struct Context {
    Supervisor& supervisor;
    Records& records;
    Log& log;
    bool is_told_by_leader = false;  // In a log that this replica shares.
  };

  /// `warning` comes just before the report, or in its place after a success. It may be "".
  Ending(Context context, Outcome outcome, std::string warning, Callback done);
  Ending(const Ending&) = delete;
  Ending& operator=(const Ending&) = delete;
  ~Ending() = default;

 private:
  void report();

  Context context_;
  Outcome outcome_;
  Strings warnings_;
  Subscription report_deadline_;
  std::optional<std::uint64_t> messages_at_report_;
};

/// For when there is no event loop. It logs the failure, and waits a moment for it to be stored.
void report_without_loop(const Outcome& outcome, const JobSetup& setup, const Log& log);

}  // namespace muster
