#include "trainer/model/model.hpp"

#include "base/environment.hpp"
#include "base/parse_json.hpp"
#include "trainer/model/safetensors.hpp"

namespace muster::train {
namespace {

constexpr const char* format_version = "1";

// The ReLUs have the odd numbers.
std::string tensor_name(std::size_t layer, const char* kind) { return cat(2 * layer, '.', kind); }

Model decode_model(std::string_view bytes) {
  auto [tensors, metadata] = decode_safetensors(bytes);
  if (const std::string& version = value_of(metadata, "format_version"); version != format_version) {
    if (version.empty()) throw input_error("`muster train` did not write it");
    throw input_error("its format version is ", excerpt(version), ", and this Muster reads ", format_version);
  }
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
  const auto& [encoding, widths, parameters] = model;
  if (encoding.is_regression()) {
    for (float& value : std::span(model.parameters).last(widths[widths.size() - 2] + 1))
      value = static_cast<float>(value * encoding.label.deviation);
    model.parameters.back() = static_cast<float>(parameters.back() + encoding.label.mean);
  }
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
  const auto bytes = error ? std::nullopt : read_file(path, size);
  if (!bytes) throw input_error("cannot read the model ", path.string(), error ? ": " + error.message() : "");
  try {
    return decode_model(*bytes);
  } catch (const Error& reason) {
    throw input_error("cannot use the model ", path.string(), ": ", reason.what());
  }
}

}  // namespace muster::train
