#include "trainer/model/recipes.hpp"

#include <algorithm>
#include <cmath>

namespace muster::train {
namespace {

// A wide table gives each column less, so that the first dense layer does not grow out of proportion.
int embedded_width(const Column& column, std::size_t column_count) {
  constexpr int widest_number = 4;
  constexpr int widest_category = 16;
  constexpr int usual_total = 512;
  const int share = std::max(1, usual_total / static_cast<int>(column_count));
  const int rows = embedded_rows(column);
  if (column.categories) return std::min({rows, widest_category, 4 * share});
  return std::min({rows, widest_number, share});
}

}  // namespace

int embedded_rows(const Column& column) {
  if (column.categories) return static_cast<int>(column.categories->size()) + 1;
  const int bins = std::max(1, static_cast<int>(column.knots.size()) - 1);
  return bins + 1;
}

Layers layers_for(const Encoding& encoding, const std::vector<int>& hidden) {
  std::vector<int> widths = hidden;
  widths.push_back(encoding.outputs());
  if (encoding.model == ModelKind::mlp) return mlp_layers({encoding.inputs(), encoding.features()}, widths);
  constexpr float dropout = 0.2F;
  EmbeddingLayer embedding;
  for (const Column& column : encoding.columns)
    embedding.add_column(embedded_rows(column), embedded_width(column, encoding.columns.size()), !column.categories);
  return tabular_layers(std::move(embedding), widths, dropout);
}

}  // namespace muster::train
