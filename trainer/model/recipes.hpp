// The layers that each kind of model has for a given table.
#pragma once

#include "trainer/features/encoding.hpp"
#include "trainer/model/layers.hpp"

namespace muster::train {

/// The rows of a column's table in an embedding.
int embedded_rows(const Column& column);

Layers layers_for(const Encoding& encoding, const std::vector<int>& hidden);

}  // namespace muster::train
