#include "trainer/tables/decoder.hpp"

#include <iconv.h>

#include <boost/locale/utf.hpp>
#include <cerrno>

#include "muster/error.hpp"

namespace muster::tables {
namespace {

namespace utf = boost::locale::utf;

iconv_t open_converter(const std::string& encoding) {
  // A slash would bring in iconv's own options, such as the one that drops what it cannot decode.
  const bool is_plain_name = !encoding.empty() && !contains(encoding, "/");
  iconv_t converter = is_plain_name ? ::iconv_open("UTF-8", encoding.c_str()) : nullptr;
  if (converter == nullptr || reinterpret_cast<std::intptr_t>(converter) == -1)
    throw usage_error("the encoding ", excerpt(encoding), " is not known here; `iconv --list` prints those that are");
  return converter;
}

// Returns utf::illegal or utf::incomplete for the first letter that is not whole, and else 0.
utf::code_point first_flaw(std::string_view text) {
  unsigned char all_bits = 0;
  for (const char letter : text) all_bits |= static_cast<unsigned char>(letter);
  const bool is_ascii = all_bits < 0x80;
  const char* next = text.begin();
  while (!is_ascii && next != text.end()) {
    const utf::code_point letter = utf::utf_traits<char>::decode(next, text.end());
    if (letter == utf::incomplete || letter == utf::illegal) return letter;
  }
  return 0;
}

}  // namespace

Decoder::Decoder(const std::string& encoding) : converter_(open_converter(encoding), ::iconv_close) {}

bool Decoder::decode(std::string_view& bytes, std::string& text) {
  constexpr std::size_t most_growth = 4;
  const std::size_t size_before = text.size();
  text.resize(size_before + most_growth * bytes.size());
  char* in = const_cast<char*>(bytes.data());  // NOLINT(cppcoreguidelines-pro-type-const-cast): iconv only reads it
  char* out = text.data() + size_before;
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size() - size_before;
  const bool stopped = ::iconv(converter_.get(), &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1);
  const bool is_illegal = stopped && errno == EILSEQ;
  text.resize(text.size() - out_left);
  bytes.remove_prefix(bytes.size() - in_left);
  return !is_illegal;
}

bool is_piece_of_utf8(std::string_view text) {
  constexpr int longest_tail = 3;
  for (int left = longest_tail; left > 0 && !text.empty() && utf::utf_traits<char>::is_trail(text.front()); --left)
    text.remove_prefix(1);
  return first_flaw(text) != utf::illegal;
}

std::string as_utf8(std::string_view text) {
  if (first_flaw(text) == 0) return std::string(text);
  thread_local Decoder decoder("WINDOWS-1252");
  std::string converted;
  // Five bytes have no letter. Like Windows, this gives each the character of the same number.
  while (!decoder.decode(text, converted)) {
    utf::utf_traits<char>::encode(static_cast<unsigned char>(text.front()), std::back_inserter(converted));
    text.remove_prefix(1);
  }
  return converted;
}

}  // namespace muster::tables
