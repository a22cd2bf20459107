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
  news.is_connected = is_connected(report);
  tell(copy, news);
}

void WorldWitness::saw_own_rendezvous(int copy) { tell(copy, {.kind = message::WorldNews::Kind::serves_rendezvous}); }

void WorldWitness::tick() {
  std::erase_if(in_world_, [this](const auto& entry) {
    const auto [pid, copy] = entry;
    if (effects_.is_alive(pid)) return false;
    tell(copy, {.kind = message::WorldNews::Kind::leaves, .pid = pid});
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
                  .host = roster.leader().address,
                  .port = roster.leader().ports.front()};
    news.is_beside_launcher = job_.expects_launcher;
  }
  effects_.tell_leader(news);
}

// RPC, Horovod, TensorFlow, JAX and a program's own sockets all show as TCP among the job's machines.
bool WorldWitness::is_connected(const HookReport& report) {
  const auto is_in_job = [this](const std::string& address) {
    return is_loopback(address) || std::ranges::count(job_.roster->trainers, address, &Member::address) > 0;
  };
  const bool has_servers = !job_.roster->servers.empty();
  return has_servers || report.is_listening || std::ranges::any_of(report.peers, is_in_job) || effects_.uses_mpi();
}

}  // namespace muster
