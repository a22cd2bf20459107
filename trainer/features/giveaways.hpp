#pragma once

#include "trainer/features/dataset.hpp"

namespace muster::train {

/// The names of the columns that tell the label almost by themselves, going by a sample of this rank's training rows.
/// Such a column is often one that is filled in only once the label is known.
Strings find_giveaways(const Dataset& dataset);

}  // namespace muster::train
