#include <sched.h>

#include "base/format.hpp"
#include "probes/exact_product.hpp"
#include "probes/probes.hpp"
#include "process/resources.hpp"

namespace muster::preflight {
namespace {

using backend::Table;

constexpr std::size_t fewest_batches = 20;
constexpr double seconds_of_a_gpus_batch = 0.1;
constexpr double seconds_of_a_cores_batch = 0.01;

// The line is such as "model name	: AMD EPYC 7B13".
std::string processor_name() {
  for (const std::string& line : split(read_file("/proc/cpuinfo").value_or(""), "\n")) {
    if (line.starts_with("model name")) return split(line, ":").back();
  }
  return "CPU";
}

void move_to_core(int core) {
  cpu_set_t only{};
  CPU_SET(core, &only);
  ::sched_setaffinity(0, sizeof only, &only);
}

class Multiplier {
 public:
  explicit Multiplier(const Task& task)
      : device_(open_device(task)),
        traits_(backend_of(device_).traits()),
        product_(traits_.busy_side),
        a_(device_.allocate<float>(product_.a().size())),
        b_(device_.allocate<float>(product_.b().size())),
        result_(device_.allocate<float>(product_.a().size())) {
    backend_of(device_).call(&Table::use_precision, traits_.usual_precision);
    load(product_.a(), a_);
    load(product_.b(), b_);
  }

  [[nodiscard]] std::string model() const { return traits_.model; }
  [[nodiscard]] double flops_of_one() const { return 2 * std::pow(traits_.busy_side, 3); }

  /// By the device's clock. It is the product for a layer's dw, the one whose result is in floats in every precision.
  double seconds_each(int repeats) {
    const backend::DenseShape shape{traits_.busy_side, traits_.busy_side, traits_.busy_side};
    const backend::DenseGradients gradients{.dy = a_.data(), .dw = result_.data()};
    backend::Instance& instance = backend_of(device_);
    device_.upload(result_.data(), product_.a());  // A product that writes nothing must not pass on an earlier result.
    const double start = instance.read_clock();
    for (int repeat = 0; repeat < repeats; ++repeat)
      instance.call(&Table::dense_backward, shape, b_.data(), /*w=*/nullptr, gradients);
    return (instance.read_clock() - start) / repeats;
  }

  /// Of the last product. The host checks it, since the device is not to be trusted.
  int count_wrong_rows() { return product_.count_wrong_rows(device_.download(result_.data(), result_.size())); }

 private:
  void load(const std::vector<float>& values, const Buffer<float>& operand) {
    device_.upload(result_.data(), values);
    backend_of(device_).call(&Table::round, result_.data(), operand.data(), values.size());
  }

  Device device_;
  backend::Traits traits_;
  ExactProduct product_;
  Buffer<float> a_;
  Buffer<float> b_;
  Buffer<float> result_;
};

}  // namespace

// The rate is that of the best batch in the second half. A GPU that throttles has begun to by then, and a moment's
// disturbance does not count. On a CPU each batch runs on another core, since cores go bad one by one.
Reading test_products(const Request& request) {
  constexpr double most_repeats = 10000;
  const bool is_cpu = request.task.gpu == cpu;
  Multiplier multiplier(request.task);
  Reading reading{.model = is_cpu ? cat(processor_name(), ", ", multiplier.model()) : multiplier.model()};
  multiplier.seconds_each(1);  // The first one also loads its kernel.
  const double seconds_of_a_batch = is_cpu ? seconds_of_a_cores_batch : seconds_of_a_gpus_batch;
  const auto repeats = static_cast<int>(std::clamp(seconds_of_a_batch / multiplier.seconds_each(1), 1.0, most_repeats));

  const std::vector<int> cores = is_cpu ? allowed_cpus() : std::vector<int>{};
  const std::size_t batches = std::max(fewest_batches, cores.size());
  for (std::size_t batch = 0; batch < batches; ++batch) {
    if (!cores.empty()) move_to_core(cores[batch % cores.size()]);
    const double rate = multiplier.flops_of_one() / multiplier.seconds_each(repeats);
    if (batch >= batches / 2) reading.rate = std::max(reading.rate, rate);
    if (const int wrong = multiplier.count_wrong_rows(); wrong > 0) {
      reading.fault = Fault::wrong_result;
      reading.error = cat("in ", count_of(wrong, "row"), " of a product");
      if (is_cpu) reading.error += cat(", on core ", ::sched_getcpu());
      break;
    }
  }
  return reading;
}

}  // namespace muster::preflight
