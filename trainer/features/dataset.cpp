#include "trainer/features/dataset.hpp"

#include "base/seeded.hpp"
#include "muster/error.hpp"
#include "trainer/tables/table_files.hpp"

namespace muster::train {

std::span<float> Rows::add() {
  constexpr std::size_t chunk_values = std::size_t{1} << 20U;
  if (chunks.empty() || chunks.back().size() + width > chunks.back().capacity()) {
    chunks.emplace_back();
    chunks.back().reserve(std::max(chunk_values, width));
  }
  ++count;
  chunks.back().resize(chunks.back().size() + width);
  return std::span(chunks.back()).last(width);
}

std::vector<std::span<const float>> Rows::sample(std::size_t most) const {
  std::vector<std::int32_t> chosen(std::min(most, count));
  for (std::size_t at = 0; at < chosen.size(); ++at) chosen[at] = static_cast<std::int32_t>(at * count / chosen.size());
  Seeded({Seeded::sampling}).shuffle(chosen);
  std::vector<std::span<const float>> rows;
  for (const std::size_t row : chosen) {
    const std::size_t rows_of_a_chunk = chunks.front().size() / width;
    rows.push_back(std::span(chunks[row / rows_of_a_chunk]).subspan(row % rows_of_a_chunk * width, width));
  }
  return rows;
}

RowSplitter::RowSplitter(Dataset& dataset, const Share& share, double holdout)
    : dataset_(dataset), share_(share), holdout_(holdout) {
  dataset.training.width = dataset.encoding.stored_width();
  dataset.held_out.width = dataset.encoding.stored_width();
}

// The rows are cut into strata of 1 / holdout, and one row of each is held out at random: at 0.1, one of rows 0 to 9,
// one of rows 10 to 19, and so on. That covers a sorted file evenly, and unlike taking every tenth row it cannot fall
// into step with a periodic one. The choice ignores --seed, so that runs with different seeds can be compared.
bool RowSplitter::holds_out_next_row() {
  if (holdout_ == 0) return false;
  if (chosen_ < row_) {
    const auto begin = std::llround(static_cast<double>(strata_) / holdout_);
    ++strata_;
    const auto end = std::llround(static_cast<double>(strata_) / holdout_);
    Seeded random({Seeded::holding_out, static_cast<std::uint64_t>(strata_)});
    chosen_ = begin + static_cast<std::int64_t>(random.next() % (end - begin));
  }
  const bool is_chosen = row_ == chosen_;
  ++row_;
  return is_chosen;
}

RowSplitter::Placement RowSplitter::place(bool from_validation) {
  if (std::int64_t{dataset_.lanes.rows()} + dataset_.held_out_rows >= tables::most_rows)
    throw input_error("the data has more than ", tables::most_rows, " rows");
  Placement placement{.held_out = true};
  if (!from_validation) placement.held_out = holds_out_next_row();
  if (placement.held_out) {
    const bool is_own = dataset_.held_out_rows % share_.world_size == share_.rank;
    ++dataset_.held_out_rows;
    if (is_own) placement.values = dataset_.held_out.add();
  } else {
    const bool is_own = dataset_.lanes.deal();
    if (is_own) placement.values = dataset_.training.add();
  }
  return placement;
}

Dataset load_dataset(const DataOptions& options, const Share& share) {
  Dataset dataset{.lanes = Lanes(share.batch_size, share.seed, share.rank, share.world_size)};
  try {
    if (tables::is_idx(options.data)) {
      if (options.model == ModelKind::tabular) throw usage_error("--model tabular needs a table, and --data is images");
      read_idx_files(options, share, dataset);
    } else {
      read_tables(options, share, dataset);
    }
  } catch (const std::bad_alloc&) {
    throw input_error("this rank's share of --data does not fit in memory; use more ranks, or --drop columns");
  }
  if (dataset.held_out_rows == 0)
    throw input_error(options.data.string(),
                      " has too few rows to hold some out; raise --holdout, or pass --validation");
  if (!dataset.encoding.is_regression() && dataset.encoding.outputs() < 2)
    throw input_error("every label in ", options.data.string(), " is the same; expected at least two classes");
  return dataset;
}

}  // namespace muster::train
