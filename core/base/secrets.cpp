#include "base/secrets.hpp"

#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>

#include "base/secret_forms.hpp"
#include "base/words.hpp"
#include "muster/error.hpp"
#include "muster/json.hpp"

namespace muster {
namespace {

// A shorter one is masked only where it stands as a word, or it would be blanked out of unrelated text.
constexpr std::size_t shortest_anywhere = 6;
constexpr std::size_t shortest_beginning = 3;
// So much of a secret's beginning is masked whatever follows it.
constexpr std::size_t long_beginning = 64;

// USE_AUTH_TOKEN=1 holds no secret, and masking it would hide rank 1.
bool is_switch(std::string_view value) {
  const Strings switches = {"TRUE", "FALSE", "YES", "OFF", "NONE", "NULL", "AUTO"};
  const bool is_small_number = value.size() <= 3 && parse_integer(value);
  return value.size() <= 2 || is_small_number || std::ranges::count(switches, upper(std::string(value))) > 0;
}

bool is_word(std::string_view text, std::size_t begin, std::size_t end) {
  const auto is_letter = [&](std::size_t at) { return std::isalnum(static_cast<unsigned char>(text[at])) != 0; };
  return (begin == 0 || !is_letter(begin - 1)) && (end == text.size() || !is_letter(end));
}

bool is_value_of_secret_option(const Strings& words, std::size_t at) {
  if (at == 0 || words[at].starts_with("--")) return false;
  const std::string& option = words[at - 1];
  if (option.starts_with("--use") && words[at].ends_with(".py"))
    return false;  // It was a flag, and this is the script.
  return option.starts_with('-') && option.find_first_of("= ") == std::string::npos && names_a_secret(option);
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char letter : text) {
    const bool is_plain = std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains("_.-~", {&letter, 1});
    encoded += is_plain ? cat(letter) : '%' + boost::algorithm::hex(cat(letter));
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view pair = text.substr(at + 1, 2);
    unsigned char code = 0;
    const bool is_escape =
        text[at] == '%' && std::from_chars(pair.data(), pair.data() + pair.size(), code, 16).ptr == pair.data() + 2;
    decoded += is_escape ? static_cast<char>(code) : text[at];
    if (is_escape) at += 2;
  }
  return decoded;
}

// As Python's json module writes what is not ASCII.
std::string unicode_escaped(const std::string& text) {
  std::string escaped;
  for (const char16_t unit : boost::locale::conv::utf_to_utf<char16_t>(text)) {
    const std::string bytes = {static_cast<char>(unit >> 8U), static_cast<char>(unit)};
    escaped += unit < 0x80 ? bytes.substr(1) : "\\u" + boost::algorithm::hex_lower(bytes);
  }
  return escaped;
}

// As it stands in a URL, or between the quotes of excerpt(), JSON, a shell, Python's shlex and Python's repr.
std::set<std::string> spellings_of(const std::string& secret) {
  using boost::algorithm::replace_all_copy;
  std::string on_one_line = secret;
  std::ranges::replace_if(on_one_line, [](unsigned char letter) { return letter < ' '; }, '?');
  const std::string quoted = Json(secret).dump();
  const std::string in_json = quoted.substr(1, quoted.size() - 2);
  const std::string in_repr = replace_all_copy(in_json, R"(\")", R"(")");
  return {secret,
          on_one_line,
          in_json,
          unicode_escaped(in_json),
          percent_encoded(secret),
          percent_decoded(secret),
          replace_all_copy(secret, "'", R"('\'')"),
          replace_all_copy(secret, "'", R"('"'"')"),
          in_repr,
          replace_all_copy(in_repr, "'", R"(\')")};
}

// How much of `text` is left where a printer has cut it, within its first `length` bytes: before "...", "…", or the
// quote in rich's 'abc'+20. The secret may itself go on with a dot there.
std::size_t length_before_cut(std::string_view text, std::size_t length) {
  for (const std::string_view mark : {"…", "'+", "\"+"}) {
    if (text.substr(length).starts_with(mark)) return length;
  }
  return text.substr(0, length + 3).rfind("...");
}

// `parts` are views into `text`, and may overlap.
std::string masked(std::string_view text, const std::vector<std::string_view>& parts) {
  if (parts.empty()) return std::string(text);
  std::vector<bool> is_secret(text.size());
  for (const std::string_view part : parts)
    std::fill_n(is_secret.begin() + (part.data() - text.data()), part.size(), true);
  std::string shown;
  bool is_in_mask = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_hidden = is_secret[at] && text[at] != '\n';
    if (!is_hidden) shown += text[at];
    if (is_hidden && !is_in_mask) shown += Redactor::mask;
    is_in_mask = is_hidden;
  }
  return shown;
}

}  // namespace

Redactor::Redactor(const Environment& env, const StringMap& parameters) {
  for (const StringMap* values : {&env, &parameters}) {
    for (const auto& [name, value] : *values) {
      if (names_a_secret(name)) learn(value);
      if (value.find_first_of("=: ") != std::string::npos) learn_from_word(value);
    }
  }
}

void Redactor::learn_arguments(const Strings& words) {
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (is_value_of_secret_option(words, at)) learn(words[at]);
    learn_from_word(words[at]);
  }
}

void Redactor::learn_from_word(std::string_view word) {
  for (const std::string_view secret : find_secrets_in_word(word)) learn(secret);
  if (!contains(word, " ")) return;
  Strings inner;
  try {
    inner = split_words(word);
  } catch (const Error&) {
    inner = split(word, " \t\r\n");
  }
  if (inner.size() > 1) learn_arguments(inner);
}

void Redactor::learn(std::string_view secret) {
  if (is_switch(secret)) return;
  learn_spellings(std::string(secret));
  for (const std::string& line : split(secret, "\r\n")) {
    if (!is_switch(line)) learn_spellings(line);
  }
}

void Redactor::learn_spellings(const std::string& secret) {
  for (const std::string& spelling : spellings_of(secret)) {
    if (spellings_.insert(spelling).second) pieces_.learn(spelling);
  }
}

std::vector<std::string_view> Redactor::find_known(std::string_view text) const {
  std::vector<std::string_view> found = pieces_.find(text);
  for (const std::string& secret : spellings_) {
    const std::string_view beginning = std::string_view(secret).substr(0, shortest_beginning);
    if (beginning.size() < shortest_beginning) continue;
    for (auto at = text.find(beginning); at != std::string::npos; at = text.find(beginning, at + 1)) {
      const std::string_view rest = text.substr(at);
      std::size_t length = std::ranges::mismatch(rest, secret).in1 - rest.begin();
      if (length > long_beginning) {
        found.push_back(rest.substr(0, length));
        at += length - long_beginning;  // A secret that repeats itself would otherwise take quadratic time.
        continue;
      }
      if (length < secret.size()) length = length_before_cut(rest, length);
      if (length == std::string::npos || length < shortest_beginning) continue;
      if (length >= shortest_anywhere || is_word(text, at, at + length)) found.push_back(rest.substr(0, length));
    }
  }
  return found;
}

std::string Redactor::operator()(std::string_view text) const {
  std::vector<std::string_view> secrets = find_known(text);
  std::ranges::copy(find_secrets_in_text(text), std::back_inserter(secrets));
  return masked(text, secrets);
}

Strings Redactor::each(const Strings& words) const {
  Strings shown;
  for (std::size_t at = 0; at < words.size(); ++at) {
    std::vector<std::string_view> secrets = find_known(words[at]);
    std::ranges::copy(find_secrets_in_word(words[at]), std::back_inserter(secrets));
    if (is_value_of_secret_option(words, at)) secrets.emplace_back(words[at]);
    shown.push_back(masked(words[at], secrets));
  }
  return shown;
}

}  // namespace muster
