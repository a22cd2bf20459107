// A scheduler on the leader, workers on every node, and the user's command once, as the driver.
#include "base/files.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

// With the driver's own interpreter if it names one, so that all use the same installation.
Strings dask_command(const Strings& driver, const Strings& arguments) {
  const bool is_python = fs::path(driver.front()).filename().native().starts_with("python");
  Strings command = is_python ? Strings{driver.front(), "-m", "dask"} : Strings{"dask"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

// dask-cuda starts a worker for each GPU, so only a node's first replica runs it.
int dask_workers_of(const Member& member) {
  if (member.gpus == 0) return member.workers;
  return member.first_local_rank == 0 ? member.gpus : 0;
}

Strings worker_arguments(const Situation& situation, const Environment& env) {
  const Member& member = *situation.member();
  Strings arguments = {"cuda", "worker"};
  if (member.gpus == 0)
    arguments = {"worker", "--nworkers", cat(member.workers), "--nthreads", env.at("OMP_NUM_THREADS")};
  arguments.insert(arguments.end(), {env.at("DASK_SCHEDULER_ADDRESS"), "--host", member.address, "--name",
                                     cat("trainer-", member.replica.index), "--no-dashboard", "--dashboard-address",
                                     Endpoint{member.address, 0}.text()});
  return arguments;
}

}  // namespace

Plan dask_plan(const Situation& situation) {
  const Roster& roster = situation.roster;
  const Member& member = *situation.member();
  const Endpoint scheduler = roster.leader().endpoint(PortUse::coordinator);
  const Endpoint status = roster.leader().endpoint(PortUse::status);
  Launch driver = plain_plan(situation).launches.front();
  driver.name = "driver";
  driver.env["DASK_SCHEDULER_ADDRESS"] = "tcp://" + scheduler.text();

  Plan plan;
  const auto add_service = [&](std::string name, const Strings& arguments) {
    Launch& service = plan.launches.emplace_back(
        Launch{Launch::Kind::service, std::move(name), -1, dask_command(situation.command, arguments), driver.env});
    if (!situation.inherited.contains("OMP_NUM_THREADS"))
      service.env["OMP_NUM_THREADS"] = "1";  // Dask has the threads.
  };
  if (member.replica.is_leader()) {
    add_service("dask scheduler", {"scheduler", "--host", scheduler.host, "--port", cat(scheduler.port),
                                   "--no-dashboard", "--dashboard-address", status.text()});
  }
  if (dask_workers_of(member) > 0)
    add_service(cat("dask worker ", member.replica.index), worker_arguments(situation, driver.env));
  if (member.replica.is_leader()) {
    plan.launches.push_back(driver);
    plan.gate = {status, "/json/counts.json", "workers", 0};
    for (const Member& trainer : roster.trainers) plan.gate->count += dask_workers_of(trainer);
  }
  return plan;
}

}  // namespace muster::frameworks
