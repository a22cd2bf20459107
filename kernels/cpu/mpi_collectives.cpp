#include "cpu/mpi_collectives.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>
#include <thread>

#include "cpu/loops.hpp"
#include "failure.hpp"

namespace muster::backend::cpu {
namespace {

void check(int result, const char* call) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  throw failure(call, " failed: ", text.data());
}

int as_count(std::size_t count) {
  if (count > std::numeric_limits<int>::max()) throw failure("MPI cannot send ", count, " values at once");
  return static_cast<int>(count);
}

struct FinalizeContext {
  MPI_Comm
      communicator;  // a private one, so that the barrier cannot be matched with a collective that another rank is in
  std::chrono::milliseconds timeout;
  pid_t rank_process = ::getpid();  // A forked child inherits the exit handler, but must not run it.
};

// Returns whether all ranks reached the barrier in time.
bool barrier_with_timeout(MPI_Comm communicator, std::chrono::milliseconds timeout) {
  constexpr std::chrono::microseconds poll_interval{200};
  MPI_Request barrier = MPI_REQUEST_NULL;
  MPI_Ibarrier(communicator, &barrier);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (true) {
    int done = 0;
    const int result = MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
    if (done != 0) return true;
    if (result != MPI_SUCCESS || std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(poll_interval);
  }
}

// MPI_Finalize waits for all ranks without a deadline, so it is called only when they are known to come. That is why
// this is an exit handler: only the exit status tells a rank that has finished from one that is failing while the
// others still train. A rank that exits without finalising fails the job, and is named as the cause.
void finalize_at_exit(int status, void* argument) {
  const auto& context = *static_cast<FinalizeContext*>(argument);
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (status != 0 || finalized != 0 || ::getpid() != context.rank_process) return;
  if (barrier_with_timeout(context.communicator, context.timeout)) MPI_Finalize();
}

int ranks_on_this_machine(MPI_Comm world) {
  MPI_Comm machine = MPI_COMM_NULL;
  check(MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine), "MPI_Comm_split_type");
  int size = 0;
  MPI_Comm_size(machine, &size);
  MPI_Comm_free(&machine);
  return size;
}

}  // namespace

void MpiCollectives::connect(const MeetingId* /*id*/) {
  int initialised = 0;
  int provided = 0;
  check(MPI_Initialized(&initialised), "MPI_Initialized");
  // Above the lowest thread level Open MPI takes locks, which make a small all-reduce take half as long again.
  const int level = has_threads_ ? MPI_THREAD_FUNNELED : MPI_THREAD_SINGLE;
  if (initialised == 0) check(MPI_Init_thread(nullptr, nullptr, level, &provided), "MPI_Init");
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank != rank_ || size != size_)
    throw failure("MPI made this rank ", rank, " of ", size, ", but it is ", rank_, " of ", size_);
  check(MPI_Comm_dup(MPI_COMM_WORLD, &world_), "MPI_Comm_dup");
  MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN);
  is_on_one_machine_ = ranks_on_this_machine(world_) == size_;
  if (initialised != 0) return;  // The program started MPI itself, so it also ends it.
  static FinalizeContext context{MPI_COMM_NULL, timeout_};
  check(MPI_Comm_dup(world_, &context.communicator), "MPI_Comm_dup");
  ::on_exit(finalize_at_exit, &context);
}

void MpiCollectives::all_reduce(float* data, std::size_t count) const {
  if (size_ > 1) check(MPI_Allreduce(MPI_IN_PLACE, data, as_count(count), MPI_FLOAT, MPI_SUM, world_), "MPI_Allreduce");
}

// In round d, each rank sends the rank d places after it that rank's shard, and adds what it gets from the rank d
// places before it to its own. MPI_Reduce_scatter would first copy the whole of `data` into fresh memory.
void MpiCollectives::reduce_scatter(float* data, std::size_t shard) {
  if (size_ > 1 && received_.size() < shard) received_.resize(shard);
  for (int distance = 1; distance < size_; ++distance) {
    const int to = (rank_ + distance) % size_;
    const int from = (rank_ + size_ - distance) % size_;
    const int count = as_count(shard);
    const int result = MPI_Sendrecv(data + to * shard, count, MPI_FLOAT, to, 0, received_.data(), count, MPI_FLOAT,
                                    from, 0, world_, MPI_STATUS_IGNORE);
    check(result, "MPI_Sendrecv");
    add_to(data + rank_ * shard, received_.data(), shard);
  }
}

void MpiCollectives::all_gather(float* data, std::size_t shard) const {
  if (size_ > 1)
    check(MPI_Allgather(MPI_IN_PLACE, 0, MPI_FLOAT, data, as_count(shard), MPI_FLOAT, world_), "MPI_Allgather");
}

void MpiCollectives::all_gather_bytes(void* data, std::size_t shard) const {
  check(MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, data, as_count(shard), MPI_BYTE, world_), "MPI_Allgather");
}

void MpiCollectives::barrier() const { check(MPI_Barrier(world_), "MPI_Barrier"); }

void MpiCollectives::broadcast(float* data, std::size_t count) const {
  if (size_ > 1) check(MPI_Bcast(data, as_count(count), MPI_FLOAT, 0, world_), "MPI_Bcast");
}

}  // namespace muster::backend::cpu
