// A head on the leader, a Ray node on every other, and the user's command once, as the driver.
//
// The daemons run in the foreground and end with the round. `ray stop` is never used, since it ends every Ray process
// on the machine, other jobs' included.
#include "base/library.hpp"
#include "base/secret_forms.hpp"
#include "frameworks/driver.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

constexpr const char* head_port = "head";
constexpr const char* client_port = "client";
constexpr const char* agent_port = "agent";

// python/services/ray_cluster.py describes the arguments.
Strings ray_cluster(const PlanInput& input, const Strings& arguments) {
  Strings command = {python_of_driver(input).value_or("python3"), library_folder() / "services/ray_cluster.py"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

// Every port is free or Ray's own choice, so that several nodes can share a machine.
Strings node_arguments(const PlanInput& input) {
  const Member& member = *input.member();
  return {"--block",
          "--disable-usage-stats",
          "--log-style=record",
          "--node-ip-address=" + member.address,
          cat("--num-cpus=", input.threads() * member.workers),
          cat("--num-gpus=", member.first_local_rank == 0 ? member.gpus : 0),
          cat("--dashboard-agent-listen-port=", input.endpoint(member, agent_port).port),
          "--min-worker-port=0",
          "--max-worker-port=0",
          "--temp-dir=" + input.scratch.native()};
}

Launch ray_node(const Launch& driver, const PlanInput& input, const Endpoint& head) {
  const Member& member = *input.member();
  Launch node = service_beside(driver, input, cat("ray node ", member.replica.index));
  // Ray gives each task as many threads as it has asked for cores.
  if (!input.inherited.contains("OMP_NUM_THREADS")) node.env.erase("OMP_NUM_THREADS");
  node.env.erase("RAY_ADDRESS");
  // By the time it is stopped, the driver has no more use for it.
  node.env.try_emplace("RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S", "0");
  if (input.roster.is_head(member.replica)) {
    node.name = "ray head";
    const int port_for_clients = input.endpoint(member, client_port).port;
    node.argv =
        ray_cluster(input, {"head", cat(port_for_clients), cat("--port=", head.port), "--include-dashboard=false"});
  } else {
    node.argv = ray_cluster(input, {"node", head.host, cat(head.port), "--address=" + head.text()});
  }
  std::ranges::copy(node_arguments(input), std::back_inserter(node.argv));
  return node;
}

Plan ray_plan(const PlanInput& input) {
  Launch driver = driver_launch(input);
  driver.env["RAY_USAGE_STATS_ENABLED"] = "0";
  // Azure ML's own `ray` distribution has a cluster running, and starts the command once.
  if (input.inherited.contains("RAY_ADDRESS") && input.roster.trainers.size() == 1)
    return {.launches = {driver}, .notes = {"starts no cluster, since RAY_ADDRESS names one"}};

  const Endpoint head = input.endpoint(input.roster.head(), head_port);
  driver.env["RAY_ADDRESS"] = head.text();
  // Whoever reaches Ray's ports can run code, and before 2.61 Ray ignores its token unless the mode asks for it.
  driver.env.try_emplace("RAY_AUTH_MODE", "token");
  if (!driver.env.contains("RAY_AUTH_TOKEN_PATH"))
    driver.env.try_emplace("RAY_AUTH_TOKEN", cat(own_secret_prefix, input.roster.secret));
  driver.env.try_emplace("RAY_TMPDIR", input.scratch);
  Plan plan{.launches = {ray_node(driver, input, head)}};
  if (!input.roster.is_head(input.topology.replica)) return plan;

  // A driver that started at once would see only the head's resources.
  plan.launches.push_back({.kind = Launch::Kind::probe,
                           .name = "the wait for Ray's nodes",
                           .argv = ray_cluster(input, {"wait", cat(input.roster.trainers.size())}),
                           .env = driver.env});
  plan.launches.push_back(driver);
  return plan;
}

void check_ray(const CheckupInput& input, Checkup& checkup) {
  checkup.versions["ray"] = input.python->distribution_version("ray");
}

}  // namespace

Framework ray_framework() {
  return {
      .name = "ray",
      .ports = {head_port, client_port, agent_port},
      .plan = ray_plan,
      .worker_per_gpu = false,
      .has_driver = true,
      .longest_socket = std::string_view("session_2026-12-31_23-59-59_999999_4194304/sockets/plasma_store.1").size(),
      .service_logs = "session_[0-9]*/logs",
      .checks = {check_ray}};
}

}  // namespace muster::frameworks
