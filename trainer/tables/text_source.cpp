#include "trainer/tables/text_source.hpp"

#include <array>

#include "muster/error.hpp"

namespace muster::tables {
namespace {

using namespace std::string_view_literals;

// The dialect is detected in the first chunk, so that one is large. The others are small enough to stay in the cache.
constexpr std::size_t first_chunk_bytes = std::size_t{1} << 20U;
constexpr std::size_t later_chunk_bytes = std::size_t{1} << 16U;

// Without a byte order mark, UTF-16 still shows: the first letter is nearly always ASCII, so one of its bytes is 0.
std::string utf16_form_of(std::string_view head) {
  if (head.starts_with("\xFE\xFF") || head.starts_with('\0')) return "UTF-16BE";
  if (head.starts_with("\xFF\xFE") || (head.size() > 1 && head[1] == '\0')) return "UTF-16LE";
  return "";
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

TextSource::TextSource(const fs::path& path, std::string encoding) : source_(path), encoding_(std::move(encoding)) {
  read_chunk(first_chunk_bytes);
  if (!upper(encoding_).starts_with("UTF-32")) refuse_other_formats(path, pending_);
  if (encoding_.empty()) encoding_ = utf16_form_of(pending_);
  if (!encoding_.empty()) decoder_.emplace(encoding_);
}

std::string TextSource::remark() const {
  if (is_utf8_) return encoding_;
  return "not UTF-8, so Windows-1252 is assumed (--encoding names another)";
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
  if (decoder_) {
    decode_to(text);
  } else {
    is_utf8_ = is_utf8_ && is_piece_of_utf8(pending_);
    text += pending_;
    pending_.clear();
  }
  constexpr std::string_view byte_order_mark = "\uFEFF";
  while (!has_begun_ && text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  has_begun_ = true;
  return true;
}

// A letter that the end of the chunk has cut in two stays pending.
void TextSource::decode_to(std::string& text) {
  std::string_view rest = pending_;
  while (!decoder_->decode(rest, text)) {
    if (!encoding_.starts_with("UTF-16")) {
      const std::string_view before = std::string_view(text).substr(text.find_last_of("\r\n") + 1);
      throw input_error(source_.path().string(), " is not in ", encoding_, ", in the line that begins ",
                        excerpt(before), "; pass another --encoding");
    }
    // Windows lets programs write half of a pair of surrogates.
    text += "\uFFFD";
    rest.remove_prefix(2);
  }
  if (rest.size() == pending_.size())
    throw input_error(source_.path().string(), " is truncated within a ", encoding_, " letter");
  pending_.erase(0, pending_.size() - rest.size());
}

}  // namespace muster::tables
