#pragma once

#include <list>

#include "base/log.hpp"
#include "plan/framework.hpp"
#include "plan/spawner.hpp"
#include "rendezvous/messages.hpp"
#include "standby/standby_process.hpp"

namespace muster {

/// Why no interpreter can wait to run that stage, or "".
std::string standby_obstacle_of(const Stage& stage, const Framework& framework);

/// The interpreters that wait beside a replica's workers under --standby, one for each, to be the next attempt's.
///
/// They are started only once there are records of imports. The hook writes those, so it proves that the hook runs
/// under this command, and will hold them before the script.
class Standbys final : public Spawner {
 public:
  struct Context {
    const Log& log;
    const fs::path& scratch;
    const Policy& policy;
    const std::vector<Stage>& stages;
    Replica replica;
    int workers = 1;
    Strings further_imports;  // From --standby-import.
    std::function<PlanInput(const Roster&)> plan_input;
    std::function<void(const Message&)> tell_leader;
  };

  Standbys(Supervisor& supervisor, Context context) : Spawner(supervisor), context_(std::move(context)) {}

  Spawned spawn_worker(const Roster& roster, int worker, Command command) override;
  void prepare_after(const Roster& roster, bool is_member) override;
  /// Lets the workers exit as muster_quick_exit.py describes, until others are started.
  void tell_of_stop() override;
  [[nodiscard]] std::set<pid_t> sessions() const override;

  /// Takes a member's records for its own, on a reserve.
  void learn(const message::Imports& imports) const;

 private:
  /// Returns the interpreter that becomes this replica's `worker`th in that round, or says why there is none.
  std::optional<Spawned> release(const Roster& roster, int worker, const Command& command);
  [[nodiscard]] fs::path record_of(int stage, int worker) const;
  /// Nothing unless every worker has one.
  [[nodiscard]] std::optional<std::uintmax_t> size_of_records() const;
  bool have_workers_imported();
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
  std::optional<std::uintmax_t> bytes_at_last_look_;
  int quiet_looks_ = 0;  // In a row, at which no record had grown.
  Subscription poll_;
  Subscription dismissal_;
};

}  // namespace muster
