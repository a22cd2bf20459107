// The optimizers' settings. Both compute what PyTorch's do.
#pragma once

namespace muster {

struct AdamW {
  float learning_rate = 1e-3F;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
  float weight_decay = 0.01F;
};

struct Sgd {
  float learning_rate = 0.01F;
  float momentum = 0.9F;
  float weight_decay = 0;
};

}  // namespace muster
