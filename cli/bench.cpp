// All-reduce latency and bandwidth as nccl-tests defines them.
#include "base/format.hpp"
#include "cli/commands.hpp"
#include "cli/data_options.hpp"
#include "cli/job_options.hpp"
#include "cli/launcher.hpp"
#include "muster/json.hpp"
#include "worker/backend_instance.hpp"
#include "worker/checked_sums.hpp"

namespace muster::cli {
namespace {

constexpr int smallest_bytes = 4;
constexpr int default_bytes = 64 << 20;

int read_largest(const Arguments& arguments) {
  return arguments.integer("max-bytes", default_bytes, smallest_bytes, 1 << 30);
}

double mean_over_ranks(Worker& worker, double own) {
  double sum = 0;
  for (const std::string& value : worker.all_gather(Json(own).text())) sum += parse_number(value).value_or(0);
  return sum / worker.world_size();
}

// Repeats one all-reduce. On a GPU the repeats are replayed from a graph: NCCL starts a thread for each call that is
// not, and that takes several times as long as a small all-reduce.
class Repeater {
 public:
  static constexpr int group_size = 5;

  Repeater(Device& device, float* data, std::size_t count) : device_(device), data_(data), count_(count) {
    backend_of(device).call(&backend::Table::begin_recording, &is_recorded_);
    if (!is_recorded_) return;
    call_directly(group_size);
    backend_of(device).call(&backend::Table::end_recording);
  }

  /// The seconds that each all-reduce of so many groups takes on this rank.
  double time(int groups) {
    device_.barrier();
    const auto start = Clock::now();
    if (is_recorded_) {
      backend_of(device_).call(&backend::Table::replay, groups);
    } else {
      call_directly(groups * group_size);
    }
    device_.wait();
    return seconds_since(start) / (groups * group_size);
  }

 private:
  void call_directly(int times) {
    for (int time = 0; time < times; ++time) device_.all_reduce(data_, count_);
  }

  Device& device_;
  float* data_;
  std::size_t count_;
  bool is_recorded_ = false;
};

// The repeats are bounded in bytes and in time, since ranks that share a GPU or a core take milliseconds for each.
double seconds_each(Worker& worker, Device& device, const Buffer<float>& buffer, std::size_t count) {
  constexpr double most_values = 1 << 26;
  constexpr double most_repeats = 5000;
  constexpr double most_seconds = 0.5;
  device.upload(buffer.data(), std::vector<float>(count));  // Zeros, since sums of sums would overflow.
  Repeater repeater(device, buffer.data(), count);
  repeater.time(1);  // A graph's first launch also loads it.
  const double estimate = mean_over_ranks(worker, repeater.time(1));
  const double repeats = std::min({most_values / static_cast<double>(count), most_repeats, most_seconds / estimate});
  const int groups = std::max(2, static_cast<int>(repeats) / Repeater::group_size);
  repeater.time(std::max(1, groups / 5));  // A warm-up.
  return mean_over_ranks(worker, repeater.time(groups));
}

void measure(Worker& worker, const Arguments& arguments) {
  const int ranks = worker.world_size();
  if (ranks < 2) throw usage_error("an all-reduce needs two ranks or more; use several nodes, or --procs-per-node");
  backend::avoid_graph_registration();
  Device device = worker.open_device(read_device(arguments));
  const auto buffer = device.allocate<float>(read_largest(arguments) / sizeof(float));
  std::vector<Strings> rows = {{"BYTES", "TIME us", "ALGBW GB/s", "BUSBW GB/s"}};
  Json sizes = Json::array();
  for (std::size_t count = 1; count <= buffer.size(); count *= 4) {
    if (const auto wrong = find_wrong_sum(device, buffer.data(), count, worker.rank(), ranks)) {
      throw failure("an all-reduce of ", count * sizeof(float), " bytes gave rank ", worker.rank(),
                    " a wrong sum at value ", *wrong);
    }
    const double seconds = seconds_each(worker, device, buffer, count);
    const std::size_t bytes = count * sizeof(float);
    const double algorithm = static_cast<double>(bytes) / seconds / 1e9;
    const double bus = algorithm * 2 * (ranks - 1) / ranks;
    rows.push_back({cat(bytes), fixed(seconds * 1e6, 2), fixed(algorithm, 3), fixed(bus, 3)});
    sizes.push(
        Json::object({{"bytes", bytes}, {"seconds", seconds}, {"algbw_gb_per_s", algorithm}, {"busbw_gb_per_s", bus}}));
  }
  if (worker.rank() != 0) return;
  print(arguments.flag("json")
            ? Json::object({{"schema", 1}, {"world_size", ranks}, {"device", device.kind()}, {"sizes", sizes}}).dump() +
                  '\n'
            : cat("checked all-reduce of floats over ", ranks, " ranks on ", device.description(), '\n', table(rows)));
}

int run_bench(const Invocation& invocation) {
  if (!Worker::available()) {
    return launch_self("bench", invocation,
                       [](const Arguments& arguments, const Topology& /*topology*/, JobOptions& options) {
                         read_largest(arguments);
                         options.uses_gpus = read_device(arguments) != DeviceChoice::cpu;
                       });
  }
  refuse_if_under_launcher("bench", invocation.env);
  Worker worker;
  if (worker.rank() >= 0) measure(worker, invocation.parse());
  return 0;
}

}  // namespace

Subcommand bench_command() {
  const Options own = {{"max-bytes", "N", "the largest size (default 64 MiB); they go up from 4 by fours"},
                       {"json", "", "print JSON, for programs"},
                       device_option()};
  return {"bench",
          "Measure all-reduce latency and bus bandwidth over the job's ranks",
          "[options]",
          {"muster bench --procs-per-node 2"},
          with_variables(own) + job_options() + platform_options(),
          run_bench};
}

}  // namespace muster::cli
