// A head on the leader, a Ray node on every other, and the user's command once, as the driver.
//
// The daemons run in the foreground and end with the round. `ray stop` is never used, since it ends every Ray process
// on the machine, other jobs' included.
#include "frameworks/driver.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

constexpr const char* head_port = "head";
constexpr const char* client_port = "client";
constexpr const char* agent_port = "agent";

// The arguments are the head's host and port, and then those of `ray start`, which gives up on a head that is late.
constexpr const char* start_when_head_listens = R"(
import socket, sys, time
while True:
    try:
        socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=5).close()
        break
    except OSError:
        time.sleep(0.1)
sys.argv[:3] = ["ray"]
from ray.scripts.scripts import main
main()
)";

// The argument is the number of nodes. A driver that started at once would see only the head's resources.
constexpr const char* wait_for_nodes = R"(
import os, sys, time
import ray._raylet
while True:
    try:
        nodes = ray._raylet.GcsClient(address=os.environ["RAY_ADDRESS"]).get_all_node_info(timeout=5)
        if sum(node.state == node.ALIVE for node in nodes.values()) >= int(sys.argv[1]):
            break
    except Exception:
        pass
    time.sleep(0.2)
)";

// Every port is free or Ray's own choice, so that several nodes can share a machine.
Strings node_arguments(const PlanInput& input) {
  const Member& member = *input.member();
  return {"start",
          "--block",
          "--disable-usage-stats",
          "--log-style=record",
          "--node-ip-address=" + member.address,
          cat("--num-cpus=", input.threads() * member.workers),
          cat("--num-gpus=", member.first_local_rank == 0 ? member.gpus : 0),
          cat("--dashboard-agent-listen-port=", input.endpoint(member, agent_port).port),
          "--min-worker-port=0",
          "--max-worker-port=0",
          "--temp-dir=" + (input.scratch / "ray").native()};
}

Launch ray_node(const Launch& driver, const PlanInput& input, const Endpoint& head) {
  const Member& member = *input.member();
  Launch node = service_beside(driver, input, cat("ray node ", member.replica.index));
  // Ray gives each task as many threads as it has asked for cores.
  if (!input.inherited.contains("OMP_NUM_THREADS")) node.env.erase("OMP_NUM_THREADS");
  node.env.erase("RAY_ADDRESS");
  Strings arguments = node_arguments(input);
  if (member.replica.is_leader()) {
    node.name = "ray head";
    node.argv = {python_of_driver(input).value_or("python3"), "-m", "ray.scripts.scripts"};
    arguments.insert(arguments.end(), {"--head", cat("--port=", head.port), "--include-dashboard=false",
                                       cat("--ray-client-server-port=", input.endpoint(member, client_port).port)});
  } else {
    node.argv = {python_of_driver(input).value_or("python3"), "-c", start_when_head_listens, head.host, cat(head.port)};
    arguments.push_back("--address=" + head.text());
  }
  node.argv.insert(node.argv.end(), arguments.begin(), arguments.end());
  return node;
}

Plan ray_plan(const PlanInput& input) {
  Launch driver = driver_launch(input);
  driver.env["RAY_USAGE_STATS_ENABLED"] = "0";
  // Azure ML's own `ray` distribution has a cluster running, and starts the command once.
  if (input.inherited.contains("RAY_ADDRESS") && input.roster.trainers.size() == 1)
    return {.launches = {driver}, .notes = {"starts no cluster, since RAY_ADDRESS names one"}};

  const Endpoint head = input.endpoint(input.roster.leader(), head_port);
  driver.env["RAY_ADDRESS"] = head.text();
  driver.env.try_emplace("RAY_TMPDIR", input.scratch);
  Plan plan{.launches = {ray_node(driver, input, head)}};
  if (!input.topology.replica.is_leader()) return plan;

  const std::string python = python_of_driver(input).value_or("python3");
  plan.launches.push_back({.kind = Launch::Kind::probe,
                           .name = "the wait for Ray's nodes",
                           .argv = {python, "-c", wait_for_nodes, cat(input.roster.trainers.size())},
                           .env = driver.env});
  plan.launches.push_back(driver);
  return plan;
}

void check_ray(const CheckupInput& input, Checkup& checkup) {
  checkup.versions["ray"] = input.python->distribution_version("ray");
}

}  // namespace

Framework ray_framework() {
  return {.name = "ray",
          .ports = {head_port, client_port, agent_port},
          .plan = ray_plan,
          .worker_per_gpu = false,
          .has_driver = true,
          .checks = {check_ray}};
}

}  // namespace muster::frameworks
