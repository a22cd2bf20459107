#include "trainer/tables/text_source.hpp"

#include <array>

#include "muster/error.hpp"

namespace muster::tables {
namespace {

using namespace std::string_view_literals;

// It is small enough to stay in the cache.
constexpr std::size_t chunk_bytes = std::size_t{1} << 16U;

// Without a byte order mark, UTF-16 still shows: the first letter is nearly always ASCII, so one of its bytes is 0.
std::string utf16_form_of(std::string_view head) {
  if (head.starts_with("\xFE\xFF") || head.starts_with('\0')) return "UTF-16BE";
  if (head.starts_with("\xFF\xFE") || (head.size() > 1 && head[1] == '\0')) return "UTF-16LE";
  return "";
}

bool is_ascii(char letter) { return static_cast<unsigned char>(letter) < 0x80; }

// Most pieces are all ASCII, and a loop without an exit finds that out with vectors.
std::size_t length_of_ascii(std::string_view bytes) {
  char all_bits = 0;
  for (const char letter : bytes) all_bits = static_cast<char>(all_bits | letter);
  return is_ascii(all_bits) ? bytes.size() : std::ranges::find_if_not(bytes, is_ascii) - bytes.begin();
}

void refuse_other_formats(const fs::path& path, std::string_view head) {
  static constexpr auto formats =
      std::to_array<std::pair<std::string_view, const char*>>({{"PK\3\4", "a spreadsheet or a zip archive"},
                                                               {"\xD0\xCF\x11\xE0", "a spreadsheet"},
                                                               {"PAR1\x15", "Parquet, but gzipped or in a pipe"},
                                                               {"\xFD"
                                                                "7zXZ",
                                                                "packed with xz"},
                                                               {"BZh91AY", "packed with bzip2"},
                                                               {"\x28\xB5\x2F\xFD", "packed with zstd"},
                                                               {"\xFF\xFE\0\0"sv, "UTF-32"},
                                                               {"\0\0"sv, "not text"}});
  for (const auto& [signature, name] : formats) {
    if (head.starts_with(signature))
      throw input_error(path.string(), " is ", name,
                        "; expected CSV or TSV, gzipped or not, or a Parquet or .npy file");
  }
}

}  // namespace

TextSource::TextSource(const fs::path& path, const ReadOptions& options)
    : source_(path), usual_encoding_(options.usual_encoding) {
  read_chunk(chunk_bytes);
  if (!upper(options.encoding).starts_with("UTF-32")) refuse_other_formats(path, pending_);
  remark_ = options.encoding.empty() ? utf16_form_of(pending_) : options.encoding;
  if (!remark_.empty()) use_encoding(remark_);
}

void TextSource::use_encoding(const std::string& encoding) {
  encoding_ = encoding;
  decoder_.emplace(encoding);
}

// It goes by the text that begins with the first byte beyond ASCII. Other encodings next to never make valid UTF-8.
void TextSource::choose_encoding() {
  read_chunk(chunk_bytes);
  std::string_view rest = pending_;
  std::string text;
  const bool is_all_legal = Decoder("UTF-8").decode(rest, text);
  // A flaw after two letters is a flaw of UTF-8. An accented capital and a sign can make one letter by chance.
  const auto begins_long_letter = [](char byte) { return static_cast<unsigned char>(byte) >= 0xC0; };
  const bool is_utf8 = (is_all_legal && !text.empty()) || std::ranges::count_if(text, begins_long_letter) >= 2;
  use_encoding(is_utf8 ? "UTF-8" : usual_encoding_);
  if (!is_utf8) remark_ = cat("not UTF-8, so ", usual_encoding_, " is assumed (--encoding names another)");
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
  if (pending_.size() < longest_letter) read_chunk(std::max(text.size(), chunk_bytes));
  if (pending_.empty()) return false;
  if (!decoder_ && !is_ascii(pending_.front())) choose_encoding();
  if (decoder_) {
    decode_to(text);
  } else {
    const std::size_t length = length_of_ascii(pending_);
    text.append(pending_, 0, length);
    pending_.erase(0, length);
  }
  constexpr std::string_view byte_order_mark = "\uFEFF";
  while (!has_begun_ && text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  has_begun_ = true;
  return true;
}

// A letter that the end of the chunk has cut in two stays pending.
void TextSource::decode_to(std::string& text) {
  std::string_view rest = pending_;
  if (!decoder_->decode(rest, text)) {
    const std::string_view before = std::string_view(text).substr(text.find_last_of("\r\n") + 1);
    throw input_error(source_.path().string(), " is not all in ", encoding_, ", in the line that begins ",
                      excerpt(before), "; mend that line, or pass --encoding");
  }
  if (rest.size() == pending_.size())
    throw input_error(source_.path().string(), " is truncated within a ", encoding_, " letter; see --encoding");
  pending_.erase(0, pending_.size() - rest.size());
}

}  // namespace muster::tables
