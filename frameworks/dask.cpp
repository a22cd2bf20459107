// A scheduler on the leader, workers on every node, and the user's command once, as the driver.
#include "frameworks/driver.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

constexpr const char* scheduler_port = "scheduler";
constexpr const char* dashboard_port = "dashboard";

// dask-cuda starts a worker for each GPU, so only a node's first replica runs it.
int dask_workers_of(const Member& member) {
  if (member.gpus == 0) return member.workers;
  return member.first_local_rank == 0 ? member.gpus : 0;
}

Strings worker_arguments(const PlanInput& input, const Environment& env) {
  const Member& member = *input.member();
  Strings arguments = {"cuda", "worker"};
  if (member.gpus == 0)
    arguments = {"worker", "--nworkers", cat(member.workers), "--nthreads", env.at("OMP_NUM_THREADS")};
  arguments.insert(arguments.end(), {env.at("DASK_SCHEDULER_ADDRESS"), "--host", member.address, "--name",
                                     cat("trainer-", member.replica.index), "--no-dashboard", "--dashboard-address",
                                     Endpoint{member.address, 0}.text()});
  return arguments;
}

Launch dask_service(const Launch& driver, const PlanInput& input, std::string name, const Strings& arguments) {
  Launch service = service_beside(driver, input, std::move(name));
  const auto python = python_of_driver(input);
  service.argv = python ? Strings{*python, "-m", "dask"} : Strings{"dask"};
  service.argv.insert(service.argv.end(), arguments.begin(), arguments.end());
  // Dask runs a task on each core itself, so a library's own threads would only compete with them.
  if (!input.inherited.contains("OMP_NUM_THREADS")) service.env["OMP_NUM_THREADS"] = "1";
  return service;
}

// A driver that started at once would spread its first tasks over only those workers that had joined.
ReadinessProbe all_workers_have_joined(const Roster& roster, const Endpoint& dashboard) {
  ReadinessProbe probe{.server = dashboard, .path = "/json/counts.json", .key = "workers"};
  for (const Member& trainer : roster.trainers) probe.count += dask_workers_of(trainer);
  return probe;
}

Plan dask_plan(const PlanInput& input) {
  const Member& member = *input.member();
  const Endpoint scheduler = input.endpoint(input.roster.head(), scheduler_port);
  const Endpoint dashboard = input.endpoint(input.roster.head(), dashboard_port);
  Launch driver = driver_launch(input);
  driver.env["DASK_SCHEDULER_ADDRESS"] = "tcp://" + scheduler.text();

  Plan plan;
  if (input.roster.is_head(member.replica)) {
    const Strings arguments = {"scheduler",         "--host",         scheduler.host,        "--port",
                               cat(scheduler.port), "--no-dashboard", "--dashboard-address", dashboard.text()};
    plan.launches.push_back(dask_service(driver, input, "dask scheduler", arguments));
  }
  if (dask_workers_of(member) > 0) {
    const std::string name = cat("dask worker ", member.replica.index);
    plan.launches.push_back(dask_service(driver, input, name, worker_arguments(input, driver.env)));
  }
  if (input.roster.is_head(member.replica)) {
    plan.launches.push_back(driver);
    plan.probe = all_workers_have_joined(input.roster, dashboard);
  }
  return plan;
}

void check_dask(const CheckupInput& input, Checkup& checkup) {
  checkup.versions["distributed"] = input.python->distribution_version("distributed");
}

}  // namespace

Framework dask_framework() {
  return {.name = "dask",
          .ports = {scheduler_port, dashboard_port},
          .plan = dask_plan,
          .worker_per_gpu = false,
          .has_driver = true,
          .checks = {check_dask}};
}

}  // namespace muster::frameworks
