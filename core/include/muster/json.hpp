// A JSON value that depends on no library, so that plugins and their host can share it. The host does the parsing.
#pragma once

#include <array>
#include <cmath>
#include <utility>

#include "muster/plugin.h"
#include "muster/text.hpp"

namespace muster {

class Json {
 public:
  enum class Kind : std::uint8_t {
    null = MUSTER_JSON_NULL,
    boolean = MUSTER_JSON_BOOL,
    number = MUSTER_JSON_NUMBER,
    string = MUSTER_JSON_STRING,
    array = MUSTER_JSON_ARRAY,
    object = MUSTER_JSON_OBJECT,
  };

  Json() = default;
  Json(Kind kind, std::string text) : kind_(kind), text_(std::move(text)) {}
  Json(std::string text) : Json(Kind::string, std::move(text)) {}
  Json(const char* text) : Json(Kind::string, text) {}
  Json(bool value) : Json(Kind::boolean, value ? "true" : "false") {}
  Json(std::integral auto value) : Json(Kind::number, std::to_string(value)) {}
  Json(double value) {
    if (!std::isfinite(value)) return;  // JSON cannot spell NaN or infinity, so they become null.
    std::array<char, 32> digits{};
    char* const end = std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr;
    kind_ = Kind::number;
    text_.assign(digits.data(), end);
  }

  template <class Items = Strings>
  static Json array(const Items& items = {}) {
    Json json(Kind::array, "");
    for (const auto& item : items) json.push(item);
    return json;
  }

  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {}) {
    Json json(Kind::object, "");
    for (const auto& [key, value] : members) json.set(key, value);
    return json;
  }

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] bool is_null() const { return kind_ == Kind::null; }
  [[nodiscard]] bool is_array() const { return kind_ == Kind::array; }
  [[nodiscard]] bool is_object() const { return kind_ == Kind::object; }
  /// A scalar as written, without quotes. Empty for null, arrays and objects.
  [[nodiscard]] const std::string& text() const { return text_; }
  /// This value's name in the object that holds it.
  [[nodiscard]] const std::string& key() const { return key_; }
  /// An array's items or an object's members, in order.
  [[nodiscard]] const std::vector<Json>& items() const { return items_; }

  /// The member of that name, or null. Look-ups can therefore be chained.
  const Json& operator[](std::string_view key) const {
    static const Json absent;
    for (const Json& item : items_) {
      if (is_object() && item.key_ == key) return item;
    }
    return absent;
  }
  [[nodiscard]] bool has(std::string_view key) const { return !(*this)[key].is_null(); }

  /// Appends `value` and returns it in its place.
  Json& push(Json value, std::string_view key = {}) {
    value.key_ = key;
    return items_.emplace_back(std::move(value));
  }

  /// Adds or replaces a member. Anything but an object becomes an empty one first.
  void set(std::string_view key, Json value) {
    if (!is_object()) *this = Json(Kind::object, "");
    std::erase_if(items_, [&](const Json& item) { return item.key_ == key; });
    push(std::move(value), key);
  }

  /// Valid UTF-8 on one line, or with `indent` set, one member to a line.
  [[nodiscard]] std::string dump(int indent = 0) const {
    std::string out;
    write(out, indent, 0);
    return out;
  }

 private:
  // The length of the well-formed UTF-8 sequence that `text` starts with, or 0.
  static std::size_t sequence_length(std::string_view text) {
    const auto byte = [&](std::size_t at) { return at < text.size() ? static_cast<unsigned char>(text[at]) : 0U; };
    const unsigned lead = byte(0);
    if (lead < 0x80) return 1;
    if (lead < 0xC2 || lead > 0xF4) return 0;
    const bool overlong = (lead == 0xE0 && byte(1) < 0xA0) || (lead == 0xF0 && byte(1) < 0x90);
    const bool not_a_character = (lead == 0xED && byte(1) > 0x9F) || (lead == 0xF4 && byte(1) > 0x8F);
    if (overlong || not_a_character) return 0;
    std::size_t length = 2;
    if (lead >= 0xE0) length = 3;
    if (lead >= 0xF0) length = 4;
    for (std::size_t at = 1; at < length; ++at) {
      const bool is_continuation = (byte(at) & 0xC0U) == 0x80;
      if (!is_continuation) return 0;
    }
    return length;
  }

  static void write_string(std::string& out, std::string_view text) {
    constexpr std::string_view hex = "0123456789abcdef";
    out += '"';
    while (!text.empty()) {
      const auto first = static_cast<unsigned char>(text.front());
      const std::size_t length = sequence_length(text);
      if (length == 0) {
        out += "\\ufffd";  // The replacement character stands in for a byte that is not UTF-8.
      } else if (first == '"' || first == '\\') {
        out += {'\\', text.front()};
      } else if (first == '\n') {
        out += "\\n";
      } else if (first < ' ') {
        out += cat("\\u00", hex[first / 16U], hex[first % 16U]);
      } else {
        out += text.substr(0, length);
      }
      text.remove_prefix(length == 0 ? 1 : length);
    }
    out += '"';
  }

  void write(std::string& out, int indent, int depth) const {
    if (kind_ == Kind::string) {
      write_string(out, text_);
    } else if (is_array() || is_object()) {
      write_container(out, indent, depth);
    } else if (is_null()) {
      out += "null";
    } else {
      out += text_;
    }
  }

  void write_container(std::string& out, int indent, int depth) const {
    const auto break_line = [&](int level) {
      if (indent <= 0 || items_.empty()) return;
      out += '\n';
      out.append(static_cast<std::size_t>(indent) * level, ' ');
    };
    out += is_array() ? '[' : '{';
    for (const Json& item : items_) {
      const bool is_first = &item == items_.data();
      if (!is_first) out += ',';
      break_line(depth + 1);
      if (is_object()) {
        write_string(out, item.key_);
        out += indent > 0 ? ": " : ":";
      }
      item.write(out, indent, depth + 1);
    }
    break_line(depth);
    out += is_array() ? ']' : '}';
  }

  Kind kind_ = Kind::null;
  std::string text_;
  std::string key_;
  std::vector<Json> items_;
};

/// Builds a value from the events of a muster_json_visitor.
class JsonBuilder {
 public:
  void add(std::int32_t kind, std::string_view key, std::string_view text) {
    if (kind == MUSTER_JSON_END) {
      open_.pop_back();
      return;
    }
    Json value(static_cast<Json::Kind>(kind), std::string(text));
    Json* placed = &root_;
    if (open_.empty()) {
      root_ = std::move(value);
    } else {
      placed = &open_.back()->push(std::move(value), key);
    }
    if (placed->is_array() || placed->is_object()) open_.push_back(placed);
  }
  [[nodiscard]] Json take() { return std::move(root_); }

 private:
  Json root_;
  // The containers that have begun and not ended, outermost first. The pointers stay valid because a container's
  // siblings are added only after it has ended.
  std::vector<Json*> open_;
};

}  // namespace muster
