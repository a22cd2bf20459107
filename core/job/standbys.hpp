#pragma once

#include <list>

#include "job/job.hpp"
#include "job/standby_process.hpp"

namespace muster {

/// The interpreters that wait beside a replica's workers under --standby, one for each, to be the next attempt's.
///
/// They are started only once there are records of imports. The hook writes those, so it proves that the hook runs
/// under this command, and will hold them before the script.
class Standbys {
 public:
  struct Context {
    const JobSetup& setup;
    Supervisor& supervisor;
    const Log& log;
    const fs::path& scratch;
    std::function<void(const Message&)> tell_leader;
  };

  explicit Standbys(Context context) : context_(std::move(context)) {}

  /// Call it when this replica's workers have started, or it has set up as a reserve.
  void prepare_after(const Roster& roster, bool is_member);
  /// Each worker keeps a record of its own, since a script may treat its ranks differently.
  void ask_for_record(Command& command, int stage, int worker) const;
  /// Lets the workers exit as muster_quick_exit.py describes, until others are started.
  void tell_of_stop() const;
  /// Takes a member's records for its own, on a reserve.
  void learn(const message::Imports& imports) const;

  /// Returns the interpreter that becomes this replica's `worker`th in that round, or says why there is none.
  std::optional<Spawned> release(const Roster& roster, int worker, const Command& command);
  /// The sessions of those that wait, which the end of a round must spare.
  [[nodiscard]] std::set<pid_t> sessions() const;

 private:
  [[nodiscard]] fs::path record_of(int stage, int worker) const;
  [[nodiscard]] bool has_records() const;
  void plan(const Roster& roster);
  void look();
  void start_all();
  void give_up(const std::string& reason);
  bool give_way_if_short(std::int64_t wanted);
  void tell_cost();
  void pass_records_on();

  Context context_;
  int stage_ = -1;              // That they are for.
  std::string obstacle_;        // Why there are none for that stage.
  bool has_given_way_ = false;  // The obstacle is a lack of memory, which may pass.
  bool informs_reserves_ = false;
  std::vector<Command> commands_;  // Of those that are yet to be started.
  Strings withheld_;
  std::list<StandbyProcess> waiting_;   // In the order of the workers.
  std::list<StandbyProcess> released_;  // They may yet tell that they had to start afresh.
  std::string last_excuse_;
  std::int64_t cost_told_ = 0;
  std::optional<std::uintmax_t> bytes_passed_on_;
  Subscription poll_;
  Subscription dismissal_;
};

}  // namespace muster
