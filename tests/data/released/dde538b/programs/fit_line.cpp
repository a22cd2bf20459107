// Fits a line to points that are spread over all the job's ranks. The same program is the entrypoint and the worker.
#include <iostream>
#include <muster/muster.hpp>

namespace {

constexpr int points = 1000;
constexpr int steps = 300;

// Of the mean squared error against y = 3x - 1, over this rank's points. The third value is the error itself.
std::vector<float> own_gradient(const std::vector<float>& line, int rank, int ranks) {
  std::vector<float> sums(3);
  for (int point = rank; point < points; point += ranks) {
    const float x = 2 * static_cast<float>(point) / points - 1;
    const float error = line[0] * x + line[1] - (3 * x - 1);
    sums[0] += 2 * error * x / points;
    sums[1] += 2 * error / points;
    sums[2] += error * error / points;
  }
  return sums;
}

void work() {
  muster::Worker worker;
  if (worker.rank() < 0) return;  // An evaluator.
  muster::Device device = worker.open_device(muster::DeviceChoice::automatic);
  const auto line = device.copy_of(std::vector<float>{static_cast<float>(worker.rank()), 0});
  const auto gradient = device.allocate<float>(3);
  const auto velocity = device.allocate<float>(2);
  device.broadcast(line.data(), 2);

  for (int step = 1; step <= steps; ++step) {
    device.upload(gradient.data(), own_gradient(device.download(line.data(), 2), worker.rank(), worker.world_size()));
    device.all_reduce(gradient.data(), 3);
    device.sgd({.learning_rate = 0.1F}, line.data(), gradient.data(), velocity.data(), 2);
    if (step % 100 == 0) worker.report_metrics(step, {{"loss", device.download(gradient.data(), 3)[2]}});
  }
  device.barrier();

  const std::vector<float> fitted = device.download(line.data(), 2);
  if (worker.rank() == 0) {
    std::cout << "slope " << fitted[0] << ", intercept " << fitted[1] << ", from " << worker.world_size()
              << " ranks on " << worker.topology().platform << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (!muster::Worker::available()) {
    std::cout << "this is " << muster::describe_replica().replica.name() << '\n' << std::flush;
    return muster::launch({.args = {argv + 1, argv + argc}, .forward_signals = true});
  }
  work();
  return 0;
} catch (const muster::Error& error) {
  std::cerr << error.what() << '\n';
  return error.status();
}
