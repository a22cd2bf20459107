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

/// Of the header, which holds a model's categories.
constexpr std::size_t largest_header = 100'000'000;

struct Safetensors {
  std::map<std::string, std::vector<float>> tensors;
  StringMap metadata;
};

/// Throws an input error.
Safetensors decode_safetensors(std::string_view bytes);

}  // namespace muster::train
