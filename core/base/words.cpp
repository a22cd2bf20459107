#include "base/words.hpp"

#include "muster/error.hpp"
#include "muster/kit/shell.hpp"

namespace muster {

// As a POSIX shell splits it, but nothing is expanded: a 'b c' d\ e $HOME is the four words a, b c, d e and $HOME.
Strings split_words(std::string_view line) {
  constexpr std::string_view between_words = " \t\r\n";
  kit::ShellLexer lexer(line, kit::ShellLexer::Substitutions::plain_letters);
  Strings words;
  while (!lexer.rest().empty()) {
    const std::string_view letter = lexer.rest().substr(0, 1);
    if (contains("|&;<>", letter)) {
      throw usage_error(excerpt(line), " has an unquoted ", letter,
                        ", but no shell runs it; quote that, or write sh -c '...'");
    }
    if (contains(between_words, letter)) {
      lexer.skip(letter);
    } else if (!lexer.skip("\\\n")) {
      words.push_back(lexer.take_word(between_words));
    }
  }
  if (lexer.open_quote() != 0) throw usage_error(excerpt(line), " has a ", lexer.open_quote(), " that is never closed");
  return words;
}

std::string quote_words(const Strings& words) {
  Strings quoted;
  std::ranges::transform(words, std::back_inserter(quoted), kit::shell_quoted);
  return join(quoted, " ");
}

}  // namespace muster
