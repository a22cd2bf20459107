#include "muster/worker.hpp"

#include <sys/socket.h>

#include <atomic>
#include <csignal>
#include <fstream>

#include "process/supervisor.hpp"
#include "topology/document.hpp"
#include "topology/roster.hpp"
#include "worker/backend_instance.hpp"
#include "worker/channel_client.hpp"

namespace muster {
namespace {

std::atomic<int> noted_signal = 0;
std::atomic<int> channel_fd = -1;

// The replica closes the channel before the signal if it stops the job for a failure. Peers may be gone then, so a
// save would only hang, and the worker ends at once.
void note_signal(int signal) {
  const int saved_errno = errno;
  char byte = 0;
  if (::recv(channel_fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) == 0) ::_exit(exit_status::after_signal(signal));
  noted_signal = signal;
  errno = saved_errno;
}

int number_in(const Environment& env, const char* name, int fallback) {
  // OMP_NUM_THREADS may be a list, for nested regions.
  const Strings values = split(value_of(env, name), ",");
  return values.empty() ? fallback : integer_in(name, values.front(), 0, max_replicas * max_workers_per_replica);
}

}  // namespace

struct Worker::State {
  State() {
    const StringMap document = channel::unflatten(channel.ask({}, timeout));
    topology = read_topology(value_of(document, "platform"), document);
    timeout = Duration(parse_integer(value_of(document, "timeout_ms")).value_or(timeout.count()));
  }

  // A CUDA wait lasts as long as the slowest rank's step or save, which the time to join says nothing about.
  [[nodiscard]] backend::Options backend_options() const {
    return {rank, world_size, local_rank, std::max(1, number_in(env, "OMP_NUM_THREADS", 1)),
            std::max<Duration>(timeout, 10min).count()};
  }

  // Open MPI reads where its world is from the environment.
  void adopt_mpi_variables() {
    for (const auto& [name, value] : channel::unflatten(channel.ask({channel::host_mpi, rank, ""}, timeout))) {
      ::setenv(name.c_str(), value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): there is no other way to tell it
    }
  }

  void warn(const std::string& text) const {
    try {
      std::ignore = channel.ask({channel::warning, rank, text}, timeout);
    } catch (const Error&) {
      return;  // The replica is stopping this worker.
    }
  }

  Environment env = current_environment();
  ChannelClient channel{value_of(env, channel::path_variable)};
  int rank = number_in(env, "MUSTER_RANK", -1);
  int world_size = number_in(env, "MUSTER_WORLD_SIZE", 0);
  int local_rank = number_in(env, "MUSTER_LOCAL_RANK", 0);
  int attempt = number_in(env, "MUSTER_ATTEMPT", 0);
  Duration timeout = 1min;
  Topology topology;
  bool has_lost_metrics = false;
};

bool Worker::available() { return current_environment().contains(channel::path_variable); }

Worker::Worker() {
  if (!available()) throw input_error("this program is no worker of a job; start it with `muster run -- PROGRAM`");
  state_ = std::make_unique<State>();
}

Worker::~Worker() { channel_fd = -1; }

const Topology& Worker::topology() const { return state_->topology; }
int Worker::rank() const { return state_->rank; }
int Worker::world_size() const { return state_->world_size; }
int Worker::local_rank() const { return state_->local_rank; }
int Worker::attempt() const { return state_->attempt; }
bool Worker::on_terminal() const { return writes_to_terminal(STDOUT_FILENO, state_->env); }

Strings Worker::all_gather(const std::string& bytes) {
  return state_->channel.ask({channel::all_gather, rank(), bytes}, state_->timeout);
}

Device Worker::open_device(DeviceChoice choice) {
  const auto instance = backend::open(choice, state_->backend_options(), state_->env);
  if (world_size() == 1) return Device(instance);

  const Strings kinds = all_gather(instance->kind);
  if (const auto other = std::ranges::find_if(kinds, [&](const auto& kind) { return kind != kinds[0]; });
      other != kinds.end()) {
    throw input_error("rank 0 would use ", kinds[0], " and rank ", other - kinds.begin(), ' ', *other,
                      "; give every node GPUs, or pass --device cpu");
  }
  if (instance->kind == "cpu") state_->adopt_mpi_variables();
  backend::MeetingId id{};
  if (rank() == 0) instance->call(&backend::Table::make_id, &id);
  const Strings ids = all_gather(rank() == 0 ? std::string(id.bytes, sizeof id.bytes) : "");
  ids.front().copy(id.bytes, sizeof id.bytes);
  instance->call(&backend::Table::connect, &id);
  return Device(instance);
}

void Worker::report_metrics(std::int64_t step, const std::map<std::string, double>& metrics) {
  Json line = Json::object({{"step", step}});
  for (const auto& [name, value] : metrics) line.set(name, value);
  const std::string& file = value_of(state_->env, "MUSTER_METRICS");
  const bool is_written = (std::ofstream(file, std::ios::app) << line.dump() + '\n' << std::flush).good();
  // Metrics are never worth failing the training for.
  if (is_written || state_->has_lost_metrics) return;
  state_->has_lost_metrics = true;
  state_->warn(cat("metrics of rank ", rank(), " are being lost, since ", file, " cannot be written: ", errno_text()));
}

void Worker::catch_stop_signals() {
  channel_fd = state_->channel.fd();
  struct sigaction action{};
  action.sa_handler = note_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGTERM, SIGINT, SIGHUP}) ::sigaction(signal, &action, nullptr);
}

int Worker::stop_signal() { return noted_signal; }

}  // namespace muster
