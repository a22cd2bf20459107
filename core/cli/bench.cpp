// All-reduce latency and bandwidth as nccl-tests defines them.
#include "base/format.hpp"
#include "cli/commands.hpp"
#include "cli/data_options.hpp"
#include "cli/job_options.hpp"
#include "muster/json.hpp"

namespace muster::cli {
namespace {

constexpr int smallest_bytes = 4;
constexpr int default_bytes = 64 << 20;

int read_largest(const Arguments& arguments) {
  return arguments.integer("max-bytes", default_bytes, smallest_bytes, 1 << 30);
}

// Small whole numbers, whose sums are exact in any order.
void check_sums(Device& device, const Buffer<float>& buffer, std::size_t count, std::size_t rank, std::size_t ranks) {
  constexpr std::size_t period = 7;
  std::vector<float> values(count);
  for (std::size_t at = 0; at < count; ++at) values[at] = static_cast<float>((at + rank) % period);
  device.upload(buffer.data(), values);
  device.all_reduce(buffer.data(), count);
  values = device.download(buffer.data(), count);
  std::array<float, period> sums{};
  for (std::size_t at = 0; at < period * ranks; ++at)
    sums[at % period] += static_cast<float>((at % period + at / period) % period);
  for (std::size_t at = 0; at < count; ++at) {
    if (values[at] != sums[at % period])
      throw failure("an all-reduce of ", count * sizeof(float), " bytes gave rank ", rank, " a wrong sum at value ",
                    at);
  }
}

// Zeros, since sums of sums would overflow.
double seconds_each(Device& device, const Buffer<float>& buffer, std::size_t count) {
  const auto repeats = std::clamp<std::size_t>((std::size_t{1} << 26U) / count, 10, 5000);
  device.upload(buffer.data(), std::vector<float>(count));
  for (std::size_t at = 0; at < repeats / 5; ++at) device.all_reduce(buffer.data(), count);
  device.barrier();
  const auto start = Clock::now();
  for (std::size_t at = 0; at < repeats; ++at) device.all_reduce(buffer.data(), count);
  device.wait();
  return seconds_since(start) / static_cast<double>(repeats);
}

void measure(Worker& worker, const Arguments& arguments) {
  const int ranks = worker.world_size();
  if (ranks < 2) throw usage_error("an all-reduce needs two ranks or more; use several nodes, or --procs-per-node");
  Device device = worker.open_device(read_device(arguments));
  const auto buffer = device.allocate<float>(read_largest(arguments) / sizeof(float));
  std::vector<Strings> rows = {{"BYTES", "TIME us", "ALGBW GB/s", "BUSBW GB/s"}};
  Json sizes = Json::array();
  for (std::size_t count = 1; count <= buffer.size(); count *= 4) {
    check_sums(device, buffer, count, worker.rank(), ranks);
    double seconds = 0;
    for (const std::string& own : worker.all_gather(Json(seconds_each(device, buffer, count)).text()))
      seconds += parse_number(own).value_or(0) / ranks;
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

int run(const Invocation& invocation) {
  if (!Worker::available()) {
    return launch_self("bench", invocation,
                       [](const Arguments& arguments, const Topology& /*topology*/, JobOptions& options) {
                         read_largest(arguments);
                         options.uses_gpus = read_device(arguments) != DeviceChoice::cpu;
                       });
  }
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
          own + job_options() + platform_options(),
          run};
}

}  // namespace muster::cli
