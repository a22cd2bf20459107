#include "base/random.hpp"
#include "io/network.hpp"
#include "job/job.hpp"
#include "process/resources.hpp"

namespace muster {
namespace {

// The platform's SIGKILL must not come before ours, or the report would be lost.
Duration default_grace(const Habits& habits) { return Duration(std::chrono::seconds(habits.grace_seconds)) * 9 / 10; }

int cpus_after_widening(const Environment& env) {
  widen_launcher_affinity(env);
  return usable_cpus();
}

}  // namespace

JobSetup::JobSetup(Topology described, JobOptions chosen, Environment inherited)
    : topology(std::move(described)),
      options(std::move(chosen)),
      env(std::move(inherited)),
      cpus(cpus_after_widening(env)),
      gpus(options.uses_gpus ? static_cast<int>(visible_gpus(env).size()) : 0) {
  // A worker may change its working folder.
  for (std::string* folder : {&topology.dirs.model, &topology.dirs.checkpoint, &topology.dirs.logs}) {
    if (!folder->empty() && !contains(*folder, "://")) *folder = fs::absolute(*folder);
  }
  const Framework& framework = *options.framework;
  const int servers = framework.uses_servers ? topology.counts.ps : 0;
  policy = {.join_timeout = options.join_timeout,
            .peer_timeout = options.peer_timeout,
            .hang_timeout = options.hang_timeout,
            .grace = options.grace.value_or(default_grace(topology.habits)),
            .max_restarts = options.max_restarts,
            .replicas_return = topology.habits.replicas_return,
            .leader_decides = framework.has_driver || servers > 0};
  hello.terms = {topology.job_id,
                 topology.trial,
                 topology.counts.trainer,
                 servers,
                 static_cast<int>(options.stages.size()),
                 std::string(framework.name)};
  hello.member.replica = topology.replica;
  hello.member.node = topology.node.value_or(NodePlace{}).index;
  hello.member.workers = workers_to_offer(framework, topology, options.stages, options.procs_per_node, gpus);
  hello.member.gpus = gpus;
  hello.host = host_name();
  hello.incarnation = random_number();
}

Situation JobSetup::situation(const Roster& roster, const std::string& address) const {
  return {topology,
          roster,
          env,
          options.stages.at(roster.round.stage),
          options.procs_per_node,
          options.max_restarts,
          cpus,
          gpus,
          interface_with(address)};
}

}  // namespace muster
