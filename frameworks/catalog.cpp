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

void add_signs(const Framework& framework, ProgramKnowledge& programs) {
  append(programs.errors.known, framework.errors.known);
  append(programs.errors.lost_peer, framework.errors.lost_peer);
  append(programs.errors.timeout, framework.errors.timeout);
  append(programs.errors.chatter, framework.errors.chatter);
  append(programs.errors.endings, framework.errors.endings);
  append(programs.errors.libraries, framework.errors.libraries);
  append(programs.errors.echoes, framework.errors.echoes);
  append(programs.errors.continued, framework.errors.continued);
  append(programs.waits.frames, framework.waits.frames);
  append(programs.waits.computing_frames, framework.waits.computing_frames);
  append(programs.waits.calls, framework.waits.calls);
  append(programs.waits.libraries, framework.waits.libraries);
}

}  // namespace

Strings names() {
  Strings all;
  for (const Framework& framework : definitions()) all.push_back(framework.name);
  return all;
}

Framework named(std::string_view name) {
  for (Framework framework : definitions()) {
    if (framework.name != name) continue;
    // Every worker gets the common variables, and so needs their port.
    framework.ports.insert(framework.ports.begin(), store_port);
    if (framework.plan_outside_roster == nullptr) framework.plan_outside_roster = common_plan;
    return framework;
  }
  throw usage_error("--framework is ", excerpt(name), "; expected one of ", join(names(), ", "));
}

ProgramKnowledge program_knowledge(const Framework& chosen) {
  ProgramKnowledge programs{.plan_per_node = per_node_plan,
                            .plain_environment = base_environment,
                            .read_command = read_command,
                            .recognise_launcher = recognise_launcher,
                            .classify_process = classify_process,
                            .find_program = find_program,
                            .read_launcher_summary = read_torchrun_summary,
                            .read_workers_signal = read_deepspeed_signal,
                            .checks = package_checks()};
  add_signs(chosen, programs);
  for (const Framework& other : definitions()) {
    if (other.name != chosen.name) add_signs(other, programs);
  }
  return programs;
}

std::vector<PackageCheck> package_checks() {
  std::vector<PackageCheck> checks;
  for (const Framework& framework : definitions()) std::ranges::copy(framework.checks, std::back_inserter(checks));
  return checks;
}

}  // namespace muster::frameworks
