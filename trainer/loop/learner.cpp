#include "trainer/loop/learner.hpp"

#include "base/seeded.hpp"
#include "worker/backend_instance.hpp"

namespace muster::train {

using backend::Table;

Learner::Learner(Worker& worker, Device& device, Dataset& dataset, const Architecture& architecture,
                 const Schedule& schedule)
    : device_(device),
      dataset_(dataset),
      schedule_(schedule),
      network_(device, architecture, std::max(dataset.lanes.own_rows_in(0), Evaluator::batch_rows), worker.rank(),
               worker.world_size()),
      cursor_(device.allocate<std::int32_t>(1)),
      order_(device.allocate<std::int32_t>(dataset.lanes.own_rows())),
      rates_(device.allocate<backend::Rates>(dataset.lanes.steps_per_epoch())),
      seeds_(device.allocate<std::uint32_t>(dataset.lanes.steps_per_epoch())),
      totals_(device.allocate<backend::LossTotals>(1)),
      training_(device, dataset.training),
      evaluator_(worker, device, network_, dataset) {}

void Learner::resume(const TrainingState& state) {
  step_ = state.step;
  prepared_epoch_ = -1;
  next_order_ = {};
  network_.parameters().load_state(state);
}

// Uploads the order, the rates and the seeds of the current epoch, unless they are on the device already.
void Learner::prepare_epoch() {
  const int steps = dataset_.lanes.steps_per_epoch();
  const auto epoch = static_cast<int>(step_ / steps);
  if (epoch == prepared_epoch_) return;
  prepared_epoch_ = epoch;
  std::vector<backend::Rates> rates(steps);
  std::vector<std::uint32_t> seeds(steps);
  Seeded random({dataset_.lanes.seed(), Seeded::dropping, static_cast<std::uint64_t>(epoch)});
  for (int at = 0; at < steps; ++at) {
    rates[at] = schedule_.rates(std::int64_t{epoch} * steps + at);
    seeds[at] = static_cast<std::uint32_t>(random.next());
  }
  device_.upload(rates_.data(), rates);
  device_.upload(seeds_.data(), seeds);
  device_.upload(order_.data(), next_order_.valid() ? next_order_.get() : dataset_.lanes.order(epoch));
  // A GPU would stand idle while the host shuffles, so the next epoch's order is made while this one runs.
  if (device_.kind() != "cpu") next_order_ = std::async(std::launch::async, &Lanes::order, &dataset_.lanes, epoch + 1);
  device_.upload(cursor_.data(), {step_in_epoch()});
}

void Learner::enqueue_step(int rows, bool updates) {
  network_.forward({.table = training_.table.rows,
                    .stored_width = dataset_.encoding.stored_width(),
                    .order = order_.data(),
                    .cursor = cursor_.data(),
                    .stride = dataset_.lanes.own_lanes(),
                    .rows = rows,
                    .step_seeds = seeds_.data()});
  // Even an epoch's short last step divides by the full batch size, so that every row weighs the same.
  const float scale = 1.0F / static_cast<float>(dataset_.lanes.batch_size());
  network_.score(scale, totals_.data());
  const backend::Update optimizer{.rule = schedule_.rule(), .schedule = rates_.data(), .cursor = cursor_.data()};
  network_.backward(updates ? &optimizer : nullptr);
  if (updates) backend_of(device_).call(&Table::finish_step, cursor_.data());
}

void Learner::try_to_record_step() {
  tried_to_record_ = true;
  backend_of(device_).call(&Table::begin_recording, &recorded_);
  if (!recorded_) return;
  enqueue_step(dataset_.lanes.own_lanes(), /*updates=*/true);
  backend_of(device_).call(&Table::end_recording);
}

void Learner::enqueue_full_steps(int count) {
  int remaining = count;
  while (remaining > 0 && !recorded_) {
    enqueue_step(dataset_.lanes.own_lanes(), /*updates=*/true);
    --remaining;
    if (!tried_to_record_) try_to_record_step();
  }
  if (remaining > 0) backend_of(device_).call(&Table::replay, remaining);
}

void Learner::train(int steps) {
  prepare_epoch();
  const int first = step_in_epoch();
  const int full = std::min(steps, dataset_.lanes.full_steps() - first);
  enqueue_full_steps(full);
  if (full < steps) enqueue_step(dataset_.lanes.own_rows_in(first + full), /*updates=*/true);
  step_ += steps;
}

std::vector<float> Learner::gradient() {
  prepare_epoch();
  enqueue_step(dataset_.lanes.own_rows_in(step_in_epoch()), /*updates=*/false);
  return network_.parameters().summed_gradient();
}

double Learner::take_loss() {
  const double loss = device_.download(totals_.data(), 1).front().loss;
  device_.upload(totals_.data(), {backend::LossTotals{}});
  return loss;
}

}  // namespace muster::train
