#include "platform/packed_args.hpp"

#include <sodium/utils.h>

#include "base/parse_json.hpp"
#include "muster/error.hpp"

namespace muster {
namespace {

constexpr std::string_view marker = "muster-args:";

std::string decode_base64url(std::string_view text) {
  text = text.substr(0, text.find_last_not_of('=') + 1);
  std::string bytes(text.size(), '\0');
  std::size_t size = 0;
  if (::sodium_base642bin(reinterpret_cast<unsigned char*>(bytes.data()), bytes.size(), text.data(), text.size(),
                          nullptr, &size, nullptr, sodium_base64_VARIANT_URLSAFE_NO_PADDING) != 0) {
    throw usage_error("it is not base64url");
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

Strings flatten_args(const Json& list) {
  Strings args;
  for (const Json& item : list.items()) {
    if (item.is_array()) {
      std::ranges::move(flatten_args(item), std::back_inserter(args));
    } else {
      args.push_back(item.kind() == Json::Kind::string ? item.text() : item.dump());
    }
  }
  return args;
}

Strings unpack_args(const Strings& args) {
  Strings unpacked;
  for (const std::string& arg : args) {
    if (!arg.starts_with(marker)) {
      unpacked.push_back(arg);
      continue;
    }
    try {
      const Json list = parse_json(decode_base64url(std::string_view(arg).substr(marker.size())));
      if (!list.is_array()) throw usage_error("it holds something else");
      std::ranges::move(flatten_args(list), std::back_inserter(unpacked));
    } catch (const Error& error) {
      throw usage_error("expected the base64url of a JSON array after ", marker, " but ", error.what());
    }
  }
  return unpacked;
}

}  // namespace muster
