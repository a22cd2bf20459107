#include "trainer/tables/records.hpp"

#include <algorithm>

#include "trainer/tables/swar.hpp"

namespace muster::tables {
namespace {

constexpr std::size_t none = std::string_view::npos;

bool is_blank(char letter, char delimiter) { return (letter == ' ' || letter == '\t') && letter != delimiter; }

std::size_t skip_blanks(std::string_view text, std::size_t at, char delimiter) {
  while (at < text.size() && is_blank(text[at], delimiter)) ++at;
  return at;
}

std::size_t end_of_field(std::string_view text, std::size_t at, char delimiter) {
  while (at < text.size() && text[at] != delimiter && text[at] != '\n' && text[at] != '\r') ++at;
  return at;
}

// A doubled quote stands for a quote within the field, and does not close it.
std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t at = text.find('"', open + 1);
  while (at != none && text.substr(at, 2) == "\"\"") at = text.find('"', at + 2);
  return at;
}

std::string_view trimmed(std::string_view field) {
  while (!field.empty() && is_blank(field.front(), 0)) field.remove_prefix(1);
  while (!field.empty() && is_blank(field.back(), 0)) field.remove_suffix(1);
  return field;
}

}  // namespace

// The fast path, for a line without quotes, as most are. It finds the delimiters 64 letters at a time, and so declines
// a line near the end of the text, where that would read too far.
bool Record::take_plain_line(std::string_view& text, char delimiter) {
  const std::size_t end = text.find('\n');
  if (end == none || text.size() - end < swar::reach) return false;
  std::string_view line = text.substr(0, end);
  if (line.ends_with('\r')) line.remove_suffix(1);
  if (line.find('\r') != none || line.find('"') != none) return false;

  std::size_t begin = 0;
  for (std::size_t block = 0; block < line.size(); block += swar::reach) {
    // Each round takes the lowest set bit, which is the next delimiter, and then clears it.
    for (auto places = swar::places_of(delimiter, &line[block]); places != 0; places &= places - 1) {
      const std::size_t at = block + std::countr_zero(places);
      if (at >= line.size()) break;
      fields_.emplace_back(&line[begin], at - begin);
      begin = at + 1;
    }
  }
  fields_.push_back(line.substr(begin));
  const bool has_blanks = line.find(' ') != none || (delimiter != '\t' && line.find('\t') != none);
  if (has_blanks) std::ranges::transform(fields_, fields_.begin(), trimmed);
  text.remove_prefix(end + 1);
  return true;
}

Record::Result Record::take(std::string_view& text, char delimiter, bool at_end) {
  fields_.clear();
  lines_ = 1;
  is_padded_ = false;
  if (try_plain_) is_padded_ = take_plain_line(text, delimiter);
  if (is_padded_) return Result::whole;
  return take_any_record(text, delimiter, at_end);
}

// The general path, which goes field by field.
Record::Result Record::take_any_record(std::string_view& text, char delimiter, bool at_end) {
  if (!unquoted_.empty()) unquoted_.clear();
  std::size_t next_field = 0;
  while (true) {
    const std::size_t begin = skip_blanks(text, next_field, delimiter);
    const bool quoted = begin < text.size() && text[begin] == '"';
    const std::size_t close = quoted ? closing_quote(text, begin) : begin;
    if (close == none) return Result::needs_more;
    const std::size_t end = end_of_field(text, close, delimiter);
    // One more letter may turn " into "", or \r into \r\n.
    if (end + 1 >= text.size() && !at_end) return Result::needs_more;

    std::string_view field = text.substr(begin, end - begin);
    if (quoted) {
      if (skip_blanks(text, close + 1, delimiter) != end) return Result::text_after_quote;
      field = unquote(text.substr(begin + 1, close - begin - 1));
    }
    fields_.push_back(trimmed(field));
    if (end < text.size() && text[end] == delimiter) {
      next_field = end + 1;
      continue;
    }

    const bool is_crlf = text.substr(end, 2) == "\r\n";
    // If lines end in a bare \r, the fast path would search all the text for a \n on every line, in vain.
    try_plain_ = is_crlf || text.substr(end, 1) != "\r";
    const std::size_t break_size = is_crlf ? 2 : 1;
    text.remove_prefix(std::min(text.size(), end + break_size));
    return Result::whole;
  }
}

// Turns "" into ". Every kind of line break becomes \n, so that a category is the same in a file from Windows.
std::string_view Record::unquote(std::string_view inside) {
  if (end_of_field(inside, 0, '"') == inside.size()) return inside;
  std::string& text = unquoted_.emplace_back();
  for (std::size_t at = 0; at < inside.size(); ++at) {
    const bool is_pair = inside[at] == '"' || inside.substr(at, 2) == "\r\n";
    if (is_pair) ++at;  // Only the second letter of a pair is kept.
    text += inside[at] == '\r' ? '\n' : inside[at];
    if (text.back() == '\n') ++lines_;
  }
  return text;
}

std::size_t Record::filled_size() const {
  std::size_t size = fields_.size();
  while (size > 0 && fields_[size - 1].empty()) --size;
  return size;
}

}  // namespace muster::tables
