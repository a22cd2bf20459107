#include "frameworks/catalog.hpp"

#include "frameworks/definitions.hpp"
#include "frameworks/launchers/find.hpp"
#include "frameworks/launchers/known.hpp"
#include "frameworks/launchers/per_node.hpp"
#include "frameworks/launchers/programs.hpp"
#include "frameworks/variables.hpp"

namespace muster::frameworks {
namespace {

void append(auto& list, const auto& more) { list.insert(list.end(), more.begin(), more.end()); }

// A program often uses more frameworks than the one that it was started for. So a job knows every framework's errors
// and packages, and every worker gets the common variables, with their port.
Framework with_common_parts(Framework framework) {
  framework.ports.insert(framework.ports.begin(), store_port);
  if (framework.plan_outside_roster == nullptr) framework.plan_outside_roster = common_plan;
  framework.plan_per_node = per_node_plan;
  framework.plain_environment = base_environment;
  framework.find_launcher = find_launcher;
  framework.recognise_launcher = recognise_launcher;
  framework.classify_process = classify_process;
  framework.find_program = find_program;
  framework.read_launcher_summary = read_torchrun_summary;
  framework.checks = package_checks();
  for (const Framework& other : definitions()) {
    if (other.name == framework.name) continue;
    append(framework.errors.known, other.errors.known);
    append(framework.errors.lost_peer, other.errors.lost_peer);
    append(framework.errors.timeout, other.errors.timeout);
    append(framework.errors.chatter, other.errors.chatter);
    append(framework.errors.endings, other.errors.endings);
    append(framework.errors.libraries, other.errors.libraries);
    append(framework.errors.echoes, other.errors.echoes);
    append(framework.errors.continued, other.errors.continued);
    append(framework.waits.frames, other.waits.frames);
    append(framework.waits.calls, other.waits.calls);
    append(framework.waits.libraries, other.waits.libraries);
  }
  return framework;
}

}  // namespace

Strings names() {
  Strings all;
  for (const Framework& framework : definitions()) all.push_back(framework.name);
  return all;
}

Framework named(std::string_view name) {
  for (const Framework& framework : definitions()) {
    if (framework.name == name) return with_common_parts(framework);
  }
  throw usage_error("--framework is ", excerpt(name), "; expected one of ", join(names(), ", "));
}

std::vector<PackageCheck> package_checks() {
  std::vector<PackageCheck> checks;
  for (const Framework& framework : definitions()) std::ranges::copy(framework.checks, std::back_inserter(checks));
  return checks;
}

}  // namespace muster::frameworks
