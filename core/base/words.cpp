#include "base/words.hpp"

#include "muster/error.hpp"

namespace muster {
namespace {

// Appends the quoted text that starts at `at`, and returns the position of its closing quote.
std::size_t read_quoted(std::string_view line, std::size_t at, std::string& word) {
  const char quote = line[at];
  for (++at; at < line.size(); ++at) {
    if (line[at] == quote) return at;
    const bool escapes =
        quote == '"' && line[at] == '\\' && at + 1 < line.size() && contains("\"\\$`\n", line.substr(at + 1, 1));
    if (escapes) ++at;
    const bool joins_lines = escapes && line[at] == '\n';
    if (!joins_lines) word += line[at];
  }
  throw usage_error(excerpt(line), " has a ", quote, " that is never closed");
}

}  // namespace

// As a POSIX shell splits it, but nothing is expanded: a 'b c' d\ e $HOME is the four words a, b c, d e and $HOME.
Strings split_words(std::string_view line) {
  Strings words;
  bool in_word = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const std::string_view letter = line.substr(at, 1);
    if (line.substr(at, 2) == "\\\n") {
      ++at;
      continue;
    }
    if (contains(" \t\r\n", letter)) {
      in_word = false;
      continue;
    }
    if (!in_word && contains("|&;<>", letter)) {
      throw usage_error(excerpt(line), " has an unquoted ", letter,
                        ", but no shell runs it; quote that, or write sh -c '...'");
    }
    if (!in_word) words.emplace_back();
    in_word = true;
    if (letter == "'" || letter == "\"") {
      at = read_quoted(line, at, words.back());
    } else {
      if (letter == "\\" && at + 1 < line.size()) ++at;
      words.back() += line[at];
    }
  }
  return words;
}

std::string quote_words(const Strings& words) {
  constexpr std::string_view plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
  Strings quoted;
  for (const std::string& word : words) {
    if (!word.empty() && word.find_first_not_of(plain) == std::string::npos) {
      quoted.push_back(word);
      continue;
    }
    std::string text = "'";
    for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
    quoted.push_back(text + "'");
  }
  return join(quoted, " ");
}

}  // namespace muster
