#include "probes/probes.hpp"
#include "worker/checked_sums.hpp"

namespace muster::preflight {
namespace {

// NCCL tells its network only in its debug log.
void keep_debug_log(const std::string& file) {
  const StringMap variables = {{"NCCL_DEBUG", "INFO"}, {"NCCL_DEBUG_SUBSYS", "INIT,NET"}, {"NCCL_DEBUG_FILE", file}};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started
  for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), /*replace=*/1);
}

bool leaves_rdma_idle(const std::string& debug_log) {
  const bool uses_sockets = contains(read_file(debug_log).value_or(""), "Using network Socket");
  return uses_sockets && !entries_like("/sys/class/infiniband", "*").empty();
}

void meet(backend::Instance& gpu, const Task& task, const Announce& announce) {
  backend::MeetingId id{};
  if (task.rank == 0) {
    gpu.call(&backend::Table::make_id, &id);
    announce({id.bytes, sizeof id.bytes});
  } else {
    task.meeting.copy(id.bytes, sizeof id.bytes);
  }
  gpu.call(&backend::Table::connect, &id);
}

// The counts are fixed, since all ranks must make the same calls.
double best_seconds_each(Device& device, const Buffer<float>& buffer) {
  constexpr int batches = 4;
  constexpr int repeats = 3;
  double best = HUGE_VAL;
  for (int batch = 0; batch < batches; ++batch) {
    const double start = backend_of(device).read_clock();
    for (int repeat = 0; repeat < repeats; ++repeat) device.all_reduce(buffer.data(), buffer.size());
    best = std::min(best, (backend_of(device).read_clock() - start) / repeats);
  }
  return best;
}

// Two nodes may have GPUs of different sizes, and must still agree on a count.
std::size_t agree_on_count(Device& device, const Task& task) {
  const auto side = static_cast<float>(backend_of(device).traits().busy_side);
  const Buffer<float> sides = device.copy_of(std::vector<float>(task.size, side));
  device.all_gather(sides.data(), 1);
  const float shortest = std::ranges::min(device.download(sides.data(), sides.size()));
  return static_cast<std::size_t>(shortest * shortest);
}

}  // namespace

// The rate is the bus bandwidth, as nccl-tests defines it.
Reading test_all_reduce(const Request& request, const Announce& announce) {
  const Task& task = request.task;
  keep_debug_log(request.log_file);
  Device device(open_device(task));
  meet(backend_of(device), task, announce);
  const Buffer<float> buffer = device.allocate<float>(agree_on_count(device, task));

  Reading reading{.model = backend_of(device).traits().model};
  if (find_wrong_sum(device, buffer.data(), buffer.size(), task.rank, task.size)) {
    reading.fault = Fault::wrong_result;
    reading.error = "in an all-reduce";
  }
  // It goes on even then, since a rank that left would give the others an error of their own to report.
  const auto bytes = static_cast<double>(buffer.size() * sizeof(float));
  reading.rate = bytes / best_seconds_each(device, buffer) * 2 * (task.size - 1) / task.size;
  reading.leaves_rdma_idle = task.test == Test::gpu_link && leaves_rdma_idle(request.log_file);
  return reading;
}

}  // namespace muster::preflight
