#include "trainer/tables/text_source.hpp"

#include <array>
#include <boost/locale/utf.hpp>

#include "muster/error.hpp"

namespace muster::tables {
namespace {

namespace utf = boost::locale::utf;
using namespace std::string_view_literals;

void refuse_other_formats(const fs::path& path, std::string_view head) {
  static constexpr auto formats =
      std::to_array<std::pair<std::string_view, const char*>>({{"PK\3\4", "a spreadsheet or a zip archive"},
                                                               {"\xD0\xCF\x11\xE0", "a spreadsheet"},
                                                               {"PAR1\x15", "Parquet"},
                                                               {"\xFD"
                                                                "7zXZ",
                                                                "packed with xz"},
                                                               {"BZh91AY", "packed with bzip2"},
                                                               {"\x28\xB5\x2F\xFD", "packed with zstd"},
                                                               {"\xFF\xFE\0\0"sv, "UTF-32"},
                                                               {"\0\0"sv, "not text"}});
  for (const auto& [signature, name] : formats) {
    if (head.starts_with(signature))
      throw input_error(path.string(), " is ", name, "; expected CSV or TSV, gzipped or not, or .npy");
  }
}

}  // namespace

TextSource::TextSource(const fs::path& path) : source_(path) {
  read_chunk(std::size_t{1} << 20U);  // The dialect is detected in this.
  refuse_other_formats(path, pending_);
  // Without a mark, UTF-16 shows in the zero half of its first letter.
  big_endian_ = pending_.starts_with("\xFE\xFF") || pending_.starts_with('\0');
  utf16_ = big_endian_ || pending_.starts_with("\xFF\xFE") || (pending_.size() > 1 && pending_[1] == '\0');
  for (const std::string_view mark : {"\xEF\xBB\xBF", "\xFE\xFF", "\xFF\xFE"}) {
    while (pending_.starts_with(mark)) pending_.erase(0, mark.size());
  }
}

void TextSource::read_chunk(std::size_t chunk) {
  const std::size_t kept = pending_.size();
  pending_.resize(kept + chunk);
  pending_.resize(kept + source_.read(&pending_[kept], chunk));
}

bool TextSource::append_to(std::string& text) {
  constexpr std::size_t longest_letter = 4;
  if (pending_.size() < longest_letter)
    read_chunk(std::max(text.size(), std::size_t{1} << 16U));  // It stays in the cache.
  if (pending_.empty()) return false;
  if (!utf16_) {
    text += pending_;
    pending_.clear();
    return true;
  }
  std::u16string units(pending_.size() / 2, 0);
  for (std::size_t at = 0; at < units.size(); ++at) {
    const auto byte = [&](bool second) { return static_cast<unsigned char>(pending_[2 * at + (second ? 1 : 0)]); };
    units[at] = static_cast<char16_t>(byte(big_endian_) | byte(!big_endian_) << 8U);
  }
  auto done = units.begin();
  for (auto next = done; next != units.end(); done = next) {
    const utf::code_point letter = utf::utf_traits<char16_t>::decode(next, units.end());
    if (letter == utf::incomplete) break;
    utf::utf_traits<char>::encode(letter == utf::illegal ? U'\uFFFD' : letter, std::back_inserter(text));
  }
  if (done == units.begin()) throw input_error(source_.path().string(), " is truncated within a UTF-16 letter");
  pending_.erase(0, 2 * (done - units.begin()));
  return true;
}

std::string as_utf8(std::string_view text) {
  bool valid = true;
  for (const char* next = text.begin(); valid && next != text.end();)
    valid = utf::utf_traits<char>::decode(next, text.end()) < utf::incomplete;
  if (valid) return std::string(text);
  constexpr std::u16string_view from_0x80 =
      u"€\u0081‚ƒ„…†‡ˆ‰Š‹Œ\u008DŽ\u008F\u0090‘’“”•–—˜™š›œ\u009DžŸ";  // The rest is as in Unicode.
  std::string converted;
  for (const char letter : text) {
    const unsigned byte = static_cast<unsigned char>(letter);
    utf::utf_traits<char>::encode(byte - 0x80 < from_0x80.size() ? from_0x80[byte - 0x80] : byte,
                                  std::back_inserter(converted));
  }
  return converted;
}

}  // namespace muster::tables
