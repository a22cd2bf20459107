#include "job/recovery_checks.hpp"

#include "base/format.hpp"

namespace muster {

void check_recovery(const Policy& policy) {
  const Recovery& recovery = policy.recovery;
  const std::string nodes = count_of(policy.nodes, "node");
  if (policy.most_nodes() < 1)
    throw usage_error("--spares is ", recovery.spares, ", but the job has only ", nodes, ", and one must train");
  if (policy.least_nodes() > policy.most_nodes()) {
    throw usage_error("--min-nodes is ", recovery.min_nodes, ", but the job has only ", nodes,
                      recovery.spares > 0 ? cat(", with ", count_of(recovery.spares, "spare"), " among them") : "");
  }
}

std::vector<Finding> recovery_findings(const JobSetup& setup) {
  const Policy& policy = setup.policy;
  std::vector<Finding> findings;
  const auto warn = [&](std::string problem, std::string cure) {
    findings.push_back({.level = Finding::Level::warning, .problem = std::move(problem), .cure = std::move(cure)});
  };
  const std::string& platform = setup.topology.platform;
  const std::string& survival_setting = setup.topology.habits.survival_setting;
  const char* option = policy.recovery.spares > 0 ? "--spares" : "--min-nodes";
  if (policy.is_elastic() && !survival_setting.empty()) {
    warn(cat("by default the ", platform, " platform ends a job that loses a node"),
         cat("to go on then, ", option, " needs ", survival_setting));
  } else if (policy.is_elastic() && !policy.replicas_return) {
    warn(cat("the ", platform, " platform brings no lost node back, and may end the job when any goes"),
         cat(option, " then helps only at the start, and with unfit nodes"));
  }
  if (setup.options.recovery.requeues && !policy.recovery.requeues)
    warn("--requeue has no effect here", "it is for a batch job of a real scheduler");
  if (policy.max_restarts == 0 && !policy.recovery.restart_on.empty())
    warn("--restart-on has no effect without restarts", "pass --max-restarts");
  if (policy.max_restarts == 0 && setup.options.keeps_standbys && !policy.is_elastic() && !policy.replicas_return)
    warn("--standby has no effect, since no second attempt can come", "pass --max-restarts");
  return findings;
}

}  // namespace muster
