// model.safetensors: the tensors of a PyTorch nn.Sequential of Linear and ReLU, with the encoding in the metadata.
#pragma once

#include "base/files.hpp"
#include "trainer/features/encoding.hpp"

namespace muster::train {

constexpr const char* model_file_name = "model.safetensors";

struct Model {
  Encoding encoding;
  std::vector<int> widths;        // from the inputs to the outputs
  std::vector<float> parameters;  // layer by layer, the weights and then the biases
};

/// A regression's last layer is rescaled, so that it gives the label's own units.
std::string encode_model(Model model);

/// `path` is the file or its folder. Throws an input error.
Model load_model(fs::path path);

}  // namespace muster::train
