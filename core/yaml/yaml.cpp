// libyaml turns the text into a series of events, such as "a mapping begins" or "here is a scalar". The Parser builds a
// tree from them, and resolves YAML's two ways of repeating something as it goes:
//
//   base: &machine {type: small, gpus: 1}    an anchor names a node
//   same: *machine                           an alias copies it:  {type: small, gpus: 1}
//   more: {<<: *machine, gpus: 2}            a merge adds the keys that the mapping lacks:  {gpus: 2, type: small}
//
// A mapping's own keys win over merged ones, wherever the << stands, and in `<<: [*a, *b]` those of `a` win. A copied
// member keeps the line on which it was written, since that is where a mistake in it must be mended. Aliases of aliases
// can make a small file stand for a huge tree, so the expanded size is counted and limited.
#include "yaml/yaml.hpp"

#include <yaml.h>

#include <set>

#include "base/fd.hpp"
#include "base/parse_json.hpp"
#include "muster/error.hpp"
#include "yaml/scalars.hpp"
#include "yaml/syntax_errors.hpp"

namespace muster {
namespace {

struct Node {
  Json scalar;  // For a list or a mapping it is an empty array or object, and the content is in `children`.
  std::optional<std::string> plain;  // The text of a scalar without quotes.
  std::string key;
  int line = 0;
  std::vector<Node> children;
};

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

  std::vector<Node> documents() {
    std::vector<Node> roots;
    for (advance(); event_.type != YAML_STREAM_END_EVENT; advance()) {
      if (event_.type != YAML_DOCUMENT_START_EVENT) continue;
      advance();
      Node node = read(0);
      // A stray `---` makes an empty document, which does no harm.
      if (!node.scalar.is_null()) roots.push_back(std::move(node));
    }
    return roots;
  }

 private:
  struct Anchored {
    Node node;
    std::size_t size;  // what each alias of it adds to the expanded size
  };

  [[nodiscard]] Error error(std::size_t line, const auto&... parts) const {
    return input_error(name_, ':', line, ": ", parts...);
  }
  [[nodiscard]] int line() const { return static_cast<int>(event_.start_mark.line) + 1; }

  void advance() {
    yaml_event_delete(&event_);
    const bool parsed = yaml_parser_parse(&parser_, &event_) != 0;
    if (!parsed) throw syntax_error();
  }

  [[nodiscard]] Error syntax_error() const {
    const std::string problem = parser_.problem == nullptr ? "out of memory" : parser_.problem;
    if (parser_.error == YAML_READER_ERROR) {
      // For a bad encoding libyaml gives only the offset, and not the line.
      const auto lines_before = std::ranges::count(bytes_.substr(0, parser_.problem_offset), '\n');
      return error(lines_before + 1, problem, "; save the file as UTF-8");
    }
    const SyntaxError found =
        explain_yaml_error(bytes_, {problem, parser_.problem_mark.line + 1,
                                    parser_.context == nullptr ? "" : parser_.context, parser_.context_mark.line + 1});
    return error(found.line, "this is not valid YAML: ", found.cause);
  }

  void grow(std::size_t size) {
    size_ += size;
    if (size_ > max_yaml_bytes)
      throw error(line(), "with its aliases expanded the file passes the limit of ", max_yaml_bytes >> 10U, " KiB");
  }

  // Reads the node that begins with the current event, and stops on its last event.
  Node read(std::size_t depth) {
    constexpr std::size_t size_of_empty_node = 2;
    if (depth >= max_json_depth) throw error(line(), "it is nested more than ", max_json_depth, " deep");
    if (event_.type == YAML_ALIAS_EVENT) return read_alias();
    // The anchor is the first field of every kind of event in the union, so this serves lists and mappings too.
    const std::string anchor = text_of(event_.data.scalar.anchor);
    const std::size_t size_before = size_;
    Node node{.line = line()};
    grow(size_of_empty_node);
    if (event_.type == YAML_SCALAR_EVENT) {
      read_scalar(node);
    } else if (event_.type == YAML_SEQUENCE_START_EVENT) {
      node.scalar = Json::array();
      node.children = read_items(depth + 1);
    } else {
      node.scalar = Json::object();
      node.children = read_members(depth + 1);
    }
    if (!anchor.empty()) anchors_[anchor] = {node, size_ - size_before};
    return node;
  }

  Node read_alias() {
    const auto found = anchors_.find(text_of(event_.data.alias.anchor));
    if (found == anchors_.end())
      throw error(line(), "no anchor comes before this alias; quote text that begins with *");
    grow(found->second.size);
    return found->second.node;
  }

  void read_scalar(Node& node) {
    const std::string text(reinterpret_cast<const char*>(event_.data.scalar.value), event_.data.scalar.length);
    grow(text.size());
    const bool is_plain = event_.data.scalar.plain_implicit != 0;
    if (is_plain) node.plain = text;
    node.scalar = is_plain ? yaml_1_2_scalar(text) : Json(text);
  }

  std::vector<Node> read_items(std::size_t depth) {
    std::vector<Node> items;
    for (advance(); event_.type != YAML_SEQUENCE_END_EVENT; advance()) items.push_back(read(depth));
    return items;
  }

  Node read_member(std::size_t depth) {
    const Node key = read(depth);
    if (key.scalar.is_array() || key.scalar.is_object())
      throw error(key.line, "a list or mapping stands where a key belongs; quote text that begins with { or [");
    advance();
    Node member = read(depth);
    member.key = key.scalar.text();
    member.line = key.line;
    return member;
  }

  // The value of a << is one mapping, or a list of them.
  static void collect_merged(const Node& value, std::vector<Node>& merged) {
    if (!value.scalar.is_array()) {
      merged.insert(merged.end(), value.children.begin(), value.children.end());
      return;
    }
    for (const Node& source : value.children)
      merged.insert(merged.end(), source.children.begin(), source.children.end());
  }

  std::vector<Node> read_members(std::size_t depth) {
    std::vector<Node> members;
    std::vector<Node> merged;
    std::set<std::string> keys;
    for (advance(); event_.type != YAML_MAPPING_END_EVENT; advance()) {
      Node member = read_member(depth);
      if (member.key == "<<") {
        collect_merged(member, merged);
        continue;
      }
      if (keys.contains(member.key))
        throw error(member.line, "the key ", excerpt(member.key), " appears twice; keep one");
      keys.insert(member.key);
      members.push_back(std::move(member));
    }
    for (Node& member : merged) {
      if (keys.contains(member.key)) continue;
      keys.insert(member.key);
      members.push_back(std::move(member));
    }
    return members;
  }

  const std::string& name_;
  std::string_view bytes_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::map<std::string, Anchored> anchors_;
  std::size_t size_ = 0;
};

std::string place_of_member(const std::string& parent, const std::string& key) {
  if (parent.empty()) return key;
  return cat(parent, '.', key);
}

// Converts the tree to JSON, and notes the line of each place in it, such as pools[0].count, in `yaml.lines`.
Json convert(const Node& node, std::string place, Yaml& yaml) {
  // Places are cut short, because a long key above many items would be stored again for each of them.
  constexpr std::size_t longest_place = 512;
  if (place.size() < longest_place) {
    yaml.lines[place] = node.line;
  } else {
    place.resize(longest_place);
  }
  Json json = node.scalar;
  for (const Node& child : node.children) {
    if (json.is_array()) {
      const std::string item_place = cat(place, '[', json.items().size(), ']');
      json.push(convert(child, item_place, yaml));
    } else {
      json.push(convert(child, place_of_member(place, child.key), yaml), child.key);
    }
  }
  return json;
}

Json convert_as_1_1(const Node& node) {
  if (node.plain) return yaml_1_1_scalar(*node.plain);
  Json json = node.scalar;
  for (const Node& child : node.children) json.push(convert_as_1_1(child), child.key);
  return json;
}

Yaml convert(const Node& root) {
  Yaml yaml;
  yaml.value = convert(root, "", yaml);
  yaml.value_in_1_1 = convert_as_1_1(root);
  return yaml;
}

// JSON is not quite YAML: a YAML parser refuses escaped surrogates, and takes some characters for line breaks.
class JsonReader {
 public:
  explicit JsonReader(std::string_view text) : text_(text) {}

  Node read() {
    const Json json = parse_json(text_, offsets_);
    return node_of(json);
  }

  /// The line of the last value that could be read.
  int last_line() { return offsets_.empty() ? 1 : line_at(offsets_.back()); }

 private:
  // The offsets only grow, so each part of the text is counted once.
  int line_at(std::size_t offset) {
    line_ += static_cast<int>(std::ranges::count(text_.substr(counted_, offset - counted_), '\n'));
    counted_ = offset;
    return line_;
  }

  Node node_of(const Json& json) {
    Node node{.scalar = Json(json.kind(), json.text()), .key = json.key(), .line = line_at(offsets_.at(next_))};
    ++next_;
    for (const Json& item : json.items()) node.children.push_back(node_of(item));
    return node;
  }

  std::string_view text_;
  std::vector<std::size_t> offsets_;
  std::size_t next_ = 0;
  std::size_t counted_ = 0;
  int line_ = 1;
};

// What begins like JSON and is none may still be YAML, as {a: 1} is.
std::vector<Node> read_documents(const std::string& name, std::string_view bytes) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (bytes.starts_with(byte_order_mark)) bytes.remove_prefix(byte_order_mark.size());
  if (!trim(bytes).starts_with('{')) return Parser(name, bytes).documents();
  JsonReader json(bytes);
  try {
    return {json.read()};
  } catch (const Error& as_json) {
    try {
      return Parser(name, bytes).documents();
    } catch (const Error&) {
      const SyntaxError found = explain_json_error(bytes, as_json.what(), json.last_line());
      throw input_error(name, ':', found.line, ": this is not valid JSON: ", found.cause);
    }
  }
}

Error too_large(const std::string& name) {
  return input_error(name, " is larger than the limit of ", max_yaml_bytes >> 10U, " KiB");
}

std::string read_stdin() {
  std::string bytes(max_yaml_bytes + 1, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), stdin));
  if (std::ferror(stdin) != 0) throw input_error("cannot read stdin: ", errno_text());
  if (bytes.size() > max_yaml_bytes) throw too_large("stdin");
  return bytes;
}

}  // namespace

int Yaml::line_of(std::string_view place) const {
  while (!place.empty() && !lines.contains(place)) {
    const auto last_step = place.find_last_of(".[");
    place = place.substr(0, last_step == std::string_view::npos ? 0 : last_step);
  }
  return std::max(1, lines.find(place)->second);
}

std::vector<Yaml> parse_yaml_documents(const std::string& name, std::string_view bytes) {
  if (bytes.empty()) bytes = "";  // An empty view may have a null pointer, which libyaml does not accept.
  std::vector<Yaml> documents;
  for (const Node& root : read_documents(name, bytes)) documents.push_back(convert(root));
  return documents;
}

Yaml only_document(const std::string& name, std::vector<Yaml> documents) {
  if (documents.empty()) return convert({});
  if (documents.size() > 1)
    throw input_error(name, ':', documents[1].line_of(""), ": a second document begins; expected one job in a file");
  return std::move(documents.front());
}

std::string read_yaml_text(const fs::path& file) {
  if (file == "-") return read_stdin();
  errno = 0;
  const auto bytes = read_file(file, max_yaml_bytes);
  if (bytes) return *bytes;
  if (errno != 0) throw input_error("cannot read ", file.string(), ": ", errno_text());
  throw too_large(file);
}

Yaml parse_yaml(const std::string& name, std::string_view bytes) {
  return only_document(name, parse_yaml_documents(name, bytes));
}

Yaml read_yaml(const fs::path& file) { return parse_yaml(file, read_yaml_text(file)); }

}  // namespace muster
