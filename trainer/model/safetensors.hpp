// The safetensors format, for 32-bit floats. A file with one 2 x 3 tensor has three parts:
//
//   60 00 00 00 00 00 00 00    the header's length with its padding, here 96, as a little-endian integer
//   {"__metadata__":{"format":"pt"},"0.weight":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]}}
//   24 bytes of floats         the tensors' data, from whose start `data_offsets` counts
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

/// The limit on the header's size, in bytes. It is generous because the header holds all of a model's categories.
constexpr std::size_t largest_header = 100'000'000;

struct Safetensors {
  std::map<std::string, std::vector<float>> tensors;
  StringMap metadata;
};

/// Throws an input error.
Safetensors decode_safetensors(std::string_view bytes);

}  // namespace muster::train
