#include "trainer/model/model.hpp"

#include "base/environment.hpp"
#include "base/parse_json.hpp"
#include "trainer/model/safetensors.hpp"

namespace muster::train {
namespace {

constexpr const char* format_version = "1";

// nn.Sequential numbers all its modules, and the ReLUs take the odd numbers.
std::string tensor_name(std::size_t layer, const char* kind) { return cat(2 * layer, '.', kind); }

// A regression is trained on the standardised label. The last layer is linear, so it can undo that by itself.
void rescale_last_layer(Model& model) {
  const Column& label = model.encoding.label;
  const int inputs = model.widths[model.widths.size() - 2];
  const std::span<float> weights_and_bias = std::span(model.parameters).last(inputs + 1);
  for (float& value : weights_and_bias) value = static_cast<float>(value * label.deviation);
  float& bias = weights_and_bias.back();
  bias = static_cast<float>(bias + label.mean);
}

Model decode_model(std::string_view bytes) {
  auto [tensors, metadata] = decode_safetensors(bytes);
  const std::string& version = value_of(metadata, "format_version");
  if (version.empty()) throw input_error("`muster train` did not write it");
  if (version != format_version)
    throw input_error("its format version is ", excerpt(version), ", and this Muster reads ", format_version);
  Model model{Encoding::from_json(parse_json(value_of(metadata, "preprocessing"), largest_header))};
  const Json widths = parse_json(value_of(metadata, "widths"));
  for (const Json& width : widths.items())
    model.widths.push_back(integer_in("a width", width.text(), 1, std::numeric_limits<int>::max()));
  if (model.widths.size() < 2 || model.widths.front() != model.encoding.inputs() ||
      model.widths.back() != model.encoding.outputs())
    throw input_error("its widths do not fit its preprocessing");
  for (std::size_t layer = 0; layer + 1 < model.widths.size(); ++layer) {
    const auto outputs = static_cast<std::size_t>(model.widths[layer + 1]);
    for (const auto& [kind, count] : {std::pair("weight", outputs * model.widths[layer]), std::pair("bias", outputs)}) {
      const std::vector<float>& values = tensors[tensor_name(layer, kind)];
      if (values.size() != count)
        throw input_error("its tensor ", tensor_name(layer, kind), " does not fit its widths");
      model.parameters.insert(model.parameters.end(), values.begin(), values.end());
    }
  }
  return model;
}

}  // namespace

std::string encode_model(Model model) {
  if (model.encoding.is_regression()) rescale_last_layer(model);
  const auto& [encoding, widths, parameters] = model;
  std::vector<Tensor> tensors;
  std::span<const float> rest = parameters;
  for (std::size_t layer = 0; layer + 1 < widths.size(); ++layer) {
    const auto inputs = static_cast<std::size_t>(widths[layer]);
    const auto outputs = static_cast<std::size_t>(widths[layer + 1]);
    tensors.push_back({tensor_name(layer, "weight"), {outputs, inputs}, rest.first(outputs * inputs)});
    tensors.push_back({tensor_name(layer, "bias"), {outputs}, rest.subspan(outputs * inputs, outputs)});
    rest = rest.subspan(outputs * inputs + outputs);
  }
  return encode_safetensors(tensors, {{"format", "pt"},
                                      {"format_version", format_version},
                                      {"task", encoding.is_regression() ? "regression" : "classification"},
                                      {"widths", Json::array(widths).dump()},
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
