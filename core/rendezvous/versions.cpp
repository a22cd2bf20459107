#include "rendezvous/versions.hpp"

#include "rendezvous/handshake.hpp"

namespace muster {
namespace {

std::string describe_difference(const Seat& seat, const message::Software& its, const Seat& leader,
                                const message::Software& leaders) {
  if (its.is_script)
    return cat(seat.name(), " has another copy of ", its.name, " than ", leader.name(),
               "; give every node the same code");
  return cat(seat.name(), " has ", its.name, ' ', its.version, ", but ", leader.name(), " has ", leaders.version,
             "; use one image on every node");
}

}  // namespace

VersionDifferences compare_versions(Seating& seating, const Roster& roster) {
  VersionDifferences differences;
  const Seat* leader = seating.find(Replica{});
  for (const message::Software& own : leader->hello.software) {
    for (const auto& [replica, seat] : seating.all()) {
      const auto other = std::ranges::find(seat.hello.software, own.name, &message::Software::name);
      if (roster.find(replica) == nullptr || other == seat.hello.software.end() || other->version == own.version)
        continue;
      const std::string text = describe_difference(seat, *other, *leader, own);
      if (own.must_match && other->must_match) {
        differences.fatal = text;
      } else {
        differences.warnings.push_back(text);
      }
      break;
    }
  }
  for (const auto& [replica, seat] : seating.all()) {
    if (!replica.is_trainer() || seat.hello.arguments == leader->hello.arguments) continue;
    differences.warnings.push_back(cat(seat.name(), " runs ", seating.terms().program, " with other arguments than ",
                                       leader->name(), "; if these are two jobs, give each a port or a ",
                                       handshake::token_variable, " of its own"));
    break;
  }
  return differences;
}

}  // namespace muster
