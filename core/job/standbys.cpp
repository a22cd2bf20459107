#include "job/standbys.hpp"

#include "base/format.hpp"
#include "process/cgroup.hpp"

namespace muster {
namespace {

// It also gives the workers a head start on their successors.
constexpr Duration between_standby_looks = 500ms;
constexpr std::int64_t megabyte = 1'000'000;
constexpr std::int64_t usual_cost = 250 * megabyte;  // Of an interpreter with a training framework.
constexpr std::int64_t parts_of_limit = 10;          // One of them is left for the workers to grow into.
constexpr std::size_t largest_record = std::size_t{8} << 20U;

// A worker's place changes between attempts. What Muster gives any process of the job does not.
Environment lasting_part(const Environment& of_worker, const Environment& plain) {
  Environment lasting = of_worker;
  std::erase_if(lasting, [&](const auto& variable) {
    const auto& [name, value] = variable;
    return name != "PYTHONPATH" && (!plain.contains(name) || plain.at(name) != value);
  });
  for (const char* name : {"MUSTER_ATTEMPT", "MUSTER_NODE_RANK", "MUSTER_NODE_COUNT"}) lasting.erase(name);
  return lasting;
}

}  // namespace

fs::path Standbys::record_of(int stage) const { return context_.scratch / cat("imports-", stage); }

void Standbys::ask_for_record(Command& command, int stage) const {
  if (context_.setup.stages.at(stage).standby_obstacle.empty()) command.env["MUSTER_IMPORTS"] = record_of(stage);
}

void Standbys::learn(const message::Imports& imports) const {
  try {
    replace_file(record_of(imports.stage), imports.record);
  } catch (const Error& error) {
    context_.log.warn(cat("--standby cannot keep its list of modules: ", error.what()));
  }
}

void Standbys::prepare_after(const Roster& roster) {
  Roster next = roster;
  if (!context_.setup.policy.recovery.resumes_stage) next.round.stage = 0;
  if (roster.opens_attempt) bytes_passed_on_.reset();  // The leader may be a new one.
  if (next.round.stage != stage_) {
    stage_ = next.round.stage;
    waiting_.clear();
    obstacle_.clear();
    cost_told_ = 0;
    bytes_passed_on_.reset();
    const std::string& obstacle = context_.setup.stages.at(stage_).standby_obstacle;
    if (!obstacle.empty()) give_up(obstacle);
  }
  // All are replaced if one has been released or has died.
  if (!std::ranges::all_of(waiting_, &StandbyProcess::is_waiting)) {
    released_.clear();
    released_.swap(waiting_);
    released_.remove_if([](const StandbyProcess& process) { return process.is_waiting(); });
  }
  commands_.clear();
  if (obstacle_.empty() && waiting_.empty()) plan(next);
  poll_ = context_.supervisor.loop().every(between_standby_looks, [this] { look(); });
}

void Standbys::plan(const Roster& roster) {
  const JobSetup& setup = context_.setup;
  const PlanInput input = setup.plan_input(roster, context_.scratch);
  const Environment plain = setup.options.framework.plain_environment(input);
  try {
    for (const Launch& launch : make_plan(input).launches) {
      if (launch.kind != Launch::Kind::worker) continue;
      const bool reads_stdin = setup.topology.replica.is_leader() && launch.rank <= 0;
      commands_.push_back({.argv = launch.argv, .env = lasting_part(launch.env, plain), .reads_stdin = reads_stdin});
      withheld_ = {"MUSTER_METRICS"};
      for (const auto& [name, value] : launch.env) {
        if (!commands_.back().env.contains(name)) withheld_.push_back(name);
      }
    }
  } catch (const Error& error) {
    give_up(error.what());
  }
}

void Standbys::look() {
  if (!obstacle_.empty()) return;
  pass_record_on();
  std::error_code absent;
  if (!commands_.empty() && fs::exists(record_of(stage_), absent)) start_all();
  if (waiting_.empty()) return;
  if (const std::string lack = lack_of_memory(0); !lack.empty()) {
    give_up(lack);
  } else {
    tell_cost();
  }
}

void Standbys::start_all() {
  if (const std::string lack = lack_of_memory(std::ssize(commands_) * usual_cost); !lack.empty()) {
    give_up(lack);
    return;
  }
  try {
    for (Command& command : std::exchange(commands_, {})) {
      waiting_.emplace_back(context_.supervisor, std::move(command), record_of(stage_), withheld_,
                            [this](const std::string& reason) { give_up(reason); });
      context_.log.debug("started a standby interpreter as pid ", waiting_.back().pid());
    }
  } catch (const Error& error) {
    give_up(error.what());
  }
}

// The cause would come back, so none is started again for this stage. This may be called by one of them.
void Standbys::give_up(const std::string& reason) {
  if (!obstacle_.empty()) return;
  obstacle_ = reason;
  commands_.clear();
  context_.log.warn("doing without standby interpreters, since " + reason);
  dismissal_ = context_.supervisor.loop().after(0s, [this] { waiting_.clear(); });
}

std::string Standbys::lack_of_memory(std::int64_t wanted) const {
  const std::optional<Cgroup::MemoryRoom> room = Cgroup().memory_room();
  if (!room || room->free - wanted >= room->limit / parts_of_limit) return "";
  return cat("the cgroup has only ", std::max<std::int64_t>(room->free, 0) / megabyte, " MB of memory left, of ",
             room->limit / megabyte, " MB");
}

// It is told again only if it has grown by a quarter.
void Standbys::tell_cost() {
  const auto is_ready = [](const StandbyProcess& process) { return process.is_waiting() && process.has_settled(); };
  if (!std::ranges::all_of(waiting_, is_ready)) return;
  std::int64_t cost = 0;
  for (const StandbyProcess& process : waiting_) cost += process.private_bytes();
  if (cost <= cost_told_ + cost_told_ / 4) return;
  cost_told_ = cost;
  context_.log.info(cat("standby: ", count_of(std::ssize(waiting_), "interpreter"), " ready with ",
                        count_of(waiting_.front().modules(), "module"), ", at a cost of ", cost / megabyte,
                        " MB of memory"));
}

void Standbys::pass_record_on() {
  if (!context_.setup.topology.replica.is_leader() || !context_.setup.policy.is_elastic()) return;
  std::error_code absent;
  const std::uintmax_t size = fs::file_size(record_of(stage_), absent);
  if (absent || size == bytes_passed_on_) return;
  bytes_passed_on_ = size;
  context_.tell_leader(message::Imports{stage_, read_file(record_of(stage_), largest_record).value_or("")});
}

std::optional<Spawned> Standbys::release(const Roster& roster, int worker, const Command& command) {
  if (!roster.opens_attempt || roster.round.attempt == 0) return std::nullopt;
  if (worker == 0) last_excuse_.clear();
  cost_told_ = 0;
  std::string excuse = obstacle_;
  if (stage_ != roster.round.stage) {
    excuse = "this replica has not run this stage before";
  } else if (excuse.empty() && worker >= std::ssize(waiting_)) {
    excuse = "it is not ready yet, or Python skips Muster's start-up hook, as it does under -I";
  } else if (excuse.empty()) {
    StandbyProcess& process = *std::next(waiting_.begin(), worker);
    excuse = process.obstacle(command);
    if (excuse.empty()) return process.release(command);
  }
  if (std::exchange(last_excuse_, excuse) != excuse)
    context_.log.info("an ordinary start, without a standby interpreter, since " + excuse);
  return std::nullopt;
}

std::set<pid_t> Standbys::sessions() const {
  std::set<pid_t> pids;
  for (const StandbyProcess& process : waiting_) {
    if (process.is_waiting()) pids.insert(process.pid());
  }
  return pids;
}

}  // namespace muster
