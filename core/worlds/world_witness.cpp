#include "worlds/world_witness.hpp"

namespace muster {

void WorldWitness::saw(int copy, const HookReport& report) {
  using Kind = message::WorldNews::Kind;
  if (!report.news) return;
  message::WorldNews news = *report.news;
  if (news.kind == Kind::joins) {
    tick();  // It may take the rank of one that has just ended.
    in_world_[report.pid] = copy;
  } else if (news.kind == Kind::leaves) {
    in_world_.erase(report.pid);
  }
  news.contact = contact_of(report);
  tell(copy, news);
}

void WorldWitness::saw_own_rendezvous(int copy) { tell(copy, {.kind = message::WorldNews::Kind::serves_rendezvous}); }

void WorldWitness::succeeded(int copy, pid_t group) {
  succeeded_[group] = copy;
  tick();
}

void WorldWitness::tick() {
  std::erase_if(in_world_, [this](const auto& entry) {
    const auto [pid, copy] = entry;
    if (effects_.is_alive(pid)) return false;
    tell(copy, {.kind = message::WorldNews::Kind::leaves, .pid = pid});
    return true;
  });
  std::erase_if(succeeded_, [this](const auto& entry) {
    const auto [group, copy] = entry;
    if (effects_.is_alive(-group)) return false;
    tell(copy, {.kind = message::WorldNews::Kind::finishes});
    return true;
  });
}

void WorldWitness::tell(int copy, message::WorldNews news) {
  const Roster& roster = *job_.roster;
  news.round = roster.round;
  if (!news.is_launched) {
    const bool is_per_node = copy < 0;
    news.given = {.rank = is_per_node ? job_.node : copy,
                  .size = is_per_node ? roster.node_count() : roster.world_size(),
                  .host = roster.head().address,
                  .port = roster.head().ports.front()};
    news.is_beside_launcher = job_.expects_launcher;
  }
  effects_.tell_leader(news);
}

// RPC, Horovod, TensorFlow, JAX and a program's own sockets all show as TCP among the job's machines.
message::WorldNews::Contact WorldWitness::contact_of(const HookReport& report) {
  using Contact = message::WorldNews::Contact;
  const Roster& roster = *job_.roster;
  const bool has_one_machine = roster.on_loopback() || roster.node_count() == 1;
  const auto is_open_to_all = [&](const std::string& address) { return has_one_machine || !is_loopback(address); };
  const auto is_in_job = [&](const std::string& address) {
    if (is_loopback(address)) return has_one_machine;
    return std::ranges::count(roster.trainers, address, &Member::address) > 0;
  };
  if (!roster.servers.empty() || effects_.uses_mpi() || std::ranges::any_of(report.peers, is_in_job))
    return Contact::connected;
  return std::ranges::any_of(report.listens_on, is_open_to_all) ? Contact::listens : Contact::none;
}

}  // namespace muster
