#include "trainer/loop/evaluator.hpp"

#include "base/wire.hpp"

namespace muster::train {
namespace {

constexpr std::size_t most_weighed_columns = 2048;

std::vector<float> labels_of(const Rows& rows) {
  std::vector<float> labels;
  for (const std::vector<float>& chunk : rows.chunks) {
    for (std::size_t end = rows.width; end <= chunk.size(); end += rows.width) labels.push_back(chunk[end - 1]);
  }
  return labels;
}

// A wider table gets fewer rows, since it takes more passes and each costs more.
std::vector<float> sample_for_importances(const Dataset& dataset) {
  constexpr std::size_t cells = 1 << 15;
  const std::size_t columns = dataset.encoding.columns.size();
  if (columns == 0 || columns > most_weighed_columns) return {};
  std::vector<float> values;
  for (const std::span<const float> row : dataset.held_out.sample(std::min<std::size_t>(cells / columns, 2048)))
    values.insert(values.end(), row.begin(), row.end());
  return values;
}

}  // namespace

Evaluator::Evaluator(Worker& worker, Device& device, Network& network, Dataset& dataset)
    : worker_(worker),
      device_(device),
      network_(network),
      encoding_(dataset.encoding),
      all_rows_(dataset.held_out_rows),
      width_(dataset.held_out.width),
      labels_(labels_of(dataset.held_out)),
      sample_(sample_for_importances(dataset)),
      sample_on_device_(device.allocate<float>(sample_.size())),
      totals_(device.allocate<backend::LossTotals>(1)),
      rows_(device, dataset.held_out) {}

backend::LossTotals Evaluator::own_totals(const float* table, std::size_t rows, ClassTally* classes) {
  device_.upload(totals_.data(), {backend::LossTotals{}});
  for (std::size_t first = 0; first < rows; first += batch_rows) {
    const std::size_t count = std::min<std::size_t>(batch_rows, rows - first);
    network_.forward(
        {.table = table + first * width_, .stored_width = static_cast<int>(width_), .rows = static_cast<int>(count)});
    if (classes != nullptr) {
      const std::vector<float> logits = network_.outputs();
      const std::size_t each = encoding_.outputs();
      for (std::size_t row = 0; row < count; ++row)
        classes->add(std::span(logits).subspan(row * each, each), static_cast<std::size_t>(labels_[first + row]));
    }
    network_.score(/*scale=*/0, totals_.data());
  }
  return device_.download(totals_.data(), 1).front();
}

std::vector<float> Evaluator::sum_over_ranks(const std::vector<float>& own) {
  const Buffer<float> buffer = device_.copy_of(own);
  device_.all_reduce(buffer.data(), own.size());
  return device_.download(buffer.data(), own.size());
}

Score Evaluator::score() {
  Score score;
  if (!encoding_.is_regression()) score.classes.emplace(encoding_.outputs());
  const backend::LossTotals own =
      own_totals(rows_.table.rows, labels_.size(), score.classes ? &*score.classes : nullptr);
  if (score.classes) score.classes->counts() = sum_over_ranks(score.classes->counts());
  double squares = 0;
  for (const double label : labels_) squares += label * label;

  // These travel as doubles through the replicas, since a float cannot count more than 2^24 rows exactly.
  for (const std::string& message : worker_.all_gather(wire::encode(std::vector{own.loss, own.correct, squares}))) {
    const auto totals = wire::decode<std::vector<double>>(message);
    score.loss += totals.at(0);
    score.accuracy += totals.at(1);
    score.trivial_loss += totals.at(2);
  }
  for (double* sum : {&score.loss, &score.accuracy, &score.trivial_loss}) *sum /= all_rows_;
  return score;
}

double Evaluator::sample_loss(const std::vector<float>& sample) {
  device_.upload(sample_on_device_.data(), sample);
  return own_totals(sample_on_device_.data(), sample.size() / width_, /*classes=*/nullptr).loss;
}

// The sample is in a random order, so giving each row the next one's cell shuffles a column. The parts of a date have
// one name, and move together.
Importances Evaluator::importances() {
  const std::vector<Column>& columns = encoding_.columns;
  if (columns.empty() || columns.size() > most_weighed_columns) return {};
  const double usual_loss = sample_loss(sample_);
  Strings names;
  std::vector<float> rises;
  for (std::size_t column = 0; column < columns.size();) {
    names.push_back(columns[column].name);
    std::vector<float> shuffled = sample_;
    for (; column < columns.size() && columns[column].name == names.back(); ++column) {
      for (std::size_t at = column; at < sample_.size(); at += width_)
        shuffled[at] = sample_[(at + width_) % sample_.size()];
    }
    rises.push_back(static_cast<float>(sample_loss(shuffled) - usual_loss));
  }
  const std::size_t own_rows = sample_.size() / width_;
  rises.push_back(static_cast<float>(own_rows));
  rises = sum_over_ranks(rises);

  Importances importances;
  for (std::size_t at = 0; at < names.size(); ++at) importances.emplace_back(names[at], rises[at] / rises.back());
  std::ranges::stable_sort(importances, std::greater{}, &Importances::value_type::second);
  return importances;
}

}  // namespace muster::train
