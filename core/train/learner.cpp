#include "train/learner.hpp"

#include <numeric>

#include "base/wire.hpp"

namespace muster::train {
namespace {

constexpr int evaluation_rows = 256;

}  // namespace

Learner::Learner(Worker& worker, Device& device, Dataset dataset, const std::vector<int>& widths)
    : worker_(worker),
      device_(device),
      lanes_(std::move(dataset.lanes)),
      features_(dataset.features),
      held_out_rows_(dataset.held_out_rows),
      most_rows_(std::max(lanes_.own_lanes(), evaluation_rows)),
      network_(device, widths, most_rows_, worker.rank(), worker.world_size()),
      training_(move_to_device(dataset.training)),
      held_out_(move_to_device(dataset.held_out)),
      order_(device.allocate<std::int32_t>(lanes_.own_rows().size())),
      training_totals_(device.allocate<LossTotals>(1)),
      held_out_totals_(device.allocate<LossTotals>(1)) {
  std::vector<std::int32_t> in_order(held_out_.labels.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  held_out_order_ = device.copy_of(in_order);
}

Learner::DeviceRows Learner::move_to_device(Rows& rows) {
  const Rows moved = std::move(rows);
  return {device_.copy_of(moved.features), device_.copy_of(moved.labels)};
}

void Learner::load_batch(const DeviceRows& from, const std::int32_t* positions, int count) {
  device_.gather_rows(network_.inputs(), from.features.data(), positions, count, features_);
  device_.gather_rows(network_.labels(), from.labels.data(), positions, count, 1);
}

void Learner::backpropagate() {
  const auto epoch = static_cast<int>(network_.step() / lanes_.steps_per_epoch());
  const auto step = static_cast<int>(network_.step() % lanes_.steps_per_epoch());
  if (std::exchange(ordered_epoch_, epoch) != epoch) device_.upload(order_.data(), lanes_.order(epoch));
  const int rows = lanes_.own_rows_in(step);
  load_batch(training_, order_.data() + std::size_t{1} * step * lanes_.own_lanes(), rows);
  // By the full batch size in an epoch's short last step too, so that every row weighs the same.
  network_.backpropagate(rows, 1.0F / static_cast<float>(lanes_.batch_size()), training_totals_.data());
}

LossTotals Learner::take(const Buffer<LossTotals>& totals) {
  const LossTotals taken = device_.download(totals.data(), 1).front();
  device_.upload(totals.data(), {LossTotals{}});
  return taken;
}

double Learner::take_loss() { return take(training_totals_).loss; }

Score Learner::evaluate() {
  const auto own_rows = static_cast<int>(held_out_order_.size());
  for (int first = 0; first < own_rows; first += most_rows_) {
    const int rows = std::min(most_rows_, own_rows - first);
    load_batch(held_out_, held_out_order_.data() + first, rows);
    network_.evaluate(rows, held_out_totals_.data());
  }
  // Over the channel: the device's collectives sum floats, which cannot count a large set exactly.
  const LossTotals own = take(held_out_totals_);
  LossTotals all{};
  for (const std::string& bytes : worker_.all_gather(wire::encode(std::vector{own.loss, own.correct}))) {
    const auto totals = wire::decode<std::vector<double>>(bytes);
    all = {all.loss + totals.at(0), all.correct + totals.at(1)};
  }
  return {all.loss / held_out_rows_, all.correct / held_out_rows_};
}

}  // namespace muster::train
