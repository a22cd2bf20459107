#include "launch/launcher_arbiter.hpp"

#include "base/format.hpp"

namespace muster {
namespace {

using Order = LauncherAnswer::Order;

// The other copies may never come, as when they wait for a file that this launcher is to write.
constexpr Duration wait_for_copies = 30s;

// The values are left out, since they may be secrets.
std::string first_difference(const Strings& one, const Strings& other) {
  const auto place = std::ranges::mismatch(one, other).in1;
  if (place == one.begin()) return "it is another program";
  if (place != one.end() && place->starts_with("--")) return place->substr(0, place->find('=')) + " differs";
  if ((place - 1)->starts_with("--")) return *(place - 1) + " differs";
  return cat("argument ", place - one.begin(), " differs");
}

}  // namespace

LauncherArbiter::LauncherArbiter(Situation situation, Effects& effects, const Log& log)
    : job_(std::move(situation)),
      effects_(effects),
      log_(log),
      census_(static_cast<int>(job_.copies.size()), static_cast<int>(job_.roster->trainers.size())) {
  for (const int copy : job_.copies) copies_.try_emplace(copy);
}

void LauncherArbiter::hold(int copy, const LauncherRequest& request, Reply reply) {
  const LauncherClaim& claim = request.claim;
  log_.debug("holding `", claim.title(), '`');
  if (job_.corrects_launchers) {
    held_.push_back({copy, request, std::move(reply), effects_.scan(), now_});
    return;
  }
  if (!is_in_world(copy) && !forms_jobs_world(claim)) warn_apart(cat('`', claim.title(), "` was left as it is"));
  // A private launcher would wait for ever for the nodes that Muster's variables tell it of.
  reply({.order = claim.is_private ? Order::run_alone : Order::run_as_it_is});
}

void LauncherArbiter::joined(int copy, int rank, int size) {
  census_.add(copy, rank, size);
  warn_if_apart();
}

void LauncherArbiter::joining(int copy, pid_t pid, int size) {
  refuse_if_short_of_ranks(copy, size);
  Copy& joiner = copies_.at(copy);
  if (!is_in_world(copy)) ++joiner.worlds_joined;
  joiner.in_world.insert(pid);
  // Where a launcher is expected, a world is only some step before it.
  if (joiner.worlds_joined <= most_worlds_joined_ || job_.launcher) return;
  most_worlds_joined_ = joiner.worlds_joined;
  effects_.tell_leader(message::JoinedWorld{job_.roster->round, most_worlds_joined_});
  release_side_jobs();
}

// A script may have both a launcher and a step that is a worker itself. No number of copies suits both.
void LauncherArbiter::refuse_if_short_of_ranks(int copy, int size) {
  const LauncherCluster& cluster = job_.cluster;
  const bool is_per_node_by_guess = job_.launcher && !job_.per_node;
  const bool wants_more_ranks = std::ranges::max(cluster.procs_by_node) > 1;
  // On one machine that is what the script would do without Muster.
  const bool is_closing_step = cluster.nodes() == 1 && !cluster.is_count_binding && has_launched_;
  if (is_per_node_by_guess && wants_more_ranks && size == cluster.nodes() && !is_closing_step) {
    effects_.refuse(copy,
                    cat("runs once on each node, for the sake of its ", job_.launcher->name,
                        ", but another of its steps joins a world, which would have only ", count_of(size, "rank"),
                        "; give each step a --stage of its own, or pass --per-node if that world is right"));
  } else if (has_dismissed_ && size == job_.roster->world_size()) {
    effects_.refuse(copy,
                    cat("joins a world after its launcher, for which the node's other workers were stopped; give ",
                        "each step a --stage of its own"));
  }
}

void LauncherArbiter::found(const ScanFindings& findings) {
  last_scan_ = findings.scan;
  // Without a launcher and without a word from the hook, only the job's port shows that the workers have met.
  const bool is_port_only_sign = !job_.launcher && !has_launched_ && most_worlds_joined_ == 0;
  if (is_port_only_sign && findings.is_port_used) has_unreported_world_ = true;
  const bool shows_no_world = is_port_only_sign && !has_unreported_world_ && !effects_.uses_mpi();
  if (shows_no_world && findings.serves_rendezvous && job_.cluster.node > 0)
    warn_apart("the program serves a rendezvous of its own on this node");
  for (const auto& [copy, claim] : findings.unhooked) judge_unhooked(copy, claim);
  release_side_jobs();
  ask_leader();
}

void LauncherArbiter::judge_unhooked(int copy, const LauncherClaim& claim) {
  log_.debug("found `", claim.title(), "` running without the start-up hook");
  if (is_side_job(copy)) return;
  has_launched_ = true;
  if (forms_jobs_world(claim)) return;
  const bool waits_for_ever = claim.nodes > 1 && claim.is_private;
  if (!job_.corrects_launchers && !waits_for_ever) {
    warn_apart(cat('`', claim.title(), "` was left as it is"));
    return;
  }
  // It may be a step that only this copy runs, which only the leader can tell.
  const bool is_only_copy = copies_.size() == 1 && job_.roster->trainers.size() == 1;
  if (claim.nodes == 1 && !is_only_copy) {
    message::AskLaunch launch = question(copy, {.claim = claim});
    launch.runs_already = true;
    effects_.tell_leader(launch);
    return;
  }
  effects_.refuse(copy, cat("runs `", claim.title(), "`, whose flags do not describe this job of ",
                            count_of(job_.cluster.nodes(), "node"), ", and Muster could not correct it; make it the ",
                            "command itself, or keep Muster's entry in PYTHONPATH, or pass --per-node and give it ",
                            "$NNODES, $NODE_RANK, $MASTER_ADDR, $MASTER_PORT and $NPROC_PER_NODE"));
}

bool LauncherArbiter::forms_jobs_world(const LauncherClaim& claim) const {
  const LauncherCluster& cluster = job_.cluster;
  const bool is_only_one_on_node = copies_.size() == 1 && std::ssize(job_.roster->trainers) == cluster.nodes();
  const bool has_other_count = cluster.is_count_binding && claim.procs > 0 && claim.procs != cluster.procs();
  if (!is_only_one_on_node || has_other_count || claim.nodes != cluster.nodes()) return false;
  if (cluster.nodes() == 1) return true;
  const bool misses_leader = is_loopback(claim.address) && !job_.roster->on_loopback();
  const bool has_musters_port = claim.port == job_.musters_port;
  const bool has_other_place = claim.node >= 0 && claim.node != cluster.node;
  return !claim.is_private && !misses_leader && !has_musters_port && !has_other_place;
}

void LauncherArbiter::finished(int copy) {
  copies_.at(copy).has_finished = true;
  ask_leader();
}

void LauncherArbiter::tick(Time now) {
  now_ = now;
  ask_leader();
}

bool LauncherArbiter::are_all_in_world() {
  return std::ranges::all_of(job_.copies, [this](int copy) { return is_in_world(copy); });
}

// The copy is in a world, or has yet to come to one that another has joined. So its launcher is not the job's.
bool LauncherArbiter::is_side_job(int copy) {
  return is_in_world(copy) || copies_.at(copy).worlds_joined < most_worlds_joined_;
}

bool LauncherArbiter::is_in_world(int copy) {
  std::set<pid_t>& processes = copies_.at(copy).in_world;
  std::erase_if(processes, [this](pid_t pid) { return !effects_.is_alive(pid); });
  if (job_.launcher) return false;
  return !processes.empty() || (has_unreported_world_ && most_worlds_joined_ == 0) || effects_.uses_mpi();
}

void LauncherArbiter::release_side_jobs() {
  std::erase_if(held_, [this](const Held& held) {
    if (!is_side_job(held.copy)) return false;
    log_.debug('`', held.request.claim.title(), "` is a side job, and is left alone");
    held.reply({.order = Order::run_alone});
    return true;
  });
}

// A script runs a launcher on a condition if it is for one node, whose result the others may be waiting for.
bool LauncherArbiter::is_expected(const LauncherClaim& claim) const {
  if (job_.per_node == true) return true;
  return job_.launcher && std::ranges::count(job_.launcher->conditional, claim.title()) == 0;
}

message::AskLaunch LauncherArbiter::question(int copy, const LauncherRequest& request) const {
  const LauncherClaim& claim = request.claim;
  const std::hash<std::string> hash;
  return {.round = job_.roster->round,
          .title = claim.title(),
          .outline = hash(cat(claim.title(), claim.is_private, request.wants_peers, join(claim.option_names(), " "))),
          .arguments = hash(join(claim.program, "\n")),
          .copy = copy,
          .worlds_joined = copies_.at(copy).worlds_joined,
          .wants_peers = request.wants_peers && job_.cluster.nodes() > 1,
          .is_expected = is_expected(claim)};
}

// Puts the oldest launcher to the leader, together with the other copies' ones, once every copy that still runs has
// come to one.
void LauncherArbiter::ask_leader() {
  while (!held_.empty() && held_.back().scan <= last_scan_) {
    std::map<int, std::size_t> first_of_copy;
    for (std::size_t position = 0; position < held_.size(); ++position)
      first_of_copy.try_emplace(held_[position].copy, position);
    const bool have_all_come = std::ranges::all_of(
        copies_, [&](const auto& entry) { return entry.second.has_finished || first_of_copy.contains(entry.first); });
    if (!have_all_come && now_ - held_.front().since < wait_for_copies) return;

    std::vector<Held> group;
    for (const auto& [copy, position] : first_of_copy) group.push_back(held_[position]);
    for (const Held& held : group) held_.erase(std::ranges::find(held_, held.scan, &Held::scan));
    if (refuse_if_unlike(group)) return;
    message::AskLaunch launch = question(group.front().copy, group.front().request);
    launch.id = ++last_id_;
    launch.free_port = effects_.free_port();
    asked_[launch.id] = std::move(group);
    effects_.tell_leader(launch);
  }
}

bool LauncherArbiter::refuse_if_unlike(const std::vector<Held>& group) {
  const Strings& first_program = group.front().request.claim.program;
  for (const Held& held : group) {
    const LauncherClaim& claim = held.request.claim;
    const bool is_late = std::ranges::any_of(copies_, [&](const auto& entry) {
      return entry.first != held.copy && entry.second.launched.contains(claim.title());
    });
    if (!is_late && claim.program == first_program) continue;
    const std::string how = is_late ? "it comes after theirs" : first_difference(claim.program, first_program);
    effects_.refuse(held.copy, cat("starts `", claim.title(), "`, but not as the other workers on its node do (", how,
                                   "); pass --per-node to run the command once on each node, or --raw-args if each ",
                                   "worker is meant to run a job of its own"));
    return true;
  }
  return false;
}

void LauncherArbiter::answered(const message::AnswerLaunch& answer) {
  using Verdict = message::AnswerLaunch::Verdict;
  const auto entry = asked_.extract(answer.id);
  if (!entry) return;
  const std::vector<Held>& group = entry.mapped();
  if (answer.verdict == Verdict::side_job) {
    for (const Held& held : group) held.reply({.order = Order::run_alone});
    return;
  }
  const Held& first = group.front();
  const std::string title = first.request.claim.title();
  if (group.size() > 1) {
    has_dismissed_ = true;
    log_.info(cat(count_of(std::ssize(group), "worker"), " on this node came to `", title, "`, so only rank ",
                  first.copy, " goes on; with --per-node, the command's earlier steps would run only once too"));
  }
  for (const Held& held : group) {
    if (held.copy != first.copy) effects_.dismiss(held.copy);
  }
  has_launched_ = true;
  copies_.at(first.copy).launched.insert(title);
  LauncherAnswer order{answer.verdict == Verdict::together ? Order::take_cluster : Order::run_alone, job_.cluster};
  order.cluster.port = answer.port;
  first.reply(order);
}

void LauncherArbiter::warn_if_apart() {
  if (has_warned_ || warning().empty()) return;
  has_warned_ = true;
  log_.warn(warning());
}

void LauncherArbiter::warn_apart(const std::string& evidence) {
  if (lasting_warning_.empty()) lasting_warning_ = evidence;
  warn_if_apart();
}

// A world of the program's own no longer counts once the workers have formed the job's, or a launcher has.
std::string LauncherArbiter::warning() const {
  std::string evidence = lasting_warning_;
  const int size = census_.size_apart();
  if (size > 0 && !job_.launcher && !has_launched_ && !effects_.uses_mpi())
    evidence =
        cat("the program built a world of its own, of ", count_of(size, "rank"), ", on node ", job_.cluster.node);
  if (evidence.empty()) return "";
  return cat("the ", job_.cluster.nodes() > 1 ? "nodes" : "workers", " trained apart: ", evidence,
             "; to train together, take the world from RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT");
}

}  // namespace muster
