#include "trainer/tables/text_source.hpp"

#include <array>
#include <boost/locale/utf.hpp>

#include "muster/error.hpp"

namespace muster::tables {
namespace {

namespace utf = boost::locale::utf;
using namespace std::string_view_literals;

// The dialect is detected in the first chunk, so that one is large. The others are small enough to stay in the cache.
constexpr std::size_t first_chunk_bytes = std::size_t{1} << 20U;
constexpr std::size_t later_chunk_bytes = std::size_t{1} << 16U;

bool is_valid_utf8(std::string_view text) {
  const char* next = text.begin();
  while (next != text.end()) {
    const utf::code_point letter = utf::utf_traits<char>::decode(next, text.end());
    if (letter == utf::incomplete || letter == utf::illegal) return false;
  }
  return true;
}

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
  read_chunk(first_chunk_bytes);
  refuse_other_formats(path, pending_);
  // Without a byte order mark, UTF-16 still shows: the first letter is nearly always ASCII, so one of its bytes is 0.
  big_endian_ = pending_.starts_with("\xFE\xFF") || pending_.starts_with('\0');
  utf16_ = big_endian_ || pending_.starts_with("\xFF\xFE") || (pending_.size() > 1 && pending_[1] == '\0');
  for (const std::string_view mark : {"\xEF\xBB\xBF", "\xFE\xFF", "\xFF\xFE"}) {
    while (pending_.starts_with(mark)) pending_.erase(0, mark.size());
  }
}

void TextSource::read_chunk(std::size_t chunk) {
  const std::size_t kept = pending_.size();
  pending_.resize(kept + chunk);
  const std::size_t got = source_.read(&pending_[kept], chunk);
  pending_.resize(kept + got);
}

bool TextSource::append_to(std::string& text) {
  constexpr std::size_t longest_letter = 4;
  // `text` holds an unfinished record, which is parsed anew each time. Doubling it keeps a long one from being slow.
  if (pending_.size() < longest_letter) read_chunk(std::max(text.size(), later_chunk_bytes));
  if (pending_.empty()) return false;
  if (utf16_) {
    append_utf16_to(text);
  } else {
    text += pending_;
    pending_.clear();
  }
  return true;
}

// A letter that the end of the chunk has cut in two stays pending.
void TextSource::append_utf16_to(std::string& text) {
  std::u16string units(pending_.size() / 2, 0);
  for (std::size_t at = 0; at < units.size(); ++at) {
    unsigned low = static_cast<unsigned char>(pending_[2 * at]);
    unsigned high = static_cast<unsigned char>(pending_[2 * at + 1]);
    if (big_endian_) std::swap(low, high);
    units[at] = static_cast<char16_t>((high << 8U) | low);
  }
  auto done = units.begin();
  while (done != units.end()) {
    auto next = done;
    utf::code_point letter = utf::utf_traits<char16_t>::decode(next, units.end());
    if (letter == utf::incomplete) break;
    if (letter == utf::illegal) letter = U'\uFFFD';
    utf::utf_traits<char>::encode(letter, std::back_inserter(text));
    done = next;
  }
  if (done == units.begin()) throw input_error(source_.path().string(), " is truncated within a UTF-16 letter");
  pending_.erase(0, 2 * (done - units.begin()));
}

std::string as_utf8(std::string_view text) {
  if (is_valid_utf8(text)) return std::string(text);
  // These are the bytes 0x80 to 0x9F of Windows-1252. Every other byte has the same number in Unicode.
  constexpr std::u16string_view from_0x80 = u"€\u0081‚ƒ„…†‡ˆ‰Š‹Œ\u008DŽ\u008F\u0090‘’“”•–—˜™š›œ\u009DžŸ";
  std::string converted;
  for (const char letter : text) {
    utf::code_point code = static_cast<unsigned char>(letter);
    if (code >= 0x80 && code <= 0x9F) code = from_0x80[code - 0x80];
    utf::utf_traits<char>::encode(code, std::back_inserter(converted));
  }
  return converted;
}

}  // namespace muster::tables
