#include "job/recovery_checks.hpp"

#include <array>
#include <fstream>

#include "base/format.hpp"

namespace muster {
namespace {

// By its name, or by the #! line of a script that is named with its folder.
bool starts_python(const std::string& program) {
  constexpr std::size_t longest_first_line = 256;
  if (is_python(program)) return true;
  std::array<char, longest_first_line> letters{};
  if (contains(program, "/")) std::ifstream(program).getline(letters.data(), longest_first_line);
  const std::string_view first_line = letters.data();
  const Strings words = split(first_line, " \t");
  return first_line.starts_with("#!") && std::ranges::any_of(words, is_python);
}

}  // namespace

// A standby interpreter is the command itself, so whatever ran before Python in it would run twice.
std::string standby_obstacle_of(const Stage& stage, const Framework& framework) {
  if (stage.launcher) return stage.launcher->name + " starts the workers; leave it out, and Muster starts them";
  if (stage.is_per_node) return "the command starts its own workers (--per-node)";
  if (framework.uses_mpi) return "MPI reads its rank as it is loaded";
  if (!starts_python(stage.command.front())) return cat(excerpt(stage.command.front()), " is not Python itself");
  return "";
}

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
         cat(policy.recovery.spares > 0 ? "--spares" : "--min-nodes", " then helps only at the start"));
  }
  if (policy.max_restarts == 0 && !policy.recovery.restart_on.empty())
    warn("--restart-on has no effect without restarts", "pass --max-restarts");
  if (policy.max_restarts == 0 && setup.options.keeps_standbys && !policy.is_elastic() && !policy.replicas_return)
    warn("--standby has no effect, since no second attempt can come", "pass --max-restarts");
  return findings;
}

}  // namespace muster
