#include "launch/launcher_arbiter.hpp"

#include "base/format.hpp"

namespace muster {
namespace {

using Order = LauncherAnswer::Order;

constexpr int most_scans_for_busy_copies = 20;

}  // namespace

LauncherArbiter::LauncherArbiter(Situation situation, Effects& effects, const Log& log)
    : job_(std::move(situation)), effects_(effects), log_(log) {
  for (const int copy : job_.copies) copies_.try_emplace(copy);
}

void LauncherArbiter::hold(int copy, const LauncherRequest& request, Reply reply) {
  log_.debug("holding `", request.claim.title(), '`');
  if (job_.policy != LauncherPolicy::correct) {
    leave_as_it_is(copy, request.claim, reply);
    return;
  }
  held_.push_back({copy, request, std::move(reply)});
  awaited_scan_ = effects_.scan();
}

void LauncherArbiter::leave_as_it_is(int copy, const LauncherClaim& claim, const Reply& reply) {
  const bool is_independent = job_.policy == LauncherPolicy::independent;
  const bool is_side_job = is_in_world(copy);
  const bool is_apart = !is_independent && !is_side_job && !forms_jobs_world(claim);
  if (is_apart) warn_apart(claim);
  // A private launcher would wait for ever for the nodes that Muster's variables tell it of.
  reply({.order = is_independent || claim.is_private ? Order::run_alone : Order::run_as_it_is,
         .is_side_job = is_side_job || is_apart});
}

void LauncherArbiter::joining(int copy, const Join& join) {
  refuse_if_short_of_ranks(copy, join);
  Copy& joiner = copies_.at(copy);
  if (!is_in_world(copy)) ++joiner.worlds_joined;
  joiner.in_world.insert(join.pid);
  // Where a launcher is expected, a world is only some step before it.
  if (joiner.worlds_joined <= most_worlds_joined_ || job_.expects_launcher) return;
  most_worlds_joined_ = joiner.worlds_joined;
  effects_.tell_leader(message::JoinedWorld{job_.roster->round, most_worlds_joined_});
  release_side_jobs();
}

// A script may have both a launcher and a step that is a worker itself. No number of copies suits both.
void LauncherArbiter::refuse_if_short_of_ranks(int copy, const Join& join) {
  const LauncherCluster& cluster = job_.cluster;
  const bool wants_more_ranks = std::ranges::max(cluster.procs_by_node) > 1;
  // On one machine that is what the script would do without Muster.
  const bool is_as_without_muster =
      cluster.nodes() == 1 && !cluster.is_count_binding && (has_launched_ || !join.reads_size);
  const bool is_jobs_world = join.size == cluster.nodes() && join.port == cluster.port;
  if (job_.per_node_for.empty() || !wants_more_ranks || !is_jobs_world || is_as_without_muster) return;
  const char* cure = job_.expects_launcher || has_launched_
                         ? "give each step a --stage of its own"
                         : "pass --per-node=false to run the command once for each worker";
  effects_.refuse(copy, cat("runs once on each node, for the sake of its ", job_.per_node_for,
                            ", but one of its steps joins a world, which would have only ", count_of(join.size, "rank"),
                            "; ", cure, ", or pass --per-node if that world is right"));
}

void LauncherArbiter::found(const ScanFindings& findings) {
  last_scan_ = findings.scan;
  // Without a launcher and without a word from the hook, only the job's port shows that the workers have met.
  const bool is_port_only_sign = !job_.expects_launcher && !has_launched_ && most_worlds_joined_ == 0;
  if (is_port_only_sign && findings.is_port_used) has_unreported_world_ = true;
  if (is_port_only_sign && !has_unreported_world_ && !effects_.uses_mpi()) {
    for (const int copy : findings.serving_rendezvous) effects_.has_own_rendezvous(copy);
  }
  for (const auto& [copy, claim] : findings.unhooked) judge_unhooked(copy, claim);
  release_side_jobs();
  if (last_scan_ >= awaited_scan_ && !refuse_if_multiplied()) settle(findings);
}

void LauncherArbiter::judge_unhooked(int copy, const LauncherClaim& claim) {
  log_.debug("found `", claim.title(), "` running without the start-up hook");
  if (is_side_job(copy) || job_.policy == LauncherPolicy::independent) return;
  has_launched_ = true;
  if (forms_jobs_world(claim)) return;
  const bool waits_for_ever = claim.nodes > 1 && claim.is_private;
  if (job_.policy == LauncherPolicy::leave && !waits_for_ever) {
    warn_apart(claim);
    return;
  }
  // It may be a step that only this copy runs, which only the leader can tell.
  const bool is_only_copy = copies_.size() == 1 && job_.roster->trainers.size() == 1;
  if (claim.nodes == 1 && !is_only_copy) {
    message::AskLaunch launch = question(copy, {.claim = claim});
    launch.state = message::AskLaunch::State::unhooked;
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

void LauncherArbiter::tick() {
  if (!held_.empty() && last_scan_ >= awaited_scan_) awaited_scan_ = effects_.scan();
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
  if (job_.expects_launcher) return false;
  return !processes.empty() || (has_unreported_world_ && most_worlds_joined_ == 0) || effects_.uses_mpi();
}

void LauncherArbiter::release_side_jobs() {
  std::erase_if(held_, [this](const Held& held) {
    if (!is_side_job(held.copy)) return false;
    log_.debug('`', held.request.claim.title(), "` is a side job, and is left alone");
    held.reply({.order = Order::run_alone, .is_side_job = true});
    return true;
  });
}

bool LauncherArbiter::refuse_if_multiplied() {
  for (const Held& held : held_) first_to_.try_emplace(held.request.claim.title(), held.copy);
  const auto second = std::ranges::find_if(
      held_, [this](const Held& held) { return first_to_.at(held.request.claim.title()) != held.copy; });
  if (second == held_.end()) return false;
  const std::string title = second->request.claim.title();
  effects_.refuse(
      second->copy,
      cat("comes to `", title, "`, as rank ", first_to_.at(title), " does. Muster had not seen that launcher ",
          "in the command, and started it once for each worker, so its earlier steps have run ", copies_.size(),
          " times on this node; pass --per-node to run it once on each node, or --independent if each ",
          "worker is meant to run a job of its own"));
  held_.clear();
  return true;
}

// A script may start several launchers at once. The leader hears of them together, or it might pair the wrong ones.
// And a copy that is still busy may be on its way to the same launcher. That fails the job whenever it comes, but it is
// cleaner if the launcher has not started by then.
void LauncherArbiter::settle(const ScanFindings& findings) {
  const bool awaits_sibling = std::cmp_greater(findings.launchers_starting, held_.size() + asked_.size());
  const auto is_holding = [this](int copy) { return std::ranges::count(held_, copy, &Held::copy) > 0; };
  if (held_.empty() || awaits_sibling) return;
  ++held_.front().scans_waited;
  if (!std::ranges::all_of(findings.busy, is_holding) && held_.front().scans_waited < most_scans_for_busy_copies)
    return;

  std::erase_if(held_, [this](const Held& held) {
    if (!is_for_one_worker(held)) return false;
    release_alone(held);
    return true;
  });
  for (const Held& held : held_) {
    message::AskLaunch launch = question(held.copy, held.request);
    launch.id = ++last_id_;
    launch.has_sibling = &held != &held_.back();
    launch.free_port = effects_.free_port();
    asked_[launch.id] = held;
    effects_.tell_leader(launch);
  }
  held_.clear();
}

// The other workers may be waiting for its result, so it cannot wait for them.
bool LauncherArbiter::is_for_one_worker(const Held& held) const {
  if (held.request.wants_peers) return false;
  const auto has_stayed_away = [&](const auto& entry) {
    return entry.first != held.copy && !entry.second.has_finished;
  };
  if (std::ranges::any_of(copies_, has_stayed_away)) return true;
  const bool is_first_of_several = job_.cluster.node == 0 && job_.cluster.nodes() > 1;
  return is_first_of_several && std::ranges::count(job_.for_rank_0, held.request.claim.title()) > 0;
}

void LauncherArbiter::release_alone(const Held& held) {
  message::AskLaunch launch = question(held.copy, held.request);
  launch.state = message::AskLaunch::State::released;
  effects_.tell_leader(launch);
  log_.info(cat('`', launch.title, "` runs on node ", job_.cluster.node, " alone, as a step of one worker's"));
  held.reply({.order = Order::run_alone, .is_side_job = true});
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
          .wants_peers = request.wants_peers && job_.cluster.nodes() > 1};
}

void LauncherArbiter::answered(const message::AnswerLaunch& answer) {
  using Verdict = message::AnswerLaunch::Verdict;
  const auto entry = asked_.extract(answer.id);
  if (!entry) return;
  if (answer.verdict != Verdict::side_job) has_launched_ = true;
  LauncherAnswer order{.order = Order::run_alone, .is_side_job = true};
  if (answer.verdict == Verdict::together) order = {.order = Order::take_cluster, .cluster = job_.cluster};
  order.cluster.port = answer.port;
  entry.mapped().reply(order);
}

std::string LauncherArbiter::warning() const {
  const bool is_for_task_runner = !job_.per_node_for.empty() && !job_.expects_launcher;
  const bool has_finished = std::ranges::all_of(copies_, [](const auto& entry) { return entry.second.has_finished; });
  const bool has_idled = job_.policy == LauncherPolicy::correct && !has_launched_ && most_worlds_joined_ == 0;
  if (!is_for_task_runner || !has_finished || !has_idled) return warning_;
  return cat(job_.per_node_for, " ran once on each node, and started no launcher, so it had one worker in place of ",
             job_.cluster.procs(), "; pass --per-node=false to run it once for each worker");
}

void LauncherArbiter::warn_apart(const LauncherClaim& claim) {
  if (!warning_.empty()) return;
  warning_ = cat("the ", job_.cluster.nodes() > 1 ? "nodes" : "workers", " trained apart: `", claim.title(),
                 "` was left as it is (--raw-args); pass --independent if that is meant");
  log_.warn(warning_);
}

}  // namespace muster
