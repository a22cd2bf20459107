// The words of a POSIX shell's command line. Nothing is expanded, and no input is an error.
#pragma once

#include "muster/text.hpp"

namespace muster::kit {

/// The word as a shell must be given it.
inline std::string shell_quoted(std::string_view word) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
  if (!word.empty() && word.find_first_not_of(plain) == std::string_view::npos) return std::string(word);
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

/// Takes text off the front of a script.
class ShellLexer {
 public:
  /// What becomes of $(date), ${name} and `date`.
  enum class Substitutions : std::uint8_t { plain_letters, kept_whole };

  ShellLexer(std::string_view script, Substitutions substitutions) : rest_(script), substitutions_(substitutions) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }
  /// The quote that the script has ended in, or 0.
  [[nodiscard]] char open_quote() const { return open_quote_; }

  bool skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string take(std::size_t count) {
    std::string taken(rest_.substr(0, count));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string take_until(std::string_view letters) { return take(rest_.find_first_of(letters)); }

  std::string take_bracketed(char open, char close) {
    int depth = 0;
    for (std::size_t at = 0; at < rest_.size(); ++at) {
      if (rest_[at] == open) ++depth;
      if (rest_[at] == close) --depth;
      if (rest_[at] == close && depth == 0) return take(at + 1);
    }
    return take(rest_.size());
  }

  /// Up to the first of the `ends` that is not quoted, and without its quotes.
  std::string take_word(std::string_view ends) {
    std::string word;
    while (!rest_.empty() && !contains(ends, rest_.substr(0, 1))) {
      if (skip("'")) {
        word += take_until("'");
        if (!skip("'")) open_quote_ = '\'';
      } else if (skip("\"")) {
        while (!rest_.empty() && !rest_.starts_with('"')) word += take_piece(/*is_quoted=*/true);
        if (!skip("\"")) open_quote_ = '"';
      } else {
        word += take_piece(/*is_quoted=*/false);
      }
    }
    return word;
  }

 private:
  // One letter, or one whole substitution, whose blanks and quotes must not end the word.
  std::string take_piece(bool is_quoted) {
    if (substitutions_ == Substitutions::kept_whole) {
      if (rest_.starts_with("$(") || rest_.starts_with("=(")) return take_bracketed('(', ')');
      if (rest_.starts_with("${")) return take_bracketed('{', '}');
      if (rest_.starts_with('`')) return take(std::min(rest_.find('`', 1), rest_.size() - 1) + 1);
    }
    if (skip("\\\n")) return "";
    const bool can_be_escaped = rest_.size() > 1 && (!is_quoted || contains("\"\\$`", rest_.substr(1, 1)));
    if (can_be_escaped) skip("\\");
    return take(1);
  }

  std::string_view rest_;
  Substitutions substitutions_;
  char open_quote_ = 0;
};

}  // namespace muster::kit
