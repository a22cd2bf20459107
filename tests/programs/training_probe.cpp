// Runs the trainer's own steps as a worker, and has rank 0 print what no user sees: the first step's summed gradient,
// the rows of each step, and the loss after 20 steps.   training_probe DATA BATCH_SIZE [cuda]
#include <iostream>

#include "base/wire.hpp"
#include "muster/json.hpp"
#include "trainer/loop/learner.hpp"

namespace muster::train {
namespace {

constexpr int steps = 20;

Json rows_of_step(Worker& worker, const Lanes& lanes, const std::vector<std::int32_t>& kept, int step) {
  const auto order = lanes.order(step / lanes.steps_per_epoch());
  const int within = step % lanes.steps_per_epoch();
  std::vector<std::int32_t> own(lanes.own_rows_in(within));
  for (std::size_t at = 0; at < own.size(); ++at)
    own[at] = kept[order[at + std::size_t{1} * within * lanes.own_lanes()]];
  Json rows = Json::array();
  for (const std::string& part : worker.all_gather(wire::encode(own))) {
    for (const std::int32_t row : wire::decode<std::vector<std::int32_t>>(part)) rows.push(row);
  }
  return rows;
}

void probe(const std::string& data, int batch_size, DeviceChoice choice) {
  Worker worker;
  Device device = worker.open_device(choice);
  Dataset dataset = load_dataset({.data = data}, {worker.rank(), worker.world_size(), batch_size, 1});
  Lanes lanes(batch_size, 1, worker.rank(), worker.world_size());
  std::vector<std::int32_t> kept;
  for (int row = 0; row < dataset.lanes.rows(); ++row) {
    if (lanes.deal()) kept.push_back(row);
  }
  // A bucket for each layer, as a large network has on a GPU.
  const Layers layers = mlp_layers({dataset.encoding.inputs()}, {32, 16, dataset.encoding.outputs()});
  const Architecture architecture{.layers = layers, .bucket_size = 1};
  const Schedule schedule;
  Learner learner(worker, device, dataset, architecture, schedule);
  learner.resume(initial_state(layers, 1));

  const std::vector<float> gradient = learner.gradient();
  Json rows = Json::array();
  for (int step = 0; step < steps; ++step) {
    rows.push(rows_of_step(worker, lanes, kept, step));
    learner.train(1);
    if (step == steps / 2 && worker.world_size() > 1) learner.resume(learner.parameters().state(learner.step()));
  }
  const Json result = Json::object({{"gradient", Json::array(std::vector<double>(gradient.begin(), gradient.end()))},
                                    {"rows", rows},
                                    {"loss", learner.evaluator().score().loss}});
  if (worker.rank() == 0) std::cout << "RESULT " << result.dump() << '\n';
}

}  // namespace
}  // namespace muster::train

int main(int argc, char** argv) try {
  if (argc < 3) throw muster::usage_error("usage: training_probe DATA BATCH_SIZE [cuda]");
  const auto device = argc > 3 ? muster::DeviceChoice::cuda : muster::DeviceChoice::automatic;
  muster::train::probe(argv[1], muster::integer_in("BATCH_SIZE", argv[2], 1, 1 << 20), device);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
