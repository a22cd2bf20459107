#include "trainer/features/dataset.hpp"

#include "base/seeded.hpp"
#include "muster/error.hpp"

namespace muster::train {

std::span<float> Rows::add() {
  constexpr std::size_t chunk_values = std::size_t{1} << 20U;
  if (chunks.empty() || chunks.back().size() + width > chunks.back().capacity())
    chunks.emplace_back().reserve(std::max(chunk_values, width));
  ++count;
  chunks.back().resize(chunks.back().size() + width);
  return std::span(chunks.back()).last(width);
}

Dealer::Dealer(Dataset& dataset, const Share& share, double holdout)
    : dataset_(dataset), share_(share), holdout_(holdout) {
  dataset.training.width = dataset.held_out.width = dataset.encoding.stored_width();
}

// One row at random from each stretch of 1 / holdout. That is even in a sorted file, and safe in a periodic one.
// It ignores --seed, so that runs can be compared.
bool Dealer::splits_off() {
  if (holdout_ == 0) return false;
  if (chosen_ < row_) {
    const auto begin = std::llround(static_cast<double>(strata_) / holdout_);
    const auto end = std::llround(static_cast<double>(++strata_) / holdout_);
    chosen_ = begin + static_cast<std::int64_t>(
                          Seeded({Seeded::holding_out, static_cast<std::uint64_t>(strata_)}).next() % (end - begin));
  }
  return row_++ == chosen_;
}

Dealer::Placement Dealer::place(bool from_validation) {
  if (std::int64_t{dataset_.lanes.rows()} + dataset_.held_out_rows >= tables::most_rows)
    throw input_error("the data has more than ", tables::most_rows, " rows");
  const bool held_out = from_validation || splits_off();
  const bool own = held_out ? dataset_.held_out_rows++ % share_.world_size == share_.rank : dataset_.lanes.deal();
  return {held_out, own ? (held_out ? dataset_.held_out : dataset_.training).add() : std::span<float>{}};
}

Dataset load_dataset(const DataOptions& options, const Share& share) {
  Dataset dataset{.lanes = Lanes(share.batch_size, share.seed, share.rank, share.world_size)};
  try {
    (tables::is_idx(options.data) ? read_idx_files : read_tables)(options, share, dataset);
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
