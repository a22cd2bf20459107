#include "base/secrets.hpp"
#include "base/words.hpp"
#include "job/job.hpp"

namespace muster {
namespace {

// Takes every node to be like this one.
Roster imagined_roster(const JobSetup& setup) {
  const Topology& topology = setup.topology;
  const int per_node = topology.node.value_or(NodePlace{}).local_count;
  const bool alone = topology.counts.trainer + setup.hello.terms.servers == 1;
  const auto imagine = [&](Replica replica) {
    Member member = setup.hello.member;
    member.replica = replica;
    member.node = replica.index / per_node;
    member.address = alone ? "127.0.0.1" : cat('<', role_name(replica.role), '-', replica.index, '>');
    member.ports.assign(member.ports_needed(), 0);
    return member;
  };
  Roster roster;
  for (int index = 0; index < topology.counts.trainer; ++index)
    roster.trainers.push_back(imagine({Role::trainer, index}));
  for (int index = 0; index < setup.hello.terms.servers; ++index) roster.servers.push_back(imagine({Role::ps, index}));
  assign_ranks(roster);
  return roster;
}

std::string describe(const Launch& launch, const Environment& inherited) {
  std::string text = cat(launch.name, ": ", quote_words(launch.argv), '\n');
  for (const auto& [name, value] : launch.env) {
    if (!inherited.contains(name) || inherited.at(name) != value)
      text += cat("  ", name, '=', quote_words({value}), '\n');
  }
  Strings removed;
  for (const auto& [name, value] : inherited) {
    if (!launch.env.contains(name)) removed.push_back(name);
  }
  return removed.empty() ? text : cat(text, "  unset ", join(removed, " "), '\n');
}

}  // namespace

std::string describe_plan(const JobSetup& setup) {
  std::string text =
      "# Ports (0 here), <addresses>, the interface and the MPI host's variables are settled when the replicas meet.\n";
  Roster roster = imagined_roster(setup);
  for (int& stage = roster.round.stage; stage < std::ssize(setup.options.stages); ++stage) {
    if (setup.options.stages.size() > 1) text += cat("# Stage ", stage + 1, " of ", setup.options.stages.size(), '\n');
    Situation situation = setup.situation(roster, roster.leader().address);
    if (!roster.on_loopback()) situation.interface = "<interface>";
    const Plan plan = make_plan(*setup.options.framework, situation);
    for (const std::string& warning : plan.warnings) text += cat("# Warning: ", warning, '\n');
    if (plan.launches.empty()) text += "# This replica starts nothing.\n";
    for (const Launch& launch : plan.launches) text += describe(launch, setup.env);
  }
  return Redactor(setup.env, setup.topology.parameters)(text);
}

}  // namespace muster
