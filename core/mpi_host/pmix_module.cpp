#include "mpi_host/pmix_module.hpp"

#include <pmix.h>
#include <pmix_server.h>
#include <unistd.h>

#include <memory>
#include <mutex>
#include <numeric>

#include "muster/error.hpp"

namespace muster::pmix {
namespace {

// libpmix's callbacks carry no context, so the open world is global.
std::mutex mutex;
std::optional<Events> events;
std::string open_world;
std::string last_error;
bool server_started = false;

// What is needed to answer a fence later, once the other nodes' data has arrived.
struct Ticket {
  pmix_modex_cbfunc_t callback;
  void* argument;
};

void check(pmix_status_t status, const char* call) {
  if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED)
    throw failure(call, " failed: ", PMIx_Error_string(status));
}

// Calls `tell` with the open world's events and the process's rank. A process of an earlier world is turned away.
pmix_status_t notify(const pmix_proc_t& process, const auto& tell) {
  const std::scoped_lock lock(mutex);
  if (!events || open_world != process.nspace) return PMIX_ERR_UNREACH;
  tell(*events, static_cast<int>(process.rank));
  return PMIX_OPERATION_SUCCEEDED;
}

pmix_status_t on_fence(const pmix_proc_t* processes, std::size_t count, const pmix_info_t* /*info*/,
                       std::size_t /*infos*/, char* data, std::size_t size, pmix_modex_cbfunc_t callback,
                       void* argument) {
  if (count == 0) return PMIX_ERR_BAD_PARAM;
  std::vector<int> ranks;
  const bool among_all = processes[0].rank == PMIX_RANK_WILDCARD;
  if (!among_all) {
    for (std::size_t at = 0; at < count; ++at) ranks.push_back(static_cast<int>(processes[at].rank));
  }
  const pmix_status_t status = notify(processes[0], [&](const Events& to, int /*rank*/) {
    auto* ticket = new Ticket{callback, argument};  // finish_fence deletes it.
    to.fence(to.context, ranks.data(), ranks.size(), data, size, ticket);
  });
  // To libpmix, PMIX_OPERATION_SUCCEEDED means that the work is done, and PMIX_SUCCESS that a callback will follow.
  return status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status;
}

pmix_server_module_t callbacks() {
  pmix_server_module_t module{};
  module.fence_nb = on_fence;
  module.client_connected = [](const pmix_proc_t* process, auto...) {
    return notify(*process, [](const Events& to, int rank) { to.connected(to.context, rank); });
  };
  module.client_finalized = [](const pmix_proc_t* process, auto...) {
    return notify(*process, [](const Events& to, int rank) { to.finalized(to.context, rank); });
  };
  module.abort = [](const pmix_proc_t* process, void* /*object*/, int status, auto...) {
    return notify(*process, [&](const Events& to, int rank) { to.aborted(to.context, rank, status); });
  };
  return module;
}

class InfoList {
 public:
  InfoList() = default;
  InfoList(const InfoList&) = delete;
  InfoList& operator=(const InfoList&) = delete;
  ~InfoList() {
    for (pmix_info_t& info : infos_) PMIx_Value_destruct(&info.value);
  }

  void add(const char* key, const void* value, pmix_data_type_t type) {
    pmix_info_t& info = infos_.emplace_back();
    check(PMIx_Info_load(&info, key, value, type), key);
  }
  void add(const char* key, const std::string& text) { add(key, text.c_str(), PMIX_STRING); }
  void add(const char* key, int number) { add(key, &number, PMIX_UINT32); }
  void add_generated(const char* key, pmix_status_t (*generate)(const char*, char**), const std::string& input) {
    char* generated = nullptr;
    check(generate(input.c_str(), &generated), key);
    add(key, generated, PMIX_REGEX);
    std::free(generated);
  }

  pmix_info_t* data() { return infos_.data(); }
  [[nodiscard]] std::size_t size() const { return infos_.size(); }

 private:
  std::vector<pmix_info_t> infos_;
};

// Real host names may repeat or be unknown. MPI needs these only to tell the nodes apart.
std::string node_name(int node) { return cat("node", node); }

// Under libpmix 6.1, a host that was built for an earlier release crashes when an older client connects. The version is
// such as "OpenPMIx 6.1.0 (PMIx Standard: 5.1, ...)".
void refuse_newer_library() {
  constexpr int first_incompatible = 6;
  const Strings words = split(PMIx_Get_version(), " .");
  const std::int64_t major = words.size() > 1 ? parse_integer(words[1]).value_or(0) : 0;
  if (major < first_incompatible || major <= PMIX_VERSION_MAJOR) return;
  throw input_error("Muster was built for libpmix ", PMIX_VERSION_MAJOR, ", but the loader finds libpmix ", major,
                    "; use Muster's package, which brings its own, or take the newer one off LD_LIBRARY_PATH");
}

void start_server(const World& world) {
  if (server_started) return;
  refuse_newer_library();
  // Job data goes over the socket: its shared-memory forms differ between the clients' versions of libpmix.
  ::setenv("PMIX_MCA_gds", "hash", 1);  // NOLINT(concurrency-mt-unsafe): no other thread reads the environment
  static pmix_server_module_t module = callbacks();
  InfoList info;
  info.add(PMIX_SERVER_TMPDIR, world.folder);
  info.add(PMIX_SYSTEM_TMPDIR, world.folder);
  info.add(PMIX_HOSTNAME, node_name(world.node));
  check(PMIx_server_init(&module, info.data(), info.size()), "PMIx_server_init");
  server_started = true;
}

// Tells libpmix which ranks run where, and returns those on this node. For nodes of 2 and 1 ranks, the node map is made
// from "node0,node1" and the process map from "0,1;2".
std::vector<int> register_world(const World& world, const char* name) {
  Strings nodes;
  Strings ranks_by_node;
  std::vector<int> local_ranks;
  int size = 0;
  for (int node = 0; node < world.node_count; ++node) {
    std::vector<int> ranks(world.node_sizes[node]);
    std::iota(ranks.begin(), ranks.end(), size);
    size += world.node_sizes[node];
    nodes.push_back(node_name(node));
    ranks_by_node.push_back(join(ranks, ","));
    if (node == world.node) local_ranks = ranks;
  }
  InfoList info;
  for (const char* key : {PMIX_UNIV_SIZE, PMIX_JOB_SIZE, PMIX_MAX_PROCS}) info.add(key, size);
  info.add(PMIX_LOCAL_SIZE, world.node_sizes[world.node]);
  info.add(PMIX_APPNUM, 0);
  info.add(PMIX_LOCAL_PEERS, ranks_by_node[world.node]);
  for (const char* key : {PMIX_TMPDIR, PMIX_NSDIR}) info.add(key, world.folder);
  info.add_generated(PMIX_NODE_MAP, PMIx_generate_regex, join(nodes, ","));
  info.add_generated(PMIX_PROC_MAP, PMIx_generate_ppn, join(ranks_by_node, ";"));
  check(PMIx_server_register_nspace(name, world.node_sizes[world.node], info.data(), info.size(), nullptr, nullptr),
        "PMIx_server_register_nspace");
  return local_ranks;
}

void register_rank(const World& world, const pmix_proc_t& process) {
  check(PMIx_server_register_client(&process, ::getuid(), ::getgid(), nullptr, nullptr, nullptr),
        "PMIx_server_register_client");
  char** settings = nullptr;
  check(PMIx_server_setup_fork(&process, &settings), "PMIx_server_setup_fork");
  for (char** setting = settings; *setting != nullptr; ++setting) {
    world.variable(world.events.context, static_cast<int>(process.rank), *setting);
  }
  PMIX_ARGV_FREE(settings);
}

// This is not done at the world's end, since its fences are still answered then.
void forget_last_world() {
  if (open_world.empty()) return;
  pmix_nspace_t name{};
  open_world.copy(name, PMIX_MAX_NSLEN);
  PMIx_server_deregister_nspace(name, [](pmix_status_t /*status*/, void* /*argument*/) {}, nullptr);
}

const char* open(const World* world) {
  try {
    start_server(*world);
    forget_last_world();
    pmix_proc_t process{};
    std::string_view(world->name).copy(process.nspace, PMIX_MAX_NSLEN);
    const std::vector<int> local_ranks = register_world(*world, process.nspace);
    for (const int rank : local_ranks) {
      process.rank = static_cast<pmix_rank_t>(rank);
      register_rank(*world, process);
    }
    const std::scoped_lock lock(mutex);
    events = world->events;
    open_world = process.nspace;
    return nullptr;
  } catch (const std::exception& error) {
    last_error = error.what();
    return last_error.c_str();
  }
}

void finish_fence(void* ticket, const char* data, std::size_t size) {
  const std::unique_ptr<Ticket> owned(static_cast<Ticket*>(ticket));
  if (data == nullptr) {
    owned->callback(PMIX_ERR_UNREACH, nullptr, 0, owned->argument, nullptr, nullptr);
    return;
  }
  // libpmix reads the data later, on its own thread, and calls `release` when it has finished.
  auto* copy = new std::string(data, size);
  const auto release = [](void* done) { delete static_cast<std::string*>(done); };
  owned->callback(PMIX_SUCCESS, copy->data(), size, owned->argument, release, copy);
}

// The server stays, for the next round.
void close() {
  const std::scoped_lock lock(mutex);
  events.reset();
}

}  // namespace

const Module* muster_pmix_v1() {
  static constexpr Module module{open, finish_fence, close};
  return &module;
}

}  // namespace muster::pmix
