#include "base/parse_json.hpp"

#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <set>

#include "muster/error.hpp"

namespace muster {
namespace {

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how RapidJSON's handlers work
class Handler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, Handler> {
 public:
  using Size = rapidjson::SizeType;

  Handler(const rapidjson::MemoryStream& stream, std::vector<std::size_t>* offsets)
      : stream_(stream), offsets_(offsets) {}

  bool Null() { return add(MUSTER_JSON_NULL); }
  bool Bool(bool value) { return add(MUSTER_JSON_BOOL, value ? "true" : "false"); }
  bool RawNumber(const char* text, Size size, bool /*copy*/) { return add(MUSTER_JSON_NUMBER, {text, size}); }
  bool String(const char* text, Size size, bool /*copy*/) { return add(MUSTER_JSON_STRING, {text, size}); }
  bool StartArray() { return open(MUSTER_JSON_ARRAY); }
  bool StartObject() { return open(MUSTER_JSON_OBJECT); }
  bool EndArray(Size /*count*/) { return close(); }
  bool EndObject(Size /*count*/) { return close(); }
  bool Key(const char* text, Size size, bool /*copy*/) {
    key_.assign(text, size);
    key_offset_ = stream_.Tell();
    const bool is_new = keys_.back().insert(key_).second;
    if (!is_new) return refuse(cat("the key ", excerpt(key_), " appears twice"));
    return true;
  }

  [[nodiscard]] const std::string& refusal() const { return refusal_; }
  Json take() { return builder_.take(); }

 private:
  bool add(std::int32_t kind, std::string_view text = {}) {
    if (text.find('\0') != std::string_view::npos) return refuse("a string holds a NUL character");
    builder_.add(kind, key_, text);
    key_.clear();
    if (offsets_ != nullptr && kind != MUSTER_JSON_END) offsets_->push_back(key_offset_.value_or(stream_.Tell()));
    key_offset_.reset();
    return true;
  }
  bool open(std::int32_t kind) {
    if (keys_.size() == max_json_depth) return refuse(cat("it is nested more than ", max_json_depth, " deep"));
    keys_.emplace_back();
    return add(kind);
  }
  bool close() {
    keys_.pop_back();
    return add(MUSTER_JSON_END);
  }
  bool refuse(std::string reason) {
    refusal_ = std::move(reason);
    return false;
  }

  const rapidjson::MemoryStream& stream_;
  std::vector<std::size_t>* offsets_;
  JsonBuilder builder_;
  std::string key_;
  std::optional<std::size_t> key_offset_;
  std::vector<std::set<std::string>> keys_;  // of each open container
  std::string refusal_;
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

template <unsigned MoreFlags>
Json parse_with(std::string_view text, std::size_t limit, std::vector<std::size_t>* offsets) {
  if (text.size() > limit) throw input_error("it has ", text.size(), " bytes; the limit is ", limit);
  rapidjson::MemoryStream stream(text.data(), text.size());
  Handler handler(stream, offsets);
  constexpr unsigned flags = rapidjson::kParseIterativeFlag | rapidjson::kParseNumbersAsStringsFlag | MoreFlags;
  const auto result = rapidjson::Reader().Parse<flags>(stream, handler);
  if (!result.IsError()) return handler.take();
  if (!handler.refusal().empty()) throw input_error(handler.refusal());
  if (result.Offset() >= text.size()) throw input_error("it is cut short after ", text.size(), " bytes");
  throw input_error("at byte ", result.Offset(), ": ", rapidjson::GetParseError_En(result.Code()));
}

}  // namespace

Json parse_json(std::string_view text, std::size_t limit) { return parse_with<0>(text, limit, nullptr); }

Json parse_json(std::string_view text, std::vector<std::size_t>& offsets) {
  return parse_with<rapidjson::kParseValidateEncodingFlag>(text, max_json_bytes, &offsets);
}

Json parse_json_or_null(std::string_view text) {
  try {
    return parse_json(text);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace muster
