#include "base/secrets.hpp"

namespace muster {
namespace {

// Anything shorter, such as "1" or "true", would be blanked out of unrelated text.
constexpr std::size_t shortest_secret = 6;

void mask_after(std::string& text, std::string_view marker) {
  for (auto at = text.find(marker); at != std::string::npos; at = text.find(marker, at)) {
    at += marker.size();
    text.replace(at, text.find_first_of("& \"'\n", at) - at, Redactor::mask);
  }
}

void mask_url_passwords(std::string& text) {
  for (auto at = text.find("://"); at != std::string::npos; at = text.find("://", at)) {
    at += 3;
    const auto end = text.find_first_of("@/ \"'\n", at);
    if (end == std::string::npos || text[end] != '@') continue;
    if (const auto colon = text.find(':', at); colon < end) text.replace(colon + 1, end - colon - 1, Redactor::mask);
  }
}

}  // namespace

bool Redactor::names_a_secret(std::string_view name) {
  const Strings words = split(upper(std::string(name)), "_-.");
  if (words.empty()) return false;
  const std::string& last = words.back();
  if (last == "KEY" || last == "SAS" || last == "PAT" || contains(join(words, ""), "CONNECTIONSTRING")) return true;
  return std::ranges::any_of(Strings{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "APIKEY"},
                             [&](const std::string& word) { return last.ends_with(word); });
}

Redactor::Redactor(const Environment& env, const StringMap& parameters) {
  for (const StringMap* values : {&env, &parameters}) {
    for (const auto& [name, value] : *values) {
      if (value.size() < shortest_secret || !names_a_secret(name)) continue;
      secrets_.push_back(value);
      // Output is masked line by line, and a key may have several.
      for (const std::string& line : split(value, "\r\n")) {
        if (line.size() >= shortest_secret && line != value) secrets_.push_back(line);
      }
    }
  }
  // Longest first, since one may contain another.
  std::ranges::sort(secrets_, std::greater{}, &std::string::size);
}

std::string Redactor::operator()(std::string text) const {
  for (const std::string& secret : secrets_) {
    for (auto at = text.find(secret); at != std::string::npos; at = text.find(secret, at + mask.size())) {
      text.replace(at, secret.size(), mask);
    }
  }
  for (const char* marker : {"?sig=", "&sig=", "Signature=", "AccountKey="}) mask_after(text, marker);
  mask_url_passwords(text);
  return text;
}

}  // namespace muster
