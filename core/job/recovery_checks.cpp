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
  if (policy.is_elastic() && !policy.replicas_return) {
    warn(cat("the ", setup.topology.platform, " platform brings no lost node back, and may end the job when any goes"),
         cat(policy.recovery.spares > 0 ? "--spares" : "--min-nodes",
             " then helps only at the start, and with unfit nodes"));
  }
  if (policy.max_restarts == 0 && !policy.recovery.restart_on.empty())
    warn("--restart-on has no effect without restarts", "pass --max-restarts");
  if (policy.max_restarts == 0 && setup.options.keeps_standbys && !policy.is_elastic() && !policy.replicas_return)
    warn("--standby has no effect, since no second attempt can come", "pass --max-restarts");
  return findings;
}

}  // namespace muster
