// Reads and writes the rank variables of MPI's and PyTorch's launchers.
#pragma once

#include "muster/kit/emulation.hpp"

namespace muster::kit {

struct Ranks {
  std::string source;  // the variable that gave the size, for messages
  int rank = 0;
  int size = 1;
  NodePlace node;

  [[nodiscard]] Topology topology() const {
    Topology result;
    result.replica.index = rank;
    result.counts.trainer = size;
    result.node = node;
    return result;
  }
};

namespace detail {

inline std::optional<Ranks> read_rank_and_size(const Host& host, const std::string& rank, const std::string& size) {
  if (!host.has(rank) && !host.has(size)) return std::nullopt;
  Ranks ranks;
  ranks.source = size;
  ranks.size = host.integer(size, 1, max_replicas).value_or(1);
  if (!host.has(size) && trim(host.env(rank)) != "0") throw input_error(rank, " is set, but ", size, " is not");
  if (!host.has(rank) && ranks.size > 1) throw input_error(size, " is ", ranks.size, ", but ", rank, " is not set");
  ranks.rank = host.integer(rank, 0, ranks.size - 1).value_or(0);
  return ranks;
}

// A process can work out its node without asking anyone only if every node has an equal block of consecutive ranks.
// With 8 ranks and 4 on each node, rank 6 is on node 1 of 2 and has the local rank 2. If the launcher states another
// local rank in the variable `local_rank`, the ranks are not in such blocks, and the job is refused.
inline void place_in_blocks(Ranks& ranks, int per_node, const Host& host, const std::string& local_rank) {
  if (per_node < 1 || ranks.size % per_node != 0) {
    throw input_error(ranks.source, " is ", ranks.size, ", which does not divide into nodes of ", per_node,
                      "; start the same number of processes on every node");
  }
  ranks.node.index = ranks.rank / per_node;
  ranks.node.count = ranks.size / per_node;
  ranks.node.local_index = ranks.rank % per_node;
  ranks.node.local_count = per_node;
  const auto stated = host.integer(local_rank, 0, per_node - 1);
  if (stated && *stated != ranks.node.local_index) {
    throw input_error(local_rank, " is ", host.env(local_rank), ", but rank ", ranks.rank, " with ", per_node,
                      " processes per node must have ", ranks.node.local_index,
                      "; give each node consecutive ranks (mpirun --map-by slot)");
  }
}

inline int per_node(const Ranks& ranks, int nodes) {
  if (ranks.size % nodes != 0) {
    throw input_error(ranks.source, " is ", ranks.size, ", which does not divide among the job's ", nodes, " nodes");
  }
  return ranks.size / nodes;
}

}  // namespace detail

/// Open MPI's variables, or those of Intel MPI and MPICH. `nodes` is the node count, if the platform tells it.
/// OMPI_COMM_WORLD_NODE_RANK is not read, because despite its name it is not the node's index.
///
///     OMPI_COMM_WORLD_RANK=6 OMPI_COMM_WORLD_SIZE=8 OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=4
///     PMI_RANK=6 PMI_SIZE=8 MPI_LOCALRANKID=2 MPI_LOCALNRANKS=4
inline std::optional<Ranks> read_mpi_ranks(const Host& host, std::optional<int> nodes = {}) {
  struct Names {
    const char* rank;
    const char* size;
    const char* local_rank;
    const char* local_size;
  };
  constexpr Names open_mpi = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
                              "OMPI_COMM_WORLD_LOCAL_SIZE"};
  constexpr Names mpich = {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"};
  for (const Names& names : {open_mpi, mpich}) {
    auto ranks = detail::read_rank_and_size(host, names.rank, names.size);
    if (!ranks) continue;
    const auto stated = host.integer(names.local_size, 1, ranks->size);
    const int node_count = nodes.value_or(ranks->size);
    const int per_node = stated ? *stated : detail::per_node(*ranks, node_count);
    detail::place_in_blocks(*ranks, per_node, host, names.local_rank);
    return ranks;
  }
  return std::nullopt;
}

/// RANK and WORLD_SIZE, placed by LOCAL_WORLD_SIZE, else by `nodes`, else by what LOCAL_RANK and NODE_RANK imply.
///
///     RANK=6 WORLD_SIZE=8 LOCAL_RANK=2 NODE_RANK=1
inline std::optional<Ranks> read_torch_ranks(const Host& host, std::optional<int> nodes = {}) {
  auto ranks = detail::read_rank_and_size(host, "RANK", "WORLD_SIZE");
  if (!ranks) return std::nullopt;
  const std::string node_variable = host.has("GROUP_RANK") ? "GROUP_RANK" : "NODE_RANK";
  const auto node_rank = host.integer(node_variable, 0, ranks->size - 1);
  const int local_rank = host.integer("LOCAL_RANK", 0, ranks->rank).value_or(0);

  const auto local_size = host.integer("LOCAL_WORLD_SIZE", 1, ranks->size);

  int per_node = 1;
  if (local_size) {
    per_node = *local_size;
  } else if (nodes) {
    per_node = detail::per_node(*ranks, *nodes);
  } else if (node_rank && *node_rank > 0) {
    const int ranks_on_earlier_nodes = ranks->rank - local_rank;
    per_node = ranks_on_earlier_nodes / *node_rank;
  } else if (local_rank > 0 && local_rank < ranks->rank) {
    throw input_error("LOCAL_RANK is ", local_rank, " and RANK is ", ranks->rank,
                      ", which does not tell the node; set LOCAL_WORLD_SIZE or NODE_RANK too");
  } else if (local_rank > 0) {
    // A process on the first node cannot tell how many share it, so this is a guess, as is the default of 1. The
    // rendezvous corrects the counts from the node indices.
    per_node = ranks->size;
  }
  detail::place_in_blocks(*ranks, per_node, host, "LOCAL_RANK");
  if (node_rank && *node_rank != ranks->node.index) {
    throw input_error(node_variable, " is ", host.env(node_variable), ", but RANK ", ranks->rank, " with ",
                      ranks->node.local_count, " processes per node is on node ", ranks->node.index);
  }
  return ranks;
}

/// Whether a launcher within the platform's job, or the user by hand, has given this process a rank. The `local` plugin
/// reads those, so a platform that knows only the nodes should leave such a process to it.
inline bool has_ranks_of_its_own(const Host& host) {
  if (host.has("RANK") && host.has("WORLD_SIZE")) return true;
  const Strings marks = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "TF_CONFIG", "CLUSTER_SPEC"};
  return std::ranges::any_of(marks, [&](const std::string& name) { return host.has(name); });
}

/// The port to meet on: MASTER_PORT, or the one after it where an enclosing torchrun listens on that.
inline int read_master_port(const Host& host, int fallback) {
  const bool launcher_holds_port = host.env("TORCHELASTIC_USE_AGENT_STORE") == "True";
  const int offset = launcher_holds_port ? 1 : 0;
  const int port = host.integer("MASTER_PORT", 1, max_port - offset).value_or(fallback);
  return port + offset;
}

/// For a launcher that names no port. It keeps jobs apart, and is below the range that the kernel hands out.
inline int port_for_job(const std::string& job) {
  constexpr int first_port = 20000;
  constexpr std::uint32_t port_count = 9000;
  std::uint32_t hash = 0;
  for (const char letter : job) hash = hash * 131U + static_cast<unsigned char>(letter);
  return first_port + static_cast<int>(hash % port_count);
}

inline StringMap write_mpi_ranks(const JobShape& shape, int rank) {
  const int local_rank = rank % shape.replicas_per_node;
  return {{"OMPI_COMM_WORLD_RANK", cat(rank)},
          {"OMPI_COMM_WORLD_SIZE", cat(shape.trainers())},
          {"OMPI_COMM_WORLD_LOCAL_RANK", cat(local_rank)},
          {"OMPI_COMM_WORLD_NODE_RANK", cat(local_rank)},
          {"OMPI_COMM_WORLD_LOCAL_SIZE", cat(shape.replicas_per_node)}};
}

/// The four variables of PyTorch's env://.
inline StringMap write_torch_ranks(const Endpoint& master, int rank, int size) {
  return {
      {"RANK", cat(rank)}, {"WORLD_SIZE", cat(size)}, {"MASTER_ADDR", master.host}, {"MASTER_PORT", cat(master.port)}};
}

}  // namespace muster::kit
