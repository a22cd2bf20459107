#include "trainer/model/model.hpp"

#include <numeric>

#include "base/environment.hpp"
#include "base/parse_json.hpp"
#include "trainer/model/recipes.hpp"
#include "trainer/model/safetensors.hpp"

namespace muster::train {
namespace {

constexpr const char* mlp_format = "1";
constexpr const char* tabular_format = "2";

std::string table_name(std::size_t column) { return cat("embeddings.", column, ".weight"); }

// The tensors' names and shapes, without their values. An nn.Sequential numbers all its modules, so that the ReLUs or
// SiLUs take the odd numbers.
std::vector<Tensor> tensors_in(const Model& model) {
  const char* prefix = model.encoding.model == ModelKind::tabular ? "layers." : "";
  std::vector<Tensor> tensors;
  int module = 0;
  for (const Layer& layer : model.layers) {
    if (const auto* embedding = std::get_if<EmbeddingLayer>(&layer)) {
      for (const backend::EmbeddedColumn& column : embedding->columns) {
        const auto rows = static_cast<std::size_t>(column.rows);
        tensors.push_back({table_name(tensors.size()), {rows, static_cast<std::size_t>(column.width)}});
      }
    } else if (std::holds_alternative<DenseLayer>(layer)) {
      const TensorShape weights = tensors_of(layer).front();
      tensors.push_back({cat(prefix, module, ".weight"), {weights.rows, weights.columns}});
      tensors.push_back({cat(prefix, module, ".bias"), {weights.rows}});
      module += 2;
    }
  }
  return tensors;
}

std::size_t size_of(const Tensor& tensor) {
  return std::reduce(tensor.shape.begin(), tensor.shape.end(), std::size_t{1}, std::multiplies{});
}

// A regression is trained on the standardised label. The last layer is linear, so it can undo that by itself.
void rescale_last_layer(Model& model) {
  const Column& label = model.encoding.label;
  const int inputs = std::get<DenseLayer>(model.layers.back()).inputs;
  const std::span<float> weights_and_bias = std::span(model.parameters).last(inputs + 1);
  for (float& value : weights_and_bias) value = static_cast<float>(value * label.deviation);
  float& bias = weights_and_bias.back();
  bias = static_cast<float>(bias + label.mean);
}

// Each table's width is taken from the file, so that it does not depend on how this release would choose it.
EmbeddingLayer read_embedding(const Encoding& encoding, Safetensors& file) {
  EmbeddingLayer embedding;
  for (const Column& column : encoding.columns) {
    const std::string name = table_name(embedding.columns.size());
    const int rows = embedded_rows(column);
    const auto width = static_cast<int>(file.tensors[name].size() / rows);
    if (width == 0) throw input_error("its tensor ", name, " does not fit its preprocessing");
    embedding.add_column(rows, width, !column.categories);
  }
  return embedding;
}

Layers read_layers(const Encoding& encoding, Safetensors& file) {
  std::vector<int> widths;
  const Json written = parse_json(value_of(file.metadata, "widths"));
  for (const Json& width : written.items())
    widths.push_back(integer_in("a width", width.text(), 1, std::numeric_limits<int>::max()));
  constexpr const char* misfit = "its widths do not fit its preprocessing";
  if (widths.size() < 2 || widths.back() != encoding.outputs()) throw input_error(misfit);
  const std::vector<int> of_dense_layers(widths.begin() + 1, widths.end());
  Layers layers;
  if (encoding.model == ModelKind::tabular) {
    layers = tabular_layers(read_embedding(encoding, file), of_dense_layers, /*dropout=*/0);
  } else {
    layers = mlp_layers({encoding.inputs(), encoding.features()}, of_dense_layers);
  }
  if (widths_of(layers) != widths) throw input_error(misfit);
  return layers;
}

Model decode_model(std::string_view bytes) {
  Safetensors file = decode_safetensors(bytes);
  const std::string& version = value_of(file.metadata, "format_version");
  if (version.empty()) throw input_error("`muster train` did not write it");
  if (version != mlp_format && version != tabular_format) {
    throw input_error("its format version is ", excerpt(version), ", and this Muster reads ", mlp_format, " and ",
                      tabular_format);
  }
  const Json preprocessing = parse_json(value_of(file.metadata, "preprocessing"), largest_header);
  Model model{Encoding::from_json(preprocessing, version == mlp_format ? ModelKind::mlp : ModelKind::tabular)};
  model.layers = read_layers(model.encoding, file);
  for (const Tensor& tensor : tensors_in(model)) {
    const std::vector<float>& values = file.tensors[tensor.name];
    if (values.size() != size_of(tensor)) throw input_error("its tensor ", tensor.name, " does not fit its widths");
    model.parameters.insert(model.parameters.end(), values.begin(), values.end());
  }
  return model;
}

}  // namespace

std::string encode_model(Model model) {
  const Encoding& encoding = model.encoding;
  if (encoding.is_regression()) rescale_last_layer(model);
  std::vector<Tensor> tensors = tensors_in(model);
  std::span<const float> rest = model.parameters;
  for (Tensor& tensor : tensors) {
    tensor.values = rest.first(size_of(tensor));
    rest = rest.subspan(tensor.values.size());
  }
  return encode_safetensors(tensors,
                            {{"format", "pt"},
                             {"format_version", encoding.model == ModelKind::mlp ? mlp_format : tabular_format},
                             {"task", encoding.is_regression() ? "regression" : "classification"},
                             {"widths", Json::array(widths_of(model.layers)).dump()},
                             {"preprocessing", encoding.to_json().dump()}});
}

Model load_model(fs::path path) {
  std::error_code error;
  if (fs::is_directory(path, error)) path /= model_file_name;
  const auto size = fs::file_size(path, error);
  if (error) throw input_error("cannot read the model ", path.string(), ": ", error.message());
  const auto bytes = read_file(path, size);
  if (!bytes) throw input_error("cannot read the model ", path.string());
  try {
    return decode_model(*bytes);
  } catch (const Error& reason) {
    throw input_error("cannot use the model ", path.string(), ": ", reason.what());
  }
}

}  // namespace muster::train
