// Plain arguments of the kernels. They cross a C boundary and go to GPUs, so they hold numbers only.
#pragma once

namespace muster {

/// A dense layer on a batch. All matrices are row-major: x is rows x inputs, w is outputs x inputs, y is rows x
/// outputs.
struct DenseShape {
  int rows;
  int inputs;
  int outputs;
};

/// The defaults are PyTorch's.
struct AdamW {
  float learning_rate = 1e-3F;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float weight_decay = 0.01F;
};

/// Running sums over rows.
struct LossTotals {
  double loss;
  double correct;
};

}  // namespace muster
