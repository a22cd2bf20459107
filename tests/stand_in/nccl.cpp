// NCCL in its non-blocking mode. In a collective, every rank sends its name for the call and its whole input to every
// other rank, and each then works out its own part of the result.
#include <nccl.h>

#include <chrono>
#include <cstring>
#include <fstream>
#include <set>
#include <thread>
#include <utility>

#include "device.hpp"
#include "hardware.hpp"
#include "memory.hpp"
#include "peers.hpp"
#include "settings.hpp"
#include "streams.hpp"

using muster::cat;
using stand_in::broken_rule;
using stand_in::Peers;

struct ncclComm {
  int rank;
  int size;
  Peers peers;
  /// The rest of the call that returned ncclInProgress. It is tried at each poll, until it returns true.
  std::function<bool()> unfinished_call;
  int polls = 0;
  ncclResult_t error = ncclSuccess;
  std::int64_t collectives = 0;
  bool is_exchanging = false;
  bool is_finalized = false;
  bool has_slow_link = false;
  /// Every queued or captured collective holds a copy.
  std::shared_ptr<bool> in_use = std::make_shared<bool>();
};

namespace {

// So that a caller who polls only once or twice is caught too.
constexpr int polls_before_progress = 3;

std::string last_error;

struct Collective {
  std::string name;
  const void* input;
  std::size_t input_bytes;
  void* output;
  std::size_t output_bytes;
  /// Gets the inputs by rank.
  std::function<void(const std::vector<std::string_view>&)> combine;
};

std::size_t size_of(ncclDataType_t type) {
  if (type != ncclFloat && type != ncclBfloat16) broken_rule("only floats and bf16 are imitated");
  return type == ncclFloat ? 4 : 2;
}

ncclResult_t begin_call(ncclComm_t communicator, std::function<bool()> rest) {
  if (communicator == nullptr || communicator->is_finalized) return ncclInvalidArgument;
  if (communicator->unfinished_call) broken_rule("NCCL was called before its last call had been polled to its end");
  if (communicator->error != ncclSuccess) return communicator->error;
  communicator->unfinished_call = std::move(rest);
  communicator->polls = 0;
  return ncclInProgress;
}

// Call it until it returns true. After an error it never does, as a real collective's kernel spins until the abort.
bool exchange_messages(ncclComm& communicator, const std::function<std::string()>& make_message) {
  if (communicator.error != ncclSuccess) return false;
  if (!communicator.is_exchanging) communicator.peers.begin_exchange(make_message());
  const Peers::Progress progress = communicator.peers.continue_exchange();
  communicator.is_exchanging = progress != Peers::Progress::done;
  if (progress == Peers::Progress::peer_lost) {
    communicator.error = ncclRemoteError;
    last_error = "socketProgress: Connection closed by remote peer";
  }
  return !communicator.is_exchanging;
}

// Its lines are the GPU, its host, and the state of its link to other hosts.
std::string greeting() {
  const char* link = stand_in::has_slow_link() ? "slow" : "fast";
  return cat(stand_in::gpu_identity(), "\nhost ", stand_in::variable("NCCL_HOSTID"), '\n', link);
}

void read_greetings(ncclComm& communicator) {
  std::set<std::string> hosts;
  bool has_slow_end = false;
  for (int rank = 0; rank < communicator.size; ++rank) {
    const muster::Strings lines = muster::split(communicator.peers.message_of(rank), "\n");
    hosts.insert(lines.at(1));
    if (lines.at(2) == "slow") has_slow_end = true;
    if (rank == communicator.rank || lines.at(0) != stand_in::gpu_identity()) continue;
    communicator.error = ncclInvalidUsage;
    last_error = cat("Duplicate GPU detected : rank ", communicator.rank, " and rank ", rank, " both on CUDA device 0");
  }
  communicator.has_slow_link = has_slow_end && hosts.size() > 1;
}

void write_debug_log() {
  const std::string file = stand_in::variable("NCCL_DEBUG_FILE");
  const std::string registers = stand_in::variable("NCCL_GRAPH_REGISTER");
  const std::string network = stand_in::variable("NCCL_NET");
  std::ofstream(file.empty() ? "/dev/stdout" : file, std::ios::app)
      << "NCCL INFO NCCL_GRAPH_REGISTER is " << (registers.empty() ? "unset" : registers) << '\n'
      << "NCCL INFO Using network " << (network.empty() ? "IB" : network) << '\n';
}

bool run_collective(ncclComm& communicator, const Collective& collective) {
  if (stand_in::setting("STAND_IN_NETWORK_FAILS_AT") == communicator.collectives + 1) {
    communicator.error = ncclSystemError;
    last_error = "the network failed, as STAND_IN_NETWORK_FAILS_AT asked";
  }
  const std::string title = cat(collective.name, " of ", collective.input_bytes, " bytes\n");
  const auto make_message = [&] {
    return title + std::string(static_cast<const char*>(collective.input), collective.input_bytes);
  };
  if (!exchange_messages(communicator, make_message)) return false;

  ++communicator.collectives;
  std::vector<std::string_view> inputs;
  for (int rank = 0; rank < communicator.size; ++rank) {
    const std::string_view message = communicator.peers.message_of(rank);
    if (!message.starts_with(title)) {
      broken_rule("collective ", communicator.collectives, " is ", muster::trim(title), " here, but ",
                  message.substr(0, message.find('\n')), " on rank ", rank);
    }
    inputs.push_back(message.substr(title.size()));
  }
  collective.combine(inputs);
  stand_in::spend_on_collective(collective.input_bytes, communicator.has_slow_link);
  return true;
}

// `own_part` is where NCCL wants the smaller buffer to be if it lies within the larger.
void refuse_misplaced_overlap(const Collective& collective, std::ptrdiff_t own_part) {
  const auto* input = static_cast<const char*>(collective.input);
  const auto* output = static_cast<const char*>(collective.output);
  const bool overlap = input < output + collective.output_bytes && output < input + collective.input_bytes;
  if (overlap && output - input != own_part) broken_rule(collective.name, " overlaps its buffers, but is not in place");
}

// The real kernel, too, is put on its stream only some time after the call has returned.
ncclResult_t begin_collective(ncclComm_t communicator, cudaStream_t stream, const Collective& collective) {
  if (!stand_in::gpu_can_reach(collective.input, collective.input_bytes) ||
      !stand_in::gpu_can_reach(collective.output, collective.output_bytes)) {
    return ncclInvalidArgument;
  }
  return begin_call(communicator, [=] {
    const auto work = [=, in_use = communicator->in_use] { return run_collective(*communicator, collective); };
    if (stand_in::enqueue_collective(stream, work) != cudaSuccess) communicator->error = ncclUnhandledCudaError;
    return true;
  });
}

void write_sums(const std::vector<std::string_view>& inputs, std::size_t first, std::size_t count, void* output) {
  std::vector<float> sums(count);
  std::vector<float> terms(count);
  for (const std::string_view input : inputs) {
    input.copy(reinterpret_cast<char*>(terms.data()), count * sizeof(float), first * sizeof(float));
    for (std::size_t at = 0; at < count; ++at) sums[at] += terms[at];
  }
  std::ranges::copy(sums, static_cast<float*>(output));
}

void refuse_if_in_use(const ncclComm& communicator, const char* caller) {
  if (communicator.in_use.use_count() > 1)
    broken_rule(caller, " would wait for ever: a graph or an open capture still refers to the communicator");
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSystemError:
      return "unhandled system error (run with NCCL_DEBUG=INFO for details)";
    case ncclInvalidUsage:
      return "invalid usage (run with NCCL_DEBUG=WARN for details)";
    case ncclRemoteError:
      return "remote process exited or there was a network error";
    default:
      return "refused by the stand-in";
  }
}

const char* ncclGetLastError(ncclComm_t) { return last_error.c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  cat("muster-stand-in-", ::getpid(), '-', now).copy(id->internal, sizeof id->internal - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* made, int size, ncclUniqueId id, int rank, ncclConfig_t* config) {
  if (config->blocking != 0) broken_rule("a blocking communicator would wait without a deadline");
  if (stand_in::variable("NCCL_DEBUG") == "INFO") write_debug_log();
  auto* communicator = new ncclComm{rank, size, Peers(id.internal, rank, size)};
  *made = communicator;
  return begin_call(communicator, [communicator] {
    if (!communicator->peers.connect() || !exchange_messages(*communicator, greeting)) return false;
    read_greetings(*communicator);
    return true;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* state) {
  std::function<bool()>& call = communicator->unfinished_call;
  if (call && ++communicator->polls >= polls_before_progress && call()) call = nullptr;
  *state = communicator->error;
  if (*state == ncclSuccess && call) *state = ncclInProgress;
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t communicator) {
  return begin_call(communicator, [communicator] {
    refuse_if_in_use(*communicator, "ncclCommFinalize");
    communicator->is_finalized = true;
    return true;
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  if (!communicator->is_finalized) broken_rule("ncclCommDestroy would finalize without a deadline");
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  while (stand_in::is_switched_on("STAND_IN_ABORT_HANGS")) std::this_thread::sleep_for(std::chrono::hours(1));
  stand_in::drop_everything();
  refuse_if_in_use(*communicator, "ncclCommAbort");
  delete communicator;
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
  if (type != ncclFloat || operation != ncclSum) broken_rule("only sums of floats are imitated");
  const std::size_t bytes = count * sizeof(float);
  const auto combine = [=](const auto& inputs) { write_sums(inputs, 0, count, output); };
  const Collective collective{"an all-reduce", input, bytes, output, bytes, combine};
  refuse_misplaced_overlap(collective, 0);
  return begin_collective(communicator, stream, collective);
}

ncclResult_t ncclReduceScatter(const void* input, void* output, std::size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream) {
  if (type != ncclFloat || operation != ncclSum) broken_rule("only sums of floats are imitated");
  const std::size_t bytes = count * sizeof(float);
  const auto combine = [=](const auto& inputs) { write_sums(inputs, communicator->rank * count, count, output); };
  const Collective collective{"a reduce-scatter", input, bytes * communicator->size, output, bytes, combine};
  refuse_misplaced_overlap(collective, bytes * communicator->rank);
  return begin_collective(communicator, stream, collective);
}

ncclResult_t ncclAllGather(const void* input, void* output, std::size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream) {
  const std::size_t bytes = count * size_of(type);
  const auto combine = [=](const auto& inputs) {
    auto* next = static_cast<char*>(output);
    for (const std::string_view part : inputs) next += part.copy(next, bytes);
  };
  const Collective collective{"an all-gather", input, bytes, output, bytes * communicator->size, combine};
  refuse_misplaced_overlap(collective, -static_cast<std::ptrdiff_t>(bytes) * communicator->rank);
  return begin_collective(communicator, stream, collective);
}

ncclResult_t ncclBroadcast(const void* input, void* output, std::size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream) {
  const std::size_t bytes = count * size_of(type);
  const auto combine = [=](const auto& inputs) { inputs.at(root).copy(static_cast<char*>(output), bytes); };
  const Collective collective{cat("a broadcast from rank ", root), input, bytes, output, bytes, combine};
  refuse_misplaced_overlap(collective, 0);
  return begin_collective(communicator, stream, collective);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,readability-named-parameter)
