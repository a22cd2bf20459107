#include "rehearsal/verify.hpp"

#include <sys/wait.h>

#include <csignal>

#include "base/format.hpp"
#include "base/library.hpp"
#include "muster/kit/emulation.hpp"
#include "process/capture.hpp"
#include "rehearsal/cluster.hpp"
#include "topology/document.hpp"

namespace muster {
namespace {

// A plugin may refuse shapes that its platform does not have.
std::vector<std::pair<kit::JobFile, Cluster>> emulations_of(const Plugin& plugin) {
  std::vector<std::pair<kit::JobFile, Cluster>> made;
  if (!plugin.can_emulate()) return made;
  std::string refusal;
  for (kit::JobFile job : std::vector<kit::JobFile>{{1}, {2}, {11}, {2, 3}, {2, 1, 2}, {2, 1, 1, 1}}) {
    job.groups = {{.replicas = max_emulated_replicas, .command = {"true"}}};
    for (const bool isolated : {false, true}) {
      try {
        made.emplace_back(job, build_cluster(plugin, {.job = job, .isolated = isolated}, {}));
      } catch (const Error& error) {
        if (error.status() != exit_status::usage) throw;
        refusal = error.what();
      }
    }
  }
  if (made.empty()) throw failure("it emulates no job at all: ", refusal);
  return made;
}

Topology described(const Plugin& plugin, const Container& container) {
  return read_topology(plugin.name(), plugin.describe(container.command.env, {}));
}

std::string check_exports(const Plugin& plugin, const Platforms& /*others*/) {
  Strings names = exported_symbols(plugin.path());
  std::erase_if(names, [](const std::string& name) {
    return name.starts_with("muster_plugin_v") || (name.starts_with('_') && !name.starts_with("_Z"));
  });
  const std::string more = names.empty() ? ""
                                         : cat("; warning: it also exports ", excerpt(names.front()), " and ",
                                               names.size() - 1, " more, which muster_add_plugin() would hide");
  return cat(plugin.name(), ", ABI 1", more);
}

std::string check_declines(const Plugin& plugin, const Platforms& others) {
  if (plugin.score({{"HOME", "/root"}, {"PATH", "/usr/bin"}}, {}) > MUSTER_SCORE_FALLBACK)
    throw failure("it claims a laptop");
  int count = 1;
  for (const Plugin& other : others.plugins()) {
    if (other.name() == plugin.name()) continue;
    for (const auto& [job, cluster] : emulations_of(other)) {
      for (const Container& container : cluster.containers) {
        if (plugin.score(container.command.env, {}) > MUSTER_SCORE_FALLBACK)
          throw failure("it claims an environment of ", other.name());
        ++count;
      }
    }
  }
  return count_of(count, "environment");
}

std::string place_text(Replica replica, const std::optional<NodePlace>& node, int trainers, int ps) {
  return cat(
      replica.name(),
      node ? cat(" (", node->local_index, " of ", node->local_count, " on node ", node->index, " of ", node->count, ')')
           : "",
      " among ", trainers, " trainers and ", ps, " ps");
}

std::string check_round_trip(const Plugin& plugin, const Platforms& /*others*/) {
  try {
    static_cast<void>(plugin.describe({}, {}));  // As under --platform, where it must not crash either.
  } catch (const Error& error) {
    if (trim(error.what()).empty()) throw failure("it refuses an empty environment, and gives no reason");
  }
  const auto emulations = emulations_of(plugin);
  for (const auto& [job, cluster] : emulations) {
    const kit::JobShape shape{job.nodes, job.replicas_per_node, job.ps, job.evaluators};
    const std::vector<Replica> replicas = shape.replicas();
    if (cluster.containers.size() != replicas.size())
      throw failure("it emulates ", cluster.containers.size(), " replicas for a job of ", replicas.size());
    for (std::size_t at = 0; at < replicas.size(); ++at) {
      const Topology found = described(plugin, cluster.containers[at]);
      const NodePlace node{shape.machine_of(replicas[at]), shape.nodes, replicas[at].index % shape.replicas_per_node,
                           shape.replicas_per_node};
      const std::string wanted = place_text(
          replicas[at], replicas[at].is_trainer() ? std::optional(node) : std::nullopt, shape.trainers(), shape.ps);
      const std::string got = place_text(found.replica, found.node, found.counts.trainer, found.counts.ps);
      if (got != wanted) throw failure("it emulates ", wanted, ", but describes that as ", got);
      if (plugin.score(cluster.containers[at].command.env, {}) <= MUSTER_SCORE_DECLINE)
        throw failure("it declines its own ", wanted);
    }
  }
  return emulations.empty() ? "not checked: it has no emulate" : count_of(std::ssize(emulations), "job");
}

std::string check_agreement(const Plugin& plugin, const Platforms& /*others*/) {
  const auto view = [&](const Container& container) {
    const Topology topology = described(plugin, container);
    return cat("job ", excerpt(topology.job_id), ", trial ", excerpt(topology.trial), " and leader ",
               topology.leader.value_or(Endpoint{}).text());
  };
  const auto emulations = emulations_of(plugin);
  for (const auto& [job, cluster] : emulations) {
    const Endpoint leader = described(plugin, cluster.containers.front()).leader.value_or(Endpoint{});
    if (!cluster.isolated && cluster.containers.size() > 1 && std::ranges::count(cluster.ports, leader.port) == 0)
      throw failure("the leader is ", leader.text(), ", which is none of the ports that emulate was given");
    const std::string first = view(cluster.containers.front());
    for (const Container& container : cluster.containers) {
      if (view(container) != first)
        throw failure(container.name, " has ", view(container), ", but the leader has ", first);
    }
  }
  return emulations.empty() ? "not checked: it has no emulate" : "on the job, the trial and the leader";
}

// The child writes + or -, and then the detail.
CheckResult in_own_process(const std::function<std::string()>& check, Duration timeout) {
  Pipe answer;
  const pid_t child = ::fork();
  if (child < 0) throw failure("cannot start a check: ", errno_text());
  if (child == 0) {
    std::string text;
    try {
      text = '+' + check();
    } catch (const std::exception& error) {
      text = cat('-', error.what());
    }
    ::_exit(::write(answer.write.get(), text.data(), text.size()) > 0 ? 0 : 1);
  }
  answer.write.close();
  const auto text = read_until_closed(answer.read, timeout);
  ::kill(child, SIGKILL);
  int status = 0;
  ::waitpid(child, &status, 0);
  if (!text) return {.passed = false, .detail = "it hangs: no answer within " + duration_text(timeout)};
  if (text->empty())
    return {.passed = false, .detail = "it crashes: its process " + Exit::from_wait_status(status).text()};
  return {.passed = text->front() == '+', .detail = text->substr(1)};
}

}  // namespace

void verify_plugin(const fs::path& library, const Platforms& others, Duration timeout,
                   const std::function<void(const CheckResult&)>& report) {
  using Check = std::string (*)(const Plugin&, const Platforms&);
  for (const auto& [name, check] :
       std::initializer_list<std::pair<const char*, Check>>{{"exports and ABI", check_exports},
                                                            {"declines foreign environments", check_declines},
                                                            {"describes what it emulates", check_round_trip},
                                                            {"replicas agree", check_agreement}}) {
    CheckResult result = in_own_process([&, check = check] { return check(Plugin(library), others); }, timeout);
    result.name = name;
    report(result);
    if (!result.passed && check == check_exports) return;
  }
}

}  // namespace muster
