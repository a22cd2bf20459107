#include "rehearsal/verify.hpp"

#include <sys/wait.h>

#include <csignal>

#include "base/elf.hpp"
#include "base/format.hpp"
#include "muster/kit/emulation.hpp"
#include "process/capture.hpp"
#include "rehearsal/cluster.hpp"
#include "topology/document.hpp"

namespace muster {
namespace {

struct EmulatedJob {
  kit::JobFile job;
  Cluster cluster;
};

// The plugin's emulation of each sample job that it accepts. It may refuse the shapes that its platform does not have.
std::vector<EmulatedJob> emulations_of(const Plugin& plugin) {
  const std::vector<kit::JobFile> samples = {
      {.nodes = 1},
      {.nodes = 2},
      {.nodes = 11},  // With more than ten, names that are sorted as text get out of their numerical order.
      {.nodes = 2, .replicas_per_node = 3},
      {.nodes = 2, .ps = 2},
      {.nodes = 2, .ps = 1, .evaluators = 1},
  };
  std::vector<EmulatedJob> made;
  if (!plugin.can_emulate()) return made;
  std::string refusal;
  for (kit::JobFile job : samples) {
    job.groups = {{.replicas = max_emulated_replicas, .command = {"true"}}};
    for (const bool isolated : {false, true}) {
      try {
        Cluster cluster = build_cluster(plugin, {.job = job, .isolated = isolated}, {});
        made.push_back({job, std::move(cluster)});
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
  Strings names;
  for (const auto& [name, place] : exported_symbols(plugin.path())) names.push_back(name);
  std::erase_if(names, [](const std::string& name) {
    // The linker adds names such as _init to every library. Those that begin with _Z are the plugin's own C++ names.
    const bool from_linker = name.starts_with('_') && !name.starts_with("_Z");
    return from_linker || name.starts_with("muster_plugin_v");
  });
  std::string detail = cat(plugin.name(), ", ABI 1");
  if (!names.empty()) {
    detail += cat("; warning: it also exports ", excerpt(names.front()), " and ", names.size() - 1,
                  " more, which muster_add_plugin() would hide");
  }
  return detail;
}

std::string check_declines(const Plugin& plugin, const Platforms& others) {
  if (plugin.score({{"HOME", "/root"}, {"PATH", "/usr/bin"}}, {}) > MUSTER_SCORE_FALLBACK)
    throw failure("it claims a laptop");
  int count = 1;
  for (const Plugin& other : others.plugins()) {
    if (other.name() == plugin.name()) continue;
    for (const auto& [job, cluster] : emulations_of(other)) {
      for (const Container& container : cluster.containers) {
        // Where the user's options decide, no other plugin's claim can do harm.
        const bool is_contested = other.score(container.command.env, {}) < MUSTER_SCORE_EXPLICIT;
        if (is_contested && plugin.score(container.command.env, {}) > MUSTER_SCORE_FALLBACK)
          throw failure("it claims an environment of ", other.name());
        ++count;
      }
    }
  }
  return count_of(count, "environment");
}

std::string place_text(Replica replica, const std::optional<NodePlace>& node, int trainers, int ps) {
  std::string text = replica.name();
  if (node)
    text += cat(" (", node->local_index, " of ", node->local_count, " on node ", node->index, " of ", node->count, ')');
  return cat(text, " among ", trainers, " trainers and ", ps, " ps");
}

std::optional<NodePlace> expected_place(const kit::JobShape& shape, Replica replica) {
  if (!replica.is_trainer()) return std::nullopt;
  return NodePlace{.index = shape.machine_of(replica),
                   .count = shape.nodes,
                   .local_index = replica.index % shape.replicas_per_node,
                   .local_count = shape.replicas_per_node};
}

std::string check_round_trip(const Plugin& plugin, const Platforms& /*others*/) {
  // A plugin is also asked to describe environments that are not its own. It may refuse them, but must not crash.
  try {
    static_cast<void>(plugin.describe({}, {}));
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
      const std::optional<NodePlace> node = expected_place(shape, replicas[at]);
      const std::string wanted = place_text(replicas[at], node, shape.trainers(), shape.ps);
      const std::string got = place_text(found.replica, found.node, found.counts.trainer, found.counts.ps);
      if (got != wanted) throw failure("it emulates ", wanted, ", but describes that as ", got);
      if (plugin.score(cluster.containers[at].command.env, {}) <= MUSTER_SCORE_DECLINE)
        throw failure("it declines its own ", wanted);
    }
  }
  if (emulations.empty()) return "not checked: it has no emulate";
  return count_of(std::ssize(emulations), "job");
}

std::string check_agreement(const Plugin& plugin, const Platforms& /*others*/) {
  const auto identity = [&](const Cluster& cluster, const Container& container) {
    const Topology topology = described(plugin, container);
    Endpoint leader = topology.leader.value_or(Endpoint{});
    if (leader.host == any_own_address) leader.host = cluster.machines.at(container.machine).address;
    return cat("job ", excerpt(topology.job_id), ", trial ", excerpt(topology.trial), " and leader ", leader.text());
  };
  const auto emulations = emulations_of(plugin);
  for (const auto& [job, cluster] : emulations) {
    const Endpoint leader = described(plugin, cluster.containers.front()).leader.value_or(Endpoint{});
    const bool must_use_given_port = !cluster.isolated && cluster.containers.size() > 1;
    if (must_use_given_port && std::ranges::count(cluster.ports, leader.port) == 0)
      throw failure("the leader is ", leader.text(), ", which is none of the ports that emulate was given");
    const std::string leaders_identity = identity(cluster, cluster.containers.front());
    for (const Container& container : cluster.containers) {
      const std::string own_identity = identity(cluster, container);
      if (own_identity != leaders_identity)
        throw failure(container.name, " has ", own_identity, ", but the leader has ", leaders_identity);
    }
  }
  return emulations.empty() ? "not checked: it has no emulate" : "on the job, the trial and the leader";
}

// The child answers through a pipe, with + for a pass or - for a failure, followed by the detail. An empty answer means
// that it crashed.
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
    const ssize_t written = ::write(answer.write.get(), text.data(), text.size());
    ::_exit(written > 0 ? 0 : 1);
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
  struct NamedCheck {
    const char* name;
    std::string (*run)(const Plugin&, const Platforms&);
  };
  const std::vector<NamedCheck> checks = {{"exports and ABI", check_exports},
                                          {"declines foreign environments", check_declines},
                                          {"describes what it emulates", check_round_trip},
                                          {"replicas agree", check_agreement}};
  for (const NamedCheck& check : checks) {
    CheckResult result = in_own_process([&] { return check.run(Plugin(library), others); }, timeout);
    result.name = check.name;
    report(result);
    // A library that does not load would fail each of the other checks in the same way.
    if (!result.passed && check.run == check_exports) return;
  }
}

}  // namespace muster
