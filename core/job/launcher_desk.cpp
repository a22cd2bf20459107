#include "job/launcher_desk.hpp"

#include <csignal>

#include "base/format.hpp"
#include "io/network.hpp"

namespace muster {
namespace {

using Order = LauncherAnswer::Order;

constexpr Duration desk_tick_interval = 500ms;
// The other copies may never come, as when they wait for a file that this launcher is to write.
constexpr Duration wait_for_copies = 30s;

std::map<pid_t, int> by_pid(const std::map<int, pid_t>& copies) {
  std::map<pid_t, int> inverse;
  for (const auto& [copy, pid] : copies) inverse[pid] = copy;
  return inverse;
}

Strings encoded(const LauncherAnswer& answer) { return {wire::encode(answer)}; }

std::pair<int, int> two_numbers(const std::string& text) {
  const Strings words = split(text, " ");
  if (words.size() != 2) throw input_error("a worker's request makes no sense");
  constexpr int largest = std::numeric_limits<int>::max();
  return {integer_in("a world's report", words[0], 0, largest), integer_in("a world's report", words[1], 0, largest)};
}

// The values are left out, since they may be secrets.
std::string first_difference(const Strings& one, const Strings& other) {
  const auto place = std::ranges::mismatch(one, other).in1;
  if (place == one.begin()) return "it is another program";
  if (place != one.end() && place->starts_with("--")) return place->substr(0, place->find('=')) + " differs";
  if ((place - 1)->starts_with("--")) return *(place - 1) + " differs";
  return cat("argument ", place - one.begin(), " differs");
}

}  // namespace

LauncherDesk::LauncherDesk(Context context, const std::map<int, pid_t>& copies)
    : context_(std::move(context)),
      census_(static_cast<int>(copies.size()), static_cast<int>(context_.roster.trainers.size())),
      watch_(context_.loop, context_.setup.options.framework, by_pid(copies), context_.cluster.port,
             [this](const LauncherWatch::Findings& findings) { found(findings); }),
      ticker_(context_.loop.every(desk_tick_interval, [this] { tick(); })) {
  for (const auto& [copy, pid] : copies) copies_.try_emplace(copy);
}

void LauncherDesk::serve(const channel::Request& request, const ChannelServer::Reply& reply) {
  using Kind = channel::Request::Kind;
  // A script may have changed its rank's variable.
  const int copy = copies_.contains(request.rank) ? request.rank : copies_.begin()->first;
  if (request.kind == Kind::launcher) {
    hold(copy, wire::decode<LauncherRequest>(request.bytes), reply);
    return;
  }
  if (request.kind == Kind::joining) {
    const auto [pid, size] = two_numbers(request.bytes);
    joining(copy, pid, size);
  }
  if (request.kind == Kind::joined) {
    const auto [rank, size] = two_numbers(request.bytes);
    census_.add(copy, rank, size);
    warn_if_apart();
  }
  if (request.kind == Kind::note) context_.log.info(request.bytes);
  if (request.kind == Kind::refusal) context_.refuse(copy, request.bytes);
  reply({});
}

void LauncherDesk::hold(int copy, const LauncherRequest& request, const ChannelServer::Reply& reply) {
  context_.log.debug("holding `", request.claim.title(), '`');
  if (!context_.setup.options.corrects_launchers) {
    leave_as_it_is(copy, request.claim, reply);
    return;
  }
  held_.push_back({copy, request, reply, watch_.look_now(), Clock::now()});
}

// A private launcher would wait for ever for the nodes that Muster's variables tell it of.
void LauncherDesk::leave_as_it_is(int copy, const LauncherClaim& claim, const ChannelServer::Reply& reply) {
  if (!is_in_world(copy) && !forms_jobs_world(claim)) warn_apart(cat('`', claim.title(), "` was left as it is"));
  reply(encoded({.order = claim.is_private ? Order::run_alone : Order::run_as_it_is}));
}

void LauncherDesk::joining(int copy, pid_t pid, int size) {
  refuse_if_short_of_ranks(copy, size);
  Copy& joiner = copies_.at(copy);
  if (!is_in_world(copy)) ++joiner.worlds_joined;
  joiner.in_world.insert(pid);
  // Where a launcher is expected, a world is some chore before it.
  if (joiner.worlds_joined <= most_worlds_joined_ || stage().launcher) return;
  most_worlds_joined_ = joiner.worlds_joined;
  context_.tell_leader(message::JoinedWorld{context_.roster.round, most_worlds_joined_});
  release_side_jobs();
}

// A script may have both a launcher and a step that is a worker itself. No number of copies suits both.
void LauncherDesk::refuse_if_short_of_ranks(int copy, int size) {
  const LauncherCluster& cluster = context_.cluster;
  const bool is_per_node_by_guess = stage().launcher && !context_.setup.options.per_node;
  const bool wants_more_ranks = std::ranges::max(cluster.procs_by_node) > 1;
  // On one machine that is what the script would do without Muster.
  const bool is_closing_chore = cluster.nodes() == 1 && !cluster.is_count_binding && has_launched_;
  if (is_per_node_by_guess && wants_more_ranks && size == cluster.nodes() && !is_closing_chore) {
    context_.refuse(copy,
                    cat("runs once on each node, for the sake of its ", stage().launcher->name,
                        ", but another of its steps joins a world, which would have only ", count_of(size, "rank"),
                        "; give each step a --stage of its own, or pass --per-node if that world is right"));
  } else if (has_dismissed_ && size == context_.roster.world_size()) {
    context_.refuse(copy,
                    cat("joins a world after its launcher, for which the node's other workers were stopped; give ",
                        "each step a --stage of its own"));
  }
}

void LauncherDesk::found(const LauncherWatch::Findings& findings) {
  last_look_ = findings.look;
  const bool port_tells = !stage().launcher && !has_launched_ && most_worlds_joined_ == 0;
  if (findings.is_port_used && port_tells) has_met_unseen_ = true;
  const bool is_on_other_node = context_.cluster.node > 0;
  const bool has_no_other_sign = port_tells && !has_met_unseen_ && !context_.uses_mpi();
  if (findings.serves_rendezvous && is_on_other_node && has_no_other_sign)
    warn_apart("the program serves a rendezvous of its own on this node");
  for (const auto& [copy, claim] : findings.strays) judge_stray(copy, claim);
  release_side_jobs();
  ask_leader();
}

void LauncherDesk::judge_stray(int copy, const LauncherClaim& claim) {
  context_.log.debug("found `", claim.title(), "` running without the start-up hook");
  if (is_in_world(copy) || copies_.at(copy).worlds_joined < most_worlds_joined_) return;
  has_launched_ = true;
  if (forms_jobs_world(claim)) return;
  const bool waits_for_ever = claim.nodes > 1 && claim.is_private;
  if (!context_.setup.options.corrects_launchers && !waits_for_ever) {
    warn_apart(cat('`', claim.title(), "` was left as it is"));
    return;
  }
  // It may be a chore of this copy's alone, which only the leader can tell.
  const bool is_only_copy = copies_.size() == 1 && context_.roster.trainers.size() == 1;
  if (claim.nodes == 1 && !is_only_copy) {
    message::AskLaunch launch = question(copy, {.claim = claim});
    launch.runs_already = true;
    context_.tell_leader(launch);
    return;
  }
  context_.refuse(copy,
                  cat("runs `", claim.title(), "`, whose flags do not describe this job of ",
                      count_of(context_.cluster.nodes(), "node"), ", and Muster could not correct it; make it the ",
                      "command itself, or keep Muster's entry in PYTHONPATH, or pass --per-node and give it ",
                      "$NNODES, $NODE_RANK, $MASTER_ADDR, $MASTER_PORT and $NPROC_PER_NODE"));
}

bool LauncherDesk::forms_jobs_world(const LauncherClaim& claim) const {
  const LauncherCluster& cluster = context_.cluster;
  const bool is_only_one_on_node = copies_.size() == 1 && std::ssize(context_.roster.trainers) == cluster.nodes();
  const bool has_other_count = cluster.is_count_binding && claim.procs > 0 && claim.procs != cluster.procs();
  if (!is_only_one_on_node || has_other_count || claim.nodes != cluster.nodes()) return false;
  if (cluster.nodes() == 1) return true;
  const bool misses_leader = is_loopback(claim.address) && !context_.roster.on_loopback();
  const bool has_musters_port = claim.port == context_.setup.topology.leader->port;
  const bool has_other_place = claim.node >= 0 && claim.node != cluster.node;
  return !claim.is_private && !misses_leader && !has_musters_port && !has_other_place;
}

void LauncherDesk::finished(int copy) {
  copies_.at(copy).has_finished = true;
  ask_leader();
}

void LauncherDesk::tick() {
  watch_.pause(std::ranges::all_of(copies_, [this](const auto& entry) { return is_in_world(entry.first); }));
  ask_leader();
}

bool LauncherDesk::is_in_world(int copy) {
  std::set<pid_t>& processes = copies_.at(copy).in_world;
  std::erase_if(processes, [](pid_t pid) { return ::kill(pid, 0) != 0; });
  if (stage().launcher) return false;
  return !processes.empty() || (has_met_unseen_ && most_worlds_joined_ == 0) || context_.uses_mpi();
}

void LauncherDesk::release_side_jobs() {
  std::erase_if(held_, [this](const Held& held) {
    if (!is_in_world(held.copy) && copies_.at(held.copy).worlds_joined >= most_worlds_joined_) return false;
    context_.log.debug('`', held.request.claim.title(), "` is a side job, and is left alone");
    held.reply(encoded({.order = Order::run_alone}));
    return true;
  });
}

// A script runs a launcher on a condition if it is a chore of one node's, whose result the others may be waiting for.
bool LauncherDesk::is_expected(const LauncherClaim& claim) const {
  if (context_.setup.options.per_node == true) return true;
  return stage().launcher && std::ranges::count(stage().launcher->chores, claim.title()) == 0;
}

message::AskLaunch LauncherDesk::question(int copy, const LauncherRequest& request) const {
  const LauncherClaim& claim = request.claim;
  const std::hash<std::string> hash;
  return {.round = context_.roster.round,
          .title = claim.title(),
          .outline = hash(cat(claim.title(), claim.is_private, request.wants_peers, join(claim.option_names(), " "))),
          .arguments = hash(join(claim.program, "\n")),
          .copy = copy,
          .worlds_joined = copies_.at(copy).worlds_joined,
          .wants_peers = request.wants_peers && context_.cluster.nodes() > 1,
          .is_expected = is_expected(claim)};
}

// Puts the oldest launcher to the leader, together with its twins, once every copy that still runs has come to one.
void LauncherDesk::ask_leader() {
  while (!held_.empty() && held_.back().look <= last_look_) {
    std::map<int, std::size_t> first_of_copy;
    for (std::size_t position = 0; position < held_.size(); ++position)
      first_of_copy.try_emplace(held_[position].copy, position);
    const bool have_all_come = std::ranges::all_of(
        copies_, [&](const auto& entry) { return entry.second.has_finished || first_of_copy.contains(entry.first); });
    if (!have_all_come && Clock::now() - held_.front().since < wait_for_copies) return;

    std::vector<Held> twins;
    for (const auto& [copy, position] : first_of_copy) twins.push_back(held_[position]);
    for (const Held& twin : twins) held_.erase(std::ranges::find(held_, twin.look, &Held::look));
    if (refuse_if_unlike(twins)) return;
    message::AskLaunch launch = question(twins.front().copy, twins.front().request);
    launch.id = ++last_id_;
    launch.free_port = PortReservation(1).ports().front();
    asked_[launch.id] = std::move(twins);
    context_.tell_leader(launch);
  }
}

bool LauncherDesk::refuse_if_unlike(const std::vector<Held>& twins) {
  const Strings& first_program = twins.front().request.claim.program;
  for (const Held& twin : twins) {
    const LauncherClaim& claim = twin.request.claim;
    const bool is_late = std::ranges::any_of(copies_, [&](const auto& entry) {
      return entry.first != twin.copy && entry.second.launched.contains(claim.title());
    });
    if (!is_late && claim.program == first_program) continue;
    const std::string how = is_late ? "it comes after theirs" : first_difference(claim.program, first_program);
    context_.refuse(twin.copy, cat("starts `", claim.title(), "`, but not as the other workers on its node do (", how,
                                   "); pass --per-node to run the command once on each node, or --raw-args if each ",
                                   "worker is meant to run a job of its own"));
    return true;
  }
  return false;
}

void LauncherDesk::answered(const message::AnswerLaunch& answer) {
  using Verdict = message::AnswerLaunch::Verdict;
  const auto entry = asked_.extract(answer.id);
  if (!entry) return;
  const std::vector<Held>& twins = entry.mapped();
  if (answer.verdict == Verdict::side_job) {
    for (const Held& twin : twins) twin.reply(encoded({.order = Order::run_alone}));
    return;
  }
  const Held& first = twins.front();
  const std::string title = first.request.claim.title();
  if (twins.size() > 1) {
    has_dismissed_ = true;
    context_.log.info(cat(count_of(std::ssize(twins), "worker"), " on this node came to `", title, "`, so only rank ",
                          first.copy,
                          " goes on; with --per-node, the command's earlier steps would run only once too"));
  }
  for (const Held& twin : twins) {
    if (twin.copy != first.copy) context_.dismiss(twin.copy);
  }
  has_launched_ = true;
  copies_.at(first.copy).launched.insert(title);
  LauncherAnswer order{answer.verdict == Verdict::together ? Order::take_cluster : Order::run_alone, context_.cluster};
  order.cluster.port = answer.port;
  first.reply(encoded(order));
}

void LauncherDesk::warn_if_apart() {
  if (has_warned_ || warning().empty()) return;
  has_warned_ = true;
  context_.log.warn(warning());
}

void LauncherDesk::warn_apart(const std::string& evidence) {
  if (lasting_warning_.empty()) lasting_warning_ = evidence;
  warn_if_apart();
}

// A world of the program's own no longer counts once the workers have formed the job's, or a launcher has.
std::string LauncherDesk::warning() const {
  std::string evidence = lasting_warning_;
  const int size = census_.size_apart();
  if (size > 0 && !stage().launcher && !has_launched_ && !context_.uses_mpi())
    evidence =
        cat("the program built a world of its own, of ", count_of(size, "rank"), ", on node ", context_.cluster.node);
  if (evidence.empty()) return "";
  return cat("the ", context_.cluster.nodes() > 1 ? "nodes" : "workers", " trained apart: ", evidence,
             "; to train together, take the world from RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT");
}

}  // namespace muster
