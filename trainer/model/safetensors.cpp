#include "trainer/model/safetensors.hpp"

#include "base/parse_json.hpp"
#include "base/wire.hpp"

namespace muster::train {
namespace {

// The header is padded with blanks, so that a reader that maps the file finds the floats aligned.
constexpr std::size_t header_alignment = 8;

std::vector<float> read_tensor(const Json& entry, std::string_view data) {
  const auto& range = entry["data_offsets"].items();
  std::int64_t begin = -1;
  std::int64_t end = -1;
  if (range.size() == 2) {
    begin = parse_integer(range[0].text()).value_or(-1);
    end = parse_integer(range[1].text()).value_or(-1);
  }
  if (entry["dtype"].text() != "F32" || begin < 0 || end < begin || end > std::ssize(data))
    throw input_error("its tensor ", excerpt(entry.key()), " is no range of 32-bit floats within the file");
  std::vector<float> values((end - begin) / sizeof(float));
  data.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(float), begin);
  return values;
}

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
  while (text.size() % header_alignment != 0) text += ' ';
  std::string bytes = wire::encode(std::uint64_t{text.size()}) + text;
  for (const Tensor& tensor : tensors)
    bytes.append(reinterpret_cast<const char*>(tensor.values.data()), tensor.values.size_bytes());
  return bytes;
}

Safetensors decode_safetensors(std::string_view bytes) {
  if (bytes.size() < sizeof(std::uint64_t)) throw input_error("its header is cut short");
  const auto header_size = wire::Reader(bytes).next<std::uint64_t>();
  bytes.remove_prefix(sizeof header_size);
  if (header_size > bytes.size()) throw input_error("its header is cut short");
  const Json header = parse_json(bytes.substr(0, header_size), largest_header);
  bytes.remove_prefix(header_size);

  Safetensors file;
  for (const Json& entry : header["__metadata__"].items()) file.metadata[entry.key()] = entry.text();
  for (const Json& entry : header.items()) {
    if (entry.key() != "__metadata__") file.tensors[entry.key()] = read_tensor(entry, bytes);
  }
  return file;
}

}  // namespace muster::train
