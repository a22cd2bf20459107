// The safetensors format, for 32-bit floats: a header's length, the header in JSON, then the tensors' bytes.
#pragma once

#include <span>

#include "muster/topology.hpp"

namespace muster::train {

struct Tensor {
  std::string name;
  std::vector<std::size_t> shape;
  std::span<const float> values;
};

std::string encode_safetensors(const std::vector<Tensor>& tensors, const StringMap& metadata);

/// The values of each tensor, by name. Throws an input error.
std::map<std::string, std::vector<float>> decode_safetensors(std::string_view bytes);

/// A model file, with the tensor names of a PyTorch nn.Sequential of Linear and ReLU. Inputs are to be multiplied by
/// `scale`.
std::string encode_model(const std::vector<int>& widths, const std::vector<float>& parameters, float scale);

}  // namespace muster::train
