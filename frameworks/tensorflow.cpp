#include "base/parse_json.hpp"
#include "frameworks/variables.hpp"
#include "muster/kit/tf_config.hpp"

namespace muster::frameworks {
namespace {

// Scripts for a platform without a chief take worker 0 for it, and would then have two.
// ParameterServerStrategy needs one all the same.
bool wants_chief(const Json& inherited, const Roster& roster) {
  const Json& cluster = inherited["cluster"];
  const auto lists = [&](const char* type) { return !cluster[type].items().empty(); };
  return !roster.servers.empty() || !lists("worker") || lists("chief") || lists("master");
}

}  // namespace

void set_tf_config(const Situation& situation, Launch& launch) {
  const Roster& roster = situation.roster;
  // If the platform relied on a broken one, its plugin has refused it already.
  Json config = parse_json_or_null(value_of(situation.inherited, "TF_CONFIG"));
  const kit::TaskNames names{.primary = wants_chief(config, roster) ? "chief" : ""};

  Strings trainers(roster.world_size());
  for (const Member& member : roster.trainers) {
    for (int worker = 0; worker < member.workers; ++worker) {
      trainers.at(member.first_rank + worker) = member.endpoint(PortUse::first_worker, worker).text();
    }
  }
  Strings servers;
  for (const Member& member : roster.servers) servers.push_back(member.endpoint(PortUse::first_worker).text());

  Json task = config["task"];  // Its other keys, such as the trial, stay.
  const Replica replica = launch.rank >= 0 ? Replica{Role::trainer, launch.rank} : situation.topology.replica;
  const Json identity = kit::write_task(replica, names);
  for (const Json& entry : identity.items()) task.set(entry.key(), entry);
  config.set("cluster", kit::write_pools(trainers, servers, names));
  config.set("task", task);
  launch.env["TF_CONFIG"] = config.dump();
}

Plan tensorflow_plan(const Situation& situation) {
  Plan plan = plain_plan(situation);
  // TensorFlow sizes its pools by the affinity mask alone, and on one core ParameterServerStrategy deadlocks: its
  // operations wait for each other in the only thread.
  constexpr int fewest_inter_op_threads = 4;
  for (Launch& launch : plan.launches) {
    set_tf_config(situation, launch);
    const auto threads = static_cast<int>(parse_integer(launch.env.at("OMP_NUM_THREADS")).value_or(situation.cpus));
    launch.env.try_emplace("TF_NUM_INTRAOP_THREADS", cat(threads));
    launch.env.try_emplace("TF_NUM_INTEROP_THREADS", cat(std::max(threads, fewest_inter_op_threads)));
  }
  return plan;
}

}  // namespace muster::frameworks
