#include "base/secret_forms.hpp"

#include <array>

namespace muster {
namespace {

using Parts = std::vector<std::string_view>;

constexpr std::size_t nowhere = std::string_view::npos;
constexpr std::string_view blanks = " \t\r\n";
constexpr std::string_view digits = "0123456789";
constexpr std::string_view name_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

std::string_view name_that_ends(std::string_view text) { return text.substr(text.find_last_not_of(name_letters) + 1); }

// What it begins with, up to one of `ends`, or else between its quotes.
std::string_view value_that_begins(std::string_view text, std::string_view ends) {
  if (!text.starts_with('"') && !text.starts_with('\'')) return text.substr(0, text.find_first_of(ends));
  std::size_t end = 1;
  while (end < text.size() && text[end] != text.front() && text[end] != '\n') end += text[end] == '\\' ? 2 : 1;
  return text.substr(1, end - 1);
}

// `rest` follows the "://". People do not escape their passwords, so one may hold any of "@/:#?", and it runs up to the
// last "@". Without a password, what comes before the "@" is a token under HTTP and Redis, and elsewhere a user or a
// container.
//
//   me:p@ss/word@db/table      me@server:password@db      TOKEN@github.com/repo      host.com:8080/package@1.0
void find_credentials(std::string_view scheme, std::string_view rest, Parts& secrets) {
  constexpr std::size_t shortest_token = 20;
  const bool is_http = contains(upper(std::string(scheme)), "HTTP");
  const std::string_view authority = rest.substr(0, rest.find_first_of("/?#"));
  const std::size_t colon = authority.find(':');
  const std::size_t last_at = rest.rfind('@');
  if (rest.starts_with('[')) return;  // An IPv6 address.
  const std::string_view after_colon = colon == nowhere ? "" : authority.substr(colon + 1);
  const bool has_port = !after_colon.empty() && after_colon.find_first_not_of(digits) == nowhere;
  const std::string_view host = authority.substr(0, colon);
  const bool is_host = contains(host, ".") || host == "localhost" || scheme == "hdfs";
  const bool is_port_certain = has_port && is_host;
  if (colon != nowhere && last_at != nowhere && last_at > colon && !is_port_certain) {
    const std::string_view password = rest.substr(colon + 1, last_at - colon - 1);
    secrets.push_back(password);
    const bool is_user_a_token = colon >= shortest_token || is_among(password, {"", "x-oauth-basic"});
    if (is_http && is_user_a_token) secrets.push_back(rest.substr(0, colon));
  } else if ((is_http || scheme.starts_with("redis")) && contains(authority, "@")) {
    secrets.push_back(authority.substr(0, authority.rfind('@')));
  } else if (colon != nowhere && !has_port && contains(rest, "...'")) {
    secrets.push_back(rest.substr(colon + 1, rest.rfind("...'") - colon - 1));  // An excerpt has ended before the "@".
  }
}

void find_in_urls(std::string_view text, std::string_view ends, Parts& secrets) {
  for (std::size_t at = text.find("://"); at != nowhere; at = text.find("://", at + 1)) {
    std::string_view rest = text.substr(at + 3);
    const std::string_view up_to_next_url = rest.substr(0, rest.find("://"));
    if (!ends.empty() || contains(up_to_next_url, "@") || !contains(up_to_next_url, ":")) rest = up_to_next_url;
    find_credentials(name_that_ends(text.substr(0, at)), rest.substr(0, rest.find_first_of(ends)), secrets);
  }
}

bool is_secret_parameter(std::string_view name) {
  const std::string capitals = upper(std::string(name));
  return names_a_secret(name) || is_among(capitals, {"SIG", "PWD"}) || capitals.ends_with("SIGNATURE");
}

// A lower-case name that stands alone is left, since a traceback is full of such as `sorted(rows, key=len)`.
void find_in_settings(std::string_view text, Parts& secrets) {
  for (std::size_t at = text.find('='); at != nowhere; at = text.find('=', at + 1)) {
    const std::string_view name = name_that_ends(text.substr(0, at));
    if (!is_secret_parameter(name)) continue;
    const std::string_view before = text.substr(0, at - name.size());
    const std::string_view rest = text.substr(at + 1);
    const bool is_in_query = before.ends_with('?') || before.ends_with('&');
    const bool has_capitals = std::ranges::any_of(name, [](char letter) { return letter >= 'A' && letter <= 'Z'; });
    const bool is_in_list = before.ends_with('=') || before.ends_with(',');  // As in --set=db.password=VALUE.
    if (is_in_query) {
      secrets.push_back(rest.substr(0, rest.find_first_of("& \t\r\n\"'")));
    } else if (before.ends_with(';')) {
      secrets.push_back(value_that_begins(rest, "; \t\r\n\"'"));
    } else if (name != "PWD" && (name.starts_with('-') || has_capitals || is_in_list)) {
      secrets.push_back(value_that_begins(rest, blanks));
    }
  }
}

void find_in_options(std::string_view text, Parts& secrets) {
  for (std::size_t at = text.find(' '); at != nowhere; at = text.find(' ', at + 1)) {
    const std::string_view name = name_that_ends(text.substr(0, at));
    const std::string_view rest = text.substr(at + 1);
    if (name == "Bearer" || text.substr(0, at).ends_with("uthorization: Basic"))
      secrets.push_back(rest.substr(0, rest.find_first_of(" \t\r\n\"'")));
    const bool is_option = name.starts_with("--") && !rest.starts_with("--");
    if (is_option && names_a_secret(name)) secrets.push_back(value_that_begins(rest, blanks));
  }
}

// As JSON or Python shows a dictionary.
void find_in_members(std::string_view text, Parts& secrets) {
  for (std::size_t at = text.find(':', 1); at != nowhere; at = text.find(':', at + 1)) {
    if (text[at - 1] != '"' && text[at - 1] != '\'') continue;
    const std::string_view name = name_that_ends(text.substr(0, at - 1));
    const std::string_view rest = trim(text.substr(at + 1));
    const bool is_quoted = rest.starts_with('"') || rest.starts_with('\'');
    if (is_quoted && name != "key" && names_a_secret(name)) secrets.push_back(value_that_begins(rest, ""));
  }
}

void find_own_secrets(std::string_view text, Parts& secrets) {
  for (std::size_t at = text.find(own_secret_prefix); at != nowhere; at = text.find(own_secret_prefix, at + 1)) {
    const std::size_t end = text.find_first_not_of(digits, at + own_secret_prefix.size());
    secrets.push_back(text.substr(at, end - at));
  }
}

Parts without_empty(Parts parts) {
  std::erase_if(parts, [](std::string_view part) { return part.empty(); });
  return parts;
}

}  // namespace

bool names_a_secret(std::string_view name) {
  const Strings words = split(upper(std::string(name)), "_-.");
  if (words.empty()) return false;
  const std::string& last = words.back();
  const std::string_view kind = words.size() > 1 ? std::string_view(words[words.size() - 2]) : "";
  if (last == "KEY")
    return !is_among(kind, {"SORT", "LABEL", "TEXT", "METRIC", "PARTITION", "CACHE", "COLUMN", "INPUT", "OUTPUT",
                            "TARGET", "IMAGE", "GROUP"});
  if (last == "TOKEN")
    return !is_among(kind, {"PAD", "EOS", "BOS", "UNK", "SEP", "CLS", "MASK", "STOP", "MAX", "MIN", "NUM"});
  if (last == "PASS") return !is_among(kind, {"FORWARD", "BACKWARD", "FIRST", "SECOND", "SINGLE", "TWO", "PER"});
  if (last == "CREDENTIALS") return kind != "APPLICATION";  // Google's variable holds a path.
  if (name.ends_with("Key")) return true;
  if (last == "PWD") return !kind.empty();
  if (is_among(last, {"SAS", "PAT", "CREDENTIAL"}) || contains(join(words, ""), "CONNECTIONSTRING")) return true;
  constexpr std::array endings = {"TOKEN",  "SECRET",     "PASSWORD",  "PASSWD",    "PASSPHRASE",
                                  "APIKEY", "ACCOUNTKEY", "ACCESSKEY", "SECRETKEY", "PRIVATEKEY"};
  return std::ranges::any_of(endings, [&](std::string_view ending) { return last.ends_with(ending); });
}

Parts find_secrets_in_text(std::string_view text) {
  Parts secrets;
  find_in_urls(text, " \t\r\n\"", secrets);
  find_in_settings(text, secrets);
  find_in_options(text, secrets);
  find_in_members(text, secrets);
  find_own_secrets(text, secrets);
  return without_empty(secrets);
}

Parts find_secrets_in_word(std::string_view word) {
  Parts secrets = find_secrets_in_text(word);
  // Such as +wandb.api_key=VALUE, or --set=db.password=VALUE.
  for (std::size_t at = word.find('='); at < word.find_first_of(" :;"); at = word.find('=', at + 1)) {
    if (names_a_secret(name_that_ends(word.substr(0, at)))) secrets.push_back(word.substr(at + 1));
  }

  const std::size_t scheme_end = word.find("://");
  const bool is_one_url = scheme_end != nowhere && word.find_first_of(blanks) > scheme_end;
  if (!is_one_url) return without_empty(secrets);
  find_in_urls(word, "", secrets);
  for (std::size_t at = word.find('=', scheme_end); at != nowhere; at = word.find('=', at + 1)) {
    const std::string_view rest = word.substr(at + 1);
    if (is_secret_parameter(name_that_ends(word.substr(0, at)))) secrets.push_back(rest.substr(0, rest.find('&')));
  }
  return without_empty(secrets);
}

}  // namespace muster
