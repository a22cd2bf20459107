// MLflow takes up to 250 letters, digits and "_-. /". It stores a metric under its name as a path, so it also refuses a
// name that is not a relative path in its shortest form:
//
//   acc@1  ->  acc_1        /train//loss/  ->  train/loss        ../loss  ->  __/loss
#include "sinks/mlflow_names.hpp"

#include <boost/crc.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <clocale>
#include <cwctype>

namespace muster {
namespace {

constexpr std::size_t longest_name = 250;
constexpr std::size_t longest_suffix = 11;

bool is_letter_or_digit(wchar_t character) {
  static const locale_t unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return (unicode == nullptr ? std::iswalnum(character) : ::iswalnum_l(character, unicode)) != 0;
}

std::string valid_name(const std::string& name, std::size_t longest) {
  using boost::locale::conv::utf_to_utf;
  std::wstring characters = utf_to_utf<wchar_t>(name).substr(0, longest);
  for (wchar_t& character : characters) {
    if (!is_letter_or_digit(character) && std::wstring_view(L"_-. /").find(character) == std::wstring_view::npos)
      character = L'_';
  }
  Strings parts;
  for (const fs::path& step : fs::path(utf_to_utf<char>(characters)).relative_path()) {
    std::string part = step;
    if (part == ".") part = "_";
    if (part == ".." || (parts.empty() && part.starts_with(".."))) part.replace(0, 2, "__");
    if (!part.empty()) parts.push_back(part);
  }
  return parts.empty() ? "_" : join(parts, "/");
}

// A checksum, and not a count, so that the name is the same after a restart.
std::string distinct_name(const std::string& name) {
  boost::crc_32_type checksum;
  checksum.process_bytes(name.data(), name.size());
  return cat(valid_name(name, longest_name - longest_suffix), '-', checksum.checksum());
}

}  // namespace

void MlflowNames::add(std::span<const Metric> metrics) {
  for (const bool allows_change : {false, true}) {
    for (const Metric& metric : metrics) {
      if (names_.contains(metric.name)) continue;
      std::string name = valid_name(metric.name, longest_name);
      if (name != metric.name && !allows_change) continue;
      if (taken_.contains(name)) {
        name = distinct_name(metric.name);
        warn_(
            cat("MLflow gets ", excerpt(metric.name), " as ", excerpt(name), ", to keep it apart from another metric"));
      }
      taken_.insert(name);
      names_[metric.name] = name;
    }
  }
}

}  // namespace muster
