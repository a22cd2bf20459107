#include "base/secret_pieces.hpp"

#include <cstring>

namespace muster {
namespace {

constexpr std::size_t stretch_length = sizeof(std::uint64_t);
constexpr std::size_t shortest_whole = 6;
constexpr std::size_t shortest_end = 3;
// Ordinary text seldom shares this many letters with a secret.
constexpr std::size_t long_piece = 12;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_capital(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_lower_case(char letter) { return letter >= 'a' && letter <= 'z'; }

// The length of the layout that `text` begins with, or 0.
std::size_t layout_length(std::string_view text, bool begins_line) {
  constexpr std::size_t longest_label = 24;
  const char first = text.front();
  if (first == '\x1b' && text.starts_with("\x1b[")) {
    const std::size_t last = text.substr(0, longest_label).find_first_not_of("0123456789;", 2);
    if (last != std::string_view::npos) return last + 1;
  }
  if (first == '[' && begins_line) {
    const std::size_t end = text.substr(0, longest_label).find("]: ");
    if (end != std::string_view::npos) return end + 2;
  }
  // Unicode's box-drawing characters, U+2500 to U+257F.
  if (text.size() >= 3 && (text.starts_with("\xE2\x94") || text.starts_with("\xE2\x95"))) return 3;
  const bool is_blank = static_cast<unsigned char>(first) <= ' ';
  if (is_blank || first == '|' || first == '\'' || first == '"' || first == '\\') return 1;
  return 0;
}

struct Stripped {
  std::string letters;
  std::vector<std::size_t> origins;  // Of each letter, in the text.
};

Stripped strip_layout(std::string_view text) {
  Stripped stripped;
  bool begins_line = true;
  for (std::size_t at = 0; at < text.size();) {
    if (text[at] == '\n') begins_line = true;
    if (const std::size_t length = layout_length(text.substr(at), begins_line); length > 0) {
      at += length;
      continue;
    }
    stripped.letters += text[at];
    stripped.origins.push_back(at);
    begins_line = false;
    ++at;
  }
  return stripped;
}

std::uint64_t stretch_at(const std::string& letters, std::size_t at) {
  std::uint64_t stretch = 0;
  std::memcpy(&stretch, &letters[at], sizeof stretch);
  return stretch;
}

// Whether it changes twice between letters and digits, or from lower case to a capital, which a word does not.
bool looks_random(std::string_view piece) {
  int changes = 0;
  for (std::size_t at = 1; at < piece.size(); ++at) {
    const char before = piece[at - 1];
    const char letter = piece[at];
    const bool has_digit = is_digit(before) || is_digit(letter);
    const bool has_letter = is_capital(before) || is_lower_case(before) || is_capital(letter) || is_lower_case(letter);
    if ((has_digit && has_letter) || (is_lower_case(before) && is_capital(letter))) ++changes;
  }
  return changes >= 2;
}

// A path, a URL or a document has parts that are no secret. The secrets inside it are learnt by themselves.
bool has_public_parts(std::string_view secret) {
  const bool is_path = secret.starts_with('/') && contains(secret, ".");
  return is_path || secret.starts_with('{') || contains(secret, "://") || contains(secret, "\": ") ||
         contains(secret, "AccountName=");
}

// Positions are those among the stripped letters, and an edge is the position of the letter that follows it.
class PieceSearch {
 public:
  PieceSearch(const Strings& secrets, const SecretPieces::Stretches& stretches, std::string_view text)
      : secrets_(secrets), stretches_(stretches), text_(text), stripped_(strip_layout(text)) {}

  std::vector<std::string_view> run() {
    for (const std::string& secret : secrets_) {
      find_wrapped(secret);
      find_ends_after_ellipses(secret, "...");
      find_ends_after_ellipses(secret, "…");
    }
    find_pieces();
    return std::move(found_);
  }

 private:
  [[nodiscard]] std::string_view letters() const { return stripped_.letters; }

  // Unlike std::string::find, memmem takes linear time on any input.
  [[nodiscard]] std::size_t find_from(std::size_t from, std::string_view part) const {
    const std::string_view rest = letters().substr(from);
    const void* match = ::memmem(rest.data(), rest.size(), part.data(), part.size());
    if (match == nullptr) return std::string_view::npos;
    return static_cast<const char*>(match) - letters().data();
  }

  [[nodiscard]] std::string_view original(std::size_t begin, std::size_t end) const {
    const std::size_t first = stripped_.origins[begin];
    return text_.substr(first, stripped_.origins[end - 1] + 1 - first);
  }

  // The text's own ends count as line breaks.
  [[nodiscard]] std::string_view layout_at(std::size_t edge) const {
    if (edge == 0 || edge == letters().size()) return "\n";
    const std::size_t first = stripped_.origins[edge - 1] + 1;
    return text_.substr(first, stripped_.origins[edge] - first);
  }

  [[nodiscard]] bool is_cut_at(std::size_t edge) const {
    const std::string_view layout = layout_at(edge);
    if (contains(layout, "\n") || contains(layout, "|") || contains(layout, "│")) return true;
    for (const std::string_view mark : {"...", "…", "[...]"}) {
      if (letters().substr(edge).starts_with(mark) || letters().substr(0, edge).ends_with(mark)) return true;
    }
    return !layout.empty() && letters()[edge] == '+';  // As in rich's 'abc'+20.
  }

  void add(std::size_t begin, std::size_t end) {
    for (std::size_t edge = begin + 1; edge <= end; ++edge) {
      if (edge < end && !contains(layout_at(edge), "\n")) continue;
      found_.push_back(original(begin, edge));
      begin = edge;
    }
  }

  // Within one line, "pass word" is not the secret "password".
  void find_wrapped(const std::string& secret) {
    for (std::size_t at = find_from(0, secret); at != std::string::npos; at = find_from(at + secret.size(), secret)) {
      const std::string_view shown = original(at, at + secret.size());
      if (contains(shown, "\n") || contains(shown, "\x1b")) add(at, at + secret.size());
    }
  }

  // As in pytest's 'hf_Xq...zKp2'. Longer ends are found by their stretches.
  void find_ends_after_ellipses(std::string_view secret, std::string_view mark) {
    for (std::size_t at = find_from(0, mark); at != std::string::npos; at = find_from(at + 1, mark)) {
      const std::size_t begin = at + mark.size();
      for (std::size_t length = std::min(secret.size(), long_piece); length >= shortest_end; --length) {
        if (!letters().substr(begin).starts_with(secret.substr(secret.size() - length))) continue;
        if (layout_at(begin).empty() && ends_word(begin + length)) add(begin, begin + length);
      }
    }
  }

  [[nodiscard]] bool ends_word(std::size_t edge) const {
    return !layout_at(edge).empty() || std::isalnum(static_cast<unsigned char>(letters()[edge])) == 0;
  }

  void find_pieces() {
    std::size_t at = 0;
    while (at + stretch_length <= letters().size()) {
      const auto stretch = stretches_.find(stretch_at(stripped_.letters, at));
      if (stretch == stretches_.end()) {
        ++at;
        continue;
      }
      const std::size_t begin = at;
      SecretPieces::Place last = stretch->second;
      for (++at; at + stretch_length <= letters().size(); ++at) {
        const auto next = stretches_.find(stretch_at(stripped_.letters, at));
        if (next == stretches_.end()) break;
        last = next->second;
      }
      const std::string_view head =
          std::string_view(secrets_[stretch->second.secret]).substr(0, stretch->second.offset);
      const std::string_view tail = std::string_view(secrets_[last.secret]).substr(last.offset + stretch_length);
      judge_piece(begin, at - 1 + stretch_length, head, tail);
    }
  }

  // The piece may have taken up a letter of the next line by chance, so a cut just inside it counts too.
  [[nodiscard]] bool is_cut_near(std::size_t edge, std::size_t inside) const {
    return is_cut_at(edge) || is_cut_at(inside);
  }

  // `head` and `tail` are what the secret has before and after the piece.
  void judge_piece(std::size_t begin, std::size_t end, std::string_view head, std::string_view tail) {
    const std::string_view piece = letters().substr(begin, end - begin);
    const bool is_cut_before = is_cut_near(begin, begin + 1);
    const bool is_cut_after = is_cut_near(end, end - 1);
    const bool is_cut = (is_cut_before && !head.empty()) || (is_cut_after && !tail.empty());
    const bool is_long = piece.size() >= long_piece;
    const bool is_end_of_secret = head.empty() || tail.empty();
    // A label that is not known as one, such as a time, may stand before the rest of a wrapped secret.
    const bool stands_alone = !layout_at(begin).empty() && is_cut_after;
    if (looks_random(piece)) {
      if (!is_long && !is_cut && !is_end_of_secret && !stands_alone) return;
    } else if (!is_long || !(is_cut || stands_alone)) {
      return;
    }
    add(begin, end);
    if (is_cut_after) find_short_tail(end, tail);
    find_short_head(begin, head);
  }

  // These two find a rest that is too short for a stretch, beyond whatever else stands between it and the piece.
  void find_short_tail(std::size_t end, std::string_view tail) {
    if (tail.size() < shortest_end || tail.size() >= long_piece) return;
    const std::size_t at = letters().substr(end, longest_gap).find(tail);
    if (at != std::string::npos && !layout_at(end + at).empty()) add(end + at, end + at + tail.size());
  }

  void find_short_head(std::size_t begin, std::string_view head) {
    if (head.size() < shortest_end || head.size() >= long_piece) return;
    const std::size_t from = begin - std::min(begin, longest_gap);
    const std::size_t at = letters().substr(from, begin - from).rfind(head);
    if (at != std::string::npos && is_cut_at(from + at + head.size())) add(from + at, from + at + head.size());
  }

  static constexpr std::size_t longest_gap = 120;

  const Strings& secrets_;
  const SecretPieces::Stretches& stretches_;
  std::string_view text_;
  Stripped stripped_;
  std::vector<std::string_view> found_;
};

}  // namespace

void SecretPieces::learn(std::string_view secret) {
  std::string letters = strip_layout(secret).letters;
  if (letters.size() < shortest_whole || std::ranges::find(secrets_, letters) != secrets_.end()) return;
  if (!has_public_parts(secret)) {
    for (std::size_t at = 0; at + stretch_length <= letters.size(); ++at)
      stretches_.try_emplace(stretch_at(letters, at), Place{secrets_.size(), at});
  }
  secrets_.push_back(std::move(letters));
}

std::vector<std::string_view> SecretPieces::find(std::string_view text) const {
  if (secrets_.empty()) return {};
  return PieceSearch(secrets_, stretches_, text).run();
}

}  // namespace muster
