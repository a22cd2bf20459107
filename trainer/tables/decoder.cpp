#include "trainer/tables/decoder.hpp"

#include <iconv.h>

#include <cerrno>

#include "muster/error.hpp"

namespace muster::tables {
namespace {

iconv_t open_converter(const std::string& encoding) {
  // A slash would bring in iconv's own options, such as the one that drops what it cannot decode.
  const bool is_plain_name = !encoding.empty() && !contains(encoding, "/");
  iconv_t converter = is_plain_name ? ::iconv_open("UTF-8", encoding.c_str()) : nullptr;
  if (converter == nullptr || reinterpret_cast<std::intptr_t>(converter) == -1)
    throw usage_error("the encoding ", excerpt(encoding), " is not known here; `iconv --list` prints those that are");
  return converter;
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

}  // namespace muster::tables
