// The CPU's embedding, one column at a time.
#pragma once

#include "backend.hpp"

namespace muster::backend::cpu {

/// Writes that column's part of each row of y. The batch must be in `embedding.cells` already.
void embed_column(const Embedding& embedding, int index, int rows, int pitch, float* y);
/// Overwrites that column's part of `dtables`.
void embed_column_backward(const Embedding& embedding, int index, int rows, int pitch, const float* dy, float* dtables);

}  // namespace muster::backend::cpu
