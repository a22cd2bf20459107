#include "train/safetensors.hpp"

#include "base/parse_json.hpp"
#include "base/wire.hpp"

namespace muster::train {
namespace {

constexpr const char* model_format_version = "1";
constexpr std::size_t header_alignment = 8;

}  // namespace

std::string encode_safetensors(const std::vector<Tensor>& tensors, const StringMap& metadata) {
  Json notes = Json::object();
  for (const auto& [key, value] : metadata) notes.set(key, value);
  Json header = Json::object({{"__metadata__", notes}});
  std::size_t offset = 0;
  for (const Tensor& tensor : tensors) {
    const std::vector<std::size_t> range = {offset, offset + tensor.values.size_bytes()};
    header.set(
        tensor.name,
        Json::object({{"dtype", "F32"}, {"shape", Json::array(tensor.shape)}, {"data_offsets", Json::array(range)}}));
    offset = range.back();
  }
  std::string text = header.dump();
  text.append((header_alignment - text.size() % header_alignment) % header_alignment, ' ');
  std::string bytes = wire::encode(std::uint64_t{text.size()}) + text;
  for (const Tensor& tensor : tensors)
    bytes.append(reinterpret_cast<const char*>(tensor.values.data()), tensor.values.size_bytes());
  return bytes;
}

std::map<std::string, std::vector<float>> decode_safetensors(std::string_view bytes) {
  const auto header_size = wire::Reader(bytes).next<std::uint64_t>();
  bytes.remove_prefix(sizeof header_size);
  if (header_size > bytes.size()) throw input_error("its header is cut short");
  const Json header = parse_json(bytes.substr(0, header_size));
  bytes.remove_prefix(header_size);

  std::map<std::string, std::vector<float>> tensors;
  for (const Json& entry : header.items()) {
    if (entry.key() == "__metadata__") continue;
    const auto& range = entry["data_offsets"].items();
    const std::int64_t begin = range.size() == 2 ? parse_integer(range[0].text()).value_or(-1) : -1;
    const std::int64_t end = range.size() == 2 ? parse_integer(range[1].text()).value_or(-1) : -1;
    if (entry["dtype"].text() != "F32" || begin < 0 || end < begin || end > std::ssize(bytes)) {
      throw input_error("its tensor ", excerpt(entry.key()), " is no range of 32-bit floats within the file");
    }
    std::vector<float>& values = tensors[entry.key()];
    values.resize((end - begin) / sizeof(float));
    bytes.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(float), begin);
  }
  return tensors;
}

std::string encode_model(const std::vector<int>& widths, const std::vector<float>& parameters, float scale) {
  std::vector<Tensor> tensors;
  std::span<const float> rest = parameters;
  const auto add = [&](std::string name, std::vector<std::size_t> shape, std::size_t count) {
    tensors.push_back({std::move(name), std::move(shape), rest.first(count)});
    rest = rest.subspan(count);
  };
  for (std::size_t layer = 0; layer + 1 < widths.size(); ++layer) {
    const auto inputs = static_cast<std::size_t>(widths[layer]);
    const auto outputs = static_cast<std::size_t>(widths[layer + 1]);
    add(cat(2 * layer, ".weight"), {outputs, inputs}, outputs * inputs);  // The ReLUs have the odd numbers.
    add(cat(2 * layer, ".bias"), {outputs}, outputs);
  }
  return encode_safetensors(tensors, {{"format", "pt"},
                                      {"format_version", model_format_version},
                                      {"task", "classification"},
                                      {"widths", Json::array(widths).dump()},
                                      {"preprocessing", Json::object({{"scale", double{scale}}}).dump()}});
}

}  // namespace muster::train
