#include "mpi_host/mpi_world.hpp"

#include <pwd.h>
#include <unistd.h>

#include "topology/channel.hpp"

namespace muster {
namespace {

bool has_fast_fabric() {
  std::error_code absent;
  return !fs::is_empty("/sys/class/infiniband", absent) && !absent;
}

// libpmix and Open MPI crash without a home folder, which a container's arbitrary user may not have.
bool is_homeless(const Environment& env) {
  return !env.contains("HOME") && ::getpwuid(::geteuid()) == nullptr;  // NOLINT(concurrency-mt-unsafe): it is not read
}

// A setting chooses components, as "ucx" does, or rules some out, as Debian's "^uct,openib" does.
bool allows_all(const std::string& setting, const Strings& components) {
  if (setting.empty()) return true;
  const Strings named = split(setting, "^,");
  return setting.starts_with('^') && std::ranges::find_first_of(named, components) == named.end();
}

}  // namespace

MpiWorld::MpiWorld(EventLoop& loop, const Roster& roster, const Member& member, const fs::path& scratch,
                   AllGather all_gather, Reports reports)
    : reports_(std::move(reports)),
      // The port makes the name differ between jobs on one machine: MPI libraries name shared memory after it.
      context_{loop,
               roster,
               member,
               cat("muster-", roster.head().ports.front(), '-', roster.round.attempt, '-', roster.round.stage),
               std::move(all_gather),
               [this](int rank) {
                 connected_.insert(rank);
                 check_deserters();
               },
               [this](int rank) { finalized_.insert(rank); },
               [this](int rank, int status) {
                 constexpr int status_range = 256;
                 const int code = (status % status_range + status_range) % status_range;
                 reports_.failed(rank, code == 0 ? exit_status::failure : code,
                                 cat("called MPI_Abort with code ", status));
               }} {
  // A node has one PMIx server, so its first replica runs that, and gives the others their workers' variables.
  std::vector<Strings> published;
  if (member.first_local_rank == 0) {
    if (is_homeless(current_environment()))
      ::setenv("HOME", "/", 1);  // NOLINT(concurrency-mt-unsafe): before its threads
    shared_memory_.emplace("/dev/shm");
    for (auto [rank, variables] : pmix_.emplace(context_, scratch).variables()) {
      // Emulated nodes share /dev/shm, and Open MPI 5 leaves its segments behind.
      variables["OMPI_MCA_btl_vader_backing_directory"] = shared_memory_->path();
      published.push_back(channel::flatten(variables));
    }
  }
  std::vector<int> neighbours;
  for (const Member& trainer : roster.trainers) {
    if (trainer.node == member.node) neighbours.push_back(trainer.replica.index);
  }
  context_.all_gather(cat("mpi-variables/", member.node), neighbours, wire::encode(published),
                      [this](const Strings& parts) {
                        for (const Strings& flat : wire::decode<std::vector<Strings>>(parts.front()))
                          variables_.push_back(channel::unflatten(flat));
                        reports_.ready();
                      });
}

StringMap MpiWorld::variables(int rank, const Environment& env, const StringMap& parameters, int cpus) const {
  const Roster& roster = context_.roster;
  const int node = context_.member.node;
  StringMap variables = variables_.at(rank - roster.first_rank_on(node));
  if (roster.on_loopback() || !has_fast_fabric()) {
    // Probing for fabrics that are absent doubles the start-up time. Open MPI 5 knows `vader` as an alias.
    const bool is_in_variables = env.contains("OMPI_MCA_pml") || env.contains("OMPI_MCA_btl");
    const bool files_agree = allows_all(value_of(parameters, "pml"), {"ob1"}) &&
                             allows_all(value_of(parameters, "btl"), {"self", "vader", "sm", "tcp"});
    if (!is_in_variables && files_agree)
      variables.insert({{"OMPI_MCA_pml", "ob1"}, {"OMPI_MCA_btl", "self,vader,tcp"}});
  }
  if (is_homeless(env)) variables["HOME"] = "/";
  const bool may_share_cores =
      roster.workers_on_cores_of(context_.member) > cpus || (roster.on_loopback() && roster.node_count() > 1);
  if (may_share_cores && !parameters.contains("mpi_yield_when_idle")) variables["OMPI_MCA_mpi_yield_when_idle"] = "1";
  std::erase_if(variables, [&](const auto& variable) {
    return variable.first.starts_with("OMPI_") && env.contains(variable.first);
  });
  variables["OMPI_MCA_schizo"] = "^orte";  // Without it, each rank of Open MPI 4 silently becomes a world of one.
  return variables;
}

Fd MpiWorld::connect_pmi1(int rank, Environment& env) {
  Fd socket = pmi1_.connect(rank);
  env["PMI_FD"] = cat(socket.get());
  env["PMI_RANK"] = cat(rank);
  env["PMI_SIZE"] = cat(context_.roster.world_size());
  // MPICH 5 aborts if it finds the variables of both PMI-1 and PMIx, and is not told which to use.
  env.try_emplace("MPIR_CVAR_PMI_VERSION", "1");
  return socket;
}

void MpiWorld::succeeded(int rank) {
  exited_.insert(rank);
  check_deserters();
}

// The other ranks would wait for it for ever.
void MpiWorld::check_deserters() {
  if (connected_.empty() || context_.roster.world_size() == 1) return;
  for (const int rank : exited_) {
    const bool has_finalized = finalized_.contains(rank) || (pmix_ && pmix_->has_finalized(rank));
    if (!has_finalized) {
      const char* call = connected_.contains(rank) ? "MPI_Finalize" : "MPI_Init";
      reports_.failed(rank, exit_status::failure, cat("exited without calling ", call));
      return;
    }
  }
}

}  // namespace muster
