// Arbitrary lines as an environment (NAME=VALUE) and arguments (the other lines), through every plugin.
#include "platform/platforms.hpp"
#include "topology/document.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace muster;
  static const Platforms platforms({});
  Environment env;
  Strings args;
  for (const std::string& line : split({reinterpret_cast<const char*>(data), size}, {"\n\0", 2})) {
    const auto equals = line.find('=');
    if (equals == std::string::npos || line.starts_with('-')) {
      args.push_back(line);
    } else {
      env[line.substr(0, equals)] = line.substr(equals + 1);
    }
  }
  try {
    std::ignore = to_json(platforms.describe(env, {}, args)).dump();
  } catch (const Error& refusal) {
    if (*refusal.what() == '\0') std::abort();
  }
  return 0;
}
