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
    Offer offer = setup.hello.offer;
    offer.replica = replica;
    offer.node = replica.index / per_node;
    offer.address = alone ? "127.0.0.1" : cat('<', role_name(replica.role), '-', replica.index, '>');
    offer.ports.assign(setup.hello.terms.ports_needed(offer), 0);
    return offer;
  };
  std::vector<Offer> offers;
  // A spare shows what it would start in the last node's place.
  const int trainers = topology.counts.trainer - setup.policy.recovery.spares * per_node;
  for (int index = 0; index < std::max(trainers, 1); ++index) offers.push_back(imagine({Role::trainer, index}));
  if (topology.replica.is_trainer() && topology.replica.index >= trainers) offers.back() = imagine(topology.replica);
  for (int index = 0; index < setup.hello.terms.servers; ++index) offers.push_back(imagine({Role::ps, index}));
  return make_roster(std::move(offers));
}

std::string describe_launch(const Launch& launch, const Environment& inherited, const Redactor& redact) {
  std::string text = cat(launch.name, ": ", quote_words(redact.each(launch.argv)), '\n');
  for (const auto& [name, value] : launch.env) {
    if (!inherited.contains(name) || inherited.at(name) != value)
      text += cat("  ", name, '=', quote_words({redact(value)}), '\n');
  }
  Strings removed;
  for (const auto& [name, value] : inherited) {
    if (!launch.env.contains(name)) removed.push_back(name);
  }
  return removed.empty() ? text : cat(text, "  unset ", join(removed, " "), '\n');
}

}  // namespace

std::string describe_plan(JobSetup setup) {
  setup.examine();
  const Redactor redact = setup.redactor();
  std::string text =
      "# Ports (0 here), <addresses>, the interface and the MPI host's variables are settled when the replicas meet.\n";
  Roster roster = imagined_roster(setup);
  for (int stage = 0; stage < std::ssize(setup.stages); ++stage) {
    roster.round.stage = stage;
    PlanInput input = setup.plan_input(roster, "<scratch>");
    if (!roster.on_loopback()) input.interface = "<interface>";
    if (stage == 0) {
      for (const Launch& launch : plan_for_node(input, Launch::Kind::setup, setup.options.setup))
        text += describe_launch(launch, setup.env, redact);
      for (const Launch& launch : plan_for_node(input, Launch::Kind::health_check, setup.options.health_checks))
        text += describe_launch(launch, setup.env, redact);
    }
    if (setup.stages.size() > 1) text += cat("# Stage ", stage + 1, " of ", setup.stages.size(), '\n');
    const Plan plan = make_plan(input);
    for (const std::string& note : plan.notes) text += cat("# Muster ", redact(note), '\n');
    for (const std::string& warning : plan.warnings) text += cat("# Warning: ", redact(warning), '\n');
    if (plan.launches.empty()) text += "# This replica starts nothing.\n";
    for (const Launch& launch : plan.launches) text += describe_launch(launch, setup.env, redact);
  }
  return text;
}

}  // namespace muster
