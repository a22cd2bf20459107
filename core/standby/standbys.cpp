#include "standby/standbys.hpp"

#include <unistd.h>

#include <array>
#include <fstream>

#include "base/format.hpp"
#include "process/cgroup.hpp"

namespace muster {
namespace {

constexpr Duration between_standby_looks = 500ms;
constexpr std::int64_t megabyte = 1'000'000;
constexpr std::int64_t usual_cost = 250 * megabyte;  // Of an interpreter with a training framework.
constexpr std::int64_t parts_of_limit = 10;          // One of them is left for the workers to grow into.
constexpr std::size_t largest_records = std::size_t{8} << 20U;
constexpr const char* sign_of_stop = "stopping";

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

// By its name, or by the #! line of a script that is named with its folder.
bool starts_python(const std::string& program) {
  constexpr std::size_t longest_first_line = 256;
  if (is_python(program)) return true;
  std::array<char, longest_first_line> letters{};
  if (contains(program, "/")) std::ifstream(program).getline(letters.data(), longest_first_line);
  const std::string_view first_line = letters.data();
  const Strings words = split(first_line, " \t");
  return first_line.starts_with("#!") && std::ranges::any_of(words, is_python);
}

}  // namespace

// A standby interpreter is the command itself, so whatever ran before Python in it would run twice.
std::string standby_obstacle_of(const Stage& stage, const Framework& framework) {
  if (stage.facts.launcher)
    return stage.facts.launcher->name + " starts the workers; leave it out, and Muster starts them";
  if (stage.is_per_node) return "the command starts its own workers (--per-node)";
  if (framework.uses_mpi) return "MPI reads its rank as it is loaded";
  if (!starts_python(stage.command.front())) return cat(excerpt(stage.command.front()), " is not Python itself");
  return "";
}

fs::path Standbys::record_of(int stage, int worker) const {
  return context_.scratch / cat("imports-", stage, '-', worker);
}

std::optional<std::uintmax_t> Standbys::size_of_records() const {
  std::uintmax_t bytes = 0;
  for (int worker = 0; worker < context_.workers; ++worker) {
    std::error_code absent;
    bytes += fs::file_size(record_of(stage_, worker), absent);
    if (absent) return std::nullopt;
  }
  return bytes;
}

// Interpreters that imported beside the workers would delay the job's start. A low priority does not prevent that,
// since the kernel may share the cores out by session.
bool Standbys::have_workers_imported() {
  constexpr int looks_without_import = 2;
  const std::optional<std::uintmax_t> bytes = size_of_records();
  quiet_looks_ = bytes == std::exchange(bytes_at_last_look_, bytes) ? quiet_looks_ + 1 : 0;
  return bytes && quiet_looks_ >= looks_without_import;
}

// Each worker keeps a record of its own, since a script may treat its ranks differently.
Spawned Standbys::spawn_worker(const Roster& roster, int worker, Command command) {
  const int stage = roster.round.stage;
  std::error_code ignored;
  if (worker == 0) fs::remove(context_.scratch / sign_of_stop, ignored);
  if (context_.stages.at(stage).standby_obstacle.empty())
    command.env["MUSTER_IMPORTS"] = cat(::getpid(), ':', record_of(stage, worker).native());
  if (std::optional<Spawned> released = release(roster, worker, command)) return std::move(*released);
  return Spawner::spawn_worker(roster, worker, std::move(command));
}

void Standbys::tell_of_stop() {
  try {
    write_file(context_.scratch / sign_of_stop, "");
  } catch (const Error& error) {
    context_.log.debug("the workers exit the slow way: ", error.what());
  }
}

void Standbys::learn(const message::Imports& imports) const {
  if (imports.records.empty()) return;
  try {
    for (int worker = 0; worker < context_.workers; ++worker) {
      const std::size_t nearest = std::min<std::size_t>(worker, imports.records.size() - 1);
      replace_file(record_of(imports.stage, worker), imports.records[nearest]);
    }
  } catch (const Error& error) {
    context_.log.warn(cat("--standby cannot keep its list of modules: ", error.what()));
  }
}

void Standbys::prepare_after(const Roster& roster, bool is_member) {
  Roster next = roster;
  next.round.stage = context_.policy.stage_to_resume(roster.round.stage);
  if (context_.policy.is_step(next.round.stage)) return;
  if (roster.opens_attempt) bytes_passed_on_.reset();  // The leader may be a new one.
  informs_reserves_ = context_.policy.is_elastic() && is_member && roster.trainers.back().replica == context_.replica;
  if (std::exchange(has_given_way_, false)) obstacle_.clear();
  if (next.round.stage != stage_) {
    stage_ = next.round.stage;
    waiting_.clear();
    obstacle_.clear();
    cost_told_ = 0;
    bytes_passed_on_.reset();
    const std::string& obstacle = context_.stages.at(stage_).standby_obstacle;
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
  poll_ = supervisor().loop().every(between_standby_looks, [this] { look(); });
}

void Standbys::plan(const Roster& roster) {
  const PlanInput input = context_.plan_input(roster);
  const Environment plain = input.programs.plain_environment(input);
  try {
    for (const Launch& launch : make_plan(input).launches) {
      if (launch.kind != Launch::Kind::worker) continue;
      const bool reads_stdin = context_.replica.is_leader() && launch.rank <= 0;
      commands_.push_back({.argv = launch.argv,
                           .env = lasting_part(launch.env, plain),
                           .reads_stdin = reads_stdin,
                           .ignored_signals = launch.ignored_signals});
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
  if (informs_reserves_) pass_records_on();
  if (!commands_.empty() && have_workers_imported()) start_all();
  if (waiting_.empty() || give_way_if_short(0)) return;
  tell_cost();
}

void Standbys::start_all() {
  if (give_way_if_short(std::ssize(commands_) * usual_cost)) return;
  try {
    for (Command& command : std::exchange(commands_, {})) {
      const fs::path record = record_of(stage_, static_cast<int>(waiting_.size()));
      command.env["MUSTER_STANDBY_IMPORTS"] = join(context_.further_imports, ",");
      waiting_.emplace_back(supervisor(), std::move(command), record, withheld_,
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
  dismissal_ = supervisor().loop().after(0s, [this] { waiting_.clear(); });
}

// Returns whether it has. The next attempt looks again.
bool Standbys::give_way_if_short(std::int64_t wanted) {
  const std::optional<Cgroup::MemoryRoom> room = Cgroup().memory_room();
  if (!room || room->free - wanted >= room->limit / parts_of_limit) return false;
  has_given_way_ = true;
  give_up(cat("the cgroup has only ", std::max<std::int64_t>(room->free, 0) / megabyte, " MB of memory left, of ",
              room->limit / megabyte, " MB"));
  return true;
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

void Standbys::pass_records_on() {
  const int workers = context_.workers;
  const std::optional<std::uintmax_t> bytes = size_of_records();
  if (!bytes || bytes == bytes_passed_on_ || *bytes > largest_records) return;
  bytes_passed_on_ = bytes;
  message::Imports imports{.stage = stage_};
  for (int worker = 0; worker < workers; ++worker)
    imports.records.push_back(read_file(record_of(stage_, worker), largest_records).value_or(""));
  context_.tell_leader(imports);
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
