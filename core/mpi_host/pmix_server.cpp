#include "mpi_host/pmix_server.hpp"

#include "base/library.hpp"

namespace muster {
namespace {

const pmix::Module& load_module() {
  try {
    void* entry = load_symbol(library_folder() / "pmix_host.so", "muster_pmix_v1");
    if (entry == nullptr) throw input_error("pmix_host.so is of another version of Muster");
    return *reinterpret_cast<decltype(&pmix::muster_pmix_v1)>(entry)();
  } catch (const Error& error) {
    throw input_error("cannot host MPI: ", error.what(), "; install libpmix (on Debian and Ubuntu: libpmix2)");
  }
}

PmixServer& server(void* context) { return *static_cast<PmixServer*>(context); }

}  // namespace

PmixServer::PmixServer(const MpiHostContext& context, const fs::path& folder)
    : context_(context), module_(load_module()) {
  const auto keep_variable = [](void* self, int rank, const char* setting) {
    const std::string_view text = setting;
    const auto equals = text.find('=');
    server(self).variables_[rank].emplace(text.substr(0, equals), text.substr(equals + 1));
  };
  const Roster& roster = context.roster;
  const pmix::World world{context.world_name.c_str(),
                          folder.c_str(),
                          roster.node_sizes.data(),
                          roster.node_count(),
                          context.member.node,
                          events(),
                          keep_variable};
  if (const char* reason = module_.open(&world)) throw input_error("cannot host MPI: ", reason);
}

PmixServer::~PmixServer() {
  module_.close();
  for (void* ticket : open_tickets_) module_.finish_fence(ticket, nullptr, 0);
}

pmix::Events PmixServer::events() {
  return {
      this,
      [](void* self, const int* ranks, std::size_t count, const char* data, std::size_t size, void* ticket) {
        server(self).post([self, ticket, among = std::vector(ranks, ranks + count),
                           bytes = std::string(data, data + size)] { server(self).fence(among, bytes, ticket); });
      },
      [](void* self, int rank, int status) { server(self).post([=] { server(self).context_.aborted(rank, status); }); },
      [](void* self, int rank) { server(self).post([=] { server(self).context_.connected(rank); }); },
      [](void* self, int rank) { server(self).note_finalized(rank); },
  };
}

void PmixServer::post(Callback callback) {
  context_.loop.post([alive = std::weak_ptr(alive_), callback = std::move(callback)] {
    if (!alive.expired()) callback();
  });
}

void PmixServer::note_finalized(int rank) {
  const std::scoped_lock lock(finalized_mutex_);
  finalized_.insert(rank);
}

bool PmixServer::has_finalized(int rank) const {
  const std::scoped_lock lock(finalized_mutex_);
  return finalized_.contains(rank);
}

// A fence is an all-gather among the nodes that have one of the ranks. Each node's first replica runs its server.
void PmixServer::fence(const std::vector<int>& ranks, std::string data, void* ticket) {
  std::vector<int> parties;
  for (const Member& member : context_.roster.trainers) {
    const int end = member.first_rank + context_.roster.node_sizes[member.node];
    const bool involved =
        ranks.empty() || std::ranges::any_of(ranks, [&](int rank) { return rank >= member.first_rank && rank < end; });
    if (member.first_local_rank == 0 && involved) parties.push_back(member.replica.index);
  }
  const std::string group = join(ranks, ",");
  open_tickets_.insert(ticket);
  const std::string key = cat("pmix/", group, '/', fences_held_[group]);
  ++fences_held_[group];
  context_.all_gather(key, parties, std::move(data), [this, ticket](const Strings& parts) {
    const std::string joined = join(parts, "");
    open_tickets_.erase(ticket);
    module_.finish_fence(ticket, joined.data(), joined.size());
  });
}

}  // namespace muster
