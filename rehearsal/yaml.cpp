#include "rehearsal/yaml.hpp"

#include <yaml.h>

#include <set>

#include "base/fd.hpp"
#include "base/parse_json.hpp"
#include "muster/error.hpp"

namespace muster {
namespace {

struct Node {
  Json scalar;  // or an empty array or object
  std::string key;
  int line = 0;
  std::vector<Node> children;
};

// YAML 1.2's core schema, so `no` and `010` stay text.
Json plain_scalar(const std::string& text) {
  if (text.empty() || text == "~" || upper(text) == "NULL") return {};
  if (upper(text) == "TRUE" || upper(text) == "FALSE") return upper(text) == "TRUE";
  try {
    if (parse_number(text)) return parse_json(text);
  } catch (const Error&) {
    return text;  // Such as .5, which JSON cannot spell.
  }
  return text;
}

std::string text_of(const yaml_char_t* text) { return text == nullptr ? "" : reinterpret_cast<const char*>(text); }

class Parser {
 public:
  Parser(const std::string& name, std::string_view bytes) : name_(name), bytes_(bytes) {
    if (yaml_parser_initialize(&parser_) == 0) throw std::bad_alloc();
    yaml_parser_set_input_string(&parser_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  }
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  Node document() {
    Node root;
    while (next() != YAML_STREAM_END_EVENT) {
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      next();
      Node node = read(0);
      if (node.scalar.is_null()) continue;
      if (!root.scalar.is_null()) throw error(node.line, "a second document begins; expected one job in a file");
      root = std::move(node);
    }
    return root;
  }

 private:
  struct Anchored {
    Node node;
    std::size_t size;
  };

  [[nodiscard]] Error error(std::size_t line, const auto&... parts) const {
    return input_error(name_, ':', line, ": ", parts...);
  }
  [[nodiscard]] int line() const { return static_cast<int>(event_.start_mark.line) + 1; }

  yaml_event_type_t next() {
    yaml_event_delete(&event_);
    if (yaml_parser_parse(&parser_, &event_) != 0) return event_.type;
    const std::string problem = parser_.problem == nullptr ? "out of memory" : parser_.problem;
    if (parser_.error == YAML_READER_ERROR) {
      throw error(1 + std::ranges::count(bytes_.substr(0, parser_.problem_offset), '\n'), problem,
                  "; save the file as UTF-8");
    }
    const bool may_be_tab = contains(bytes_, "\t") && (contains(problem, "token") || contains(problem, "tab"));
    throw error(parser_.problem_mark.line + 1, "this is not valid YAML: ", problem,
                may_be_tab ? "; indent with spaces, not tabs" : "");
  }

  void grow(std::size_t size) {
    size_ += size;
    if (size_ > max_yaml_bytes)
      throw error(line(), "with its aliases expanded the file passes the limit of ", max_yaml_bytes >> 10U, " KiB");
  }

  Node read(std::size_t depth) {
    if (depth >= max_json_depth) throw error(line(), "it is nested more than ", max_json_depth, " deep");
    if (event_.type == YAML_ALIAS_EVENT) {
      const auto found = anchors_.find(text_of(event_.data.alias.anchor));
      if (found == anchors_.end())
        throw error(line(), "no anchor comes before this alias; quote text that begins with *");
      grow(found->second.size);
      return found->second.node;
    }
    const std::string anchor = text_of(event_.data.scalar.anchor);  // It is the first field of every kind of node.
    const std::size_t size_before = size_;
    Node node{.line = line()};
    grow(2);
    if (event_.type == YAML_SCALAR_EVENT) {
      const std::string text(reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length);
      grow(text.size());
      node.scalar = event_.data.scalar.plain_implicit == 0 ? Json(text) : plain_scalar(text);
    } else if (event_.type == YAML_SEQUENCE_START_EVENT) {
      node.scalar = Json::array();
      while (next() != YAML_SEQUENCE_END_EVENT) node.children.push_back(read(depth + 1));
    } else {
      node.scalar = Json::object();
      node.children = read_members(depth + 1);
    }
    if (anchor.empty()) return node;
    anchors_[anchor] = {node, size_ - size_before};
    return node;
  }

  std::vector<Node> read_members(std::size_t depth) {
    std::vector<Node> members;
    std::vector<Node> merged;
    std::set<std::string> keys;
    while (next() != YAML_MAPPING_END_EVENT) {
      const Node key = read(depth);
      if (key.scalar.is_array() || key.scalar.is_object())
        throw error(key.line, "a list or mapping stands where a key belongs; quote text that begins with { or [");
      next();
      Node value = read(depth);
      value.key = key.scalar.text();
      value.line = key.line;
      if (value.key == "<<") {
        for (const Node& source : value.scalar.is_array() ? value.children : std::vector{value})
          merged.insert(merged.end(), source.children.begin(), source.children.end());
      } else if (keys.insert(value.key).second) {
        members.push_back(std::move(value));
      } else {
        throw error(key.line, "the key ", excerpt(value.key), " appears twice; keep one");
      }
    }
    std::ranges::copy_if(merged, std::back_inserter(members),
                         [&](const Node& node) { return keys.insert(node.key).second; });
    return members;
  }

  const std::string& name_;
  std::string_view bytes_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, Anchored> anchors_;
  std::size_t size_ = 0;
};

Json flatten(const Node& node, const std::string& place, Yaml& yaml) {
  constexpr std::size_t longest_place = 512;  // A long key above many items would multiply the memory.
  if (place.size() < longest_place) yaml.lines[place] = node.line;
  Json json = node.scalar;
  for (const Node& child : node.children) {
    const std::string step =
        json.is_array() ? cat('[', json.items().size(), ']') : cat(place.empty() ? "" : ".", child.key);
    json.push(flatten(child, (place + step).substr(0, longest_place), yaml), json.is_array() ? "" : child.key);
  }
  return json;
}

}  // namespace

int Yaml::line_of(std::string_view place) const {
  while (!place.empty() && !lines.contains(place)) {
    const auto last_step = place.find_last_of(".[");
    place = place.substr(0, last_step == std::string_view::npos ? 0 : last_step);
  }
  return std::max(1, lines.find(place)->second);
}

Yaml parse_yaml(const std::string& name, std::string_view bytes) {
  Yaml yaml;
  yaml.value = flatten(Parser(name, bytes.empty() ? "" : bytes).document(), "", yaml);
  return yaml;
}

Yaml read_yaml(const fs::path& file) {
  errno = 0;
  const auto bytes = read_file(file, max_yaml_bytes);
  if (bytes) return parse_yaml(file, *bytes);
  if (errno != 0) throw input_error("cannot read ", file.string(), ": ", errno_text());
  throw input_error(file.string(), " is larger than the limit of ", max_yaml_bytes >> 10U, " KiB");
}

}  // namespace muster
