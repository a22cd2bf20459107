// model.safetensors: a network's tensors under PyTorch's names, with the encoding in the metadata.
#pragma once

#include "base/files.hpp"
#include "trainer/features/encoding.hpp"
#include "trainer/model/layers.hpp"

namespace muster::train {

constexpr const char* model_file_name = "model.safetensors";

struct Model {
  Encoding encoding;
  Layers layers;
  std::vector<float> parameters;  // the layers' tensors, one after another
};

/// A regression's last layer is rescaled, so that it gives the label's own units.
std::string encode_model(Model model);

/// `path` is the file or its folder. Throws an input error.
Model load_model(fs::path path);

}  // namespace muster::train
