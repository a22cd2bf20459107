// DeepSpeed reads .deepspeed_env in the home folder and then in the working folder. A shell expands the values:
//
//   NCCL_IB_HCA=mlx5_1
//   LD_LIBRARY_PATH=/opt/nccl/lib:$LD_LIBRARY_PATH
#include "frameworks/launchers/deepspeed_env.hpp"

#include "base/files.hpp"
#include "muster/text.hpp"

namespace muster::frameworks {
namespace {

constexpr const char* letters_of_names = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

std::string_view unquoted(std::string_view value) {
  const bool is_quoted = value.size() > 1 && value.front() == value.back() && contains("\"'", value.substr(0, 1));
  return is_quoted ? value.substr(1, value.size() - 2) : value;
}

// Replaces $NAME and ${NAME}.
std::string with_variables(std::string_view value, const Environment& env) {
  std::string expanded;
  for (std::size_t sign = value.find('$'); sign != std::string_view::npos; sign = value.find('$')) {
    expanded += value.substr(0, sign);
    value.remove_prefix(sign + 1);
    const bool has_braces = value.starts_with('{');
    if (has_braces) value.remove_prefix(1);
    const std::string name(value.substr(0, value.find_first_not_of(letters_of_names)));
    value.remove_prefix(name.size());
    if (has_braces && value.starts_with('}')) value.remove_prefix(1);
    expanded += name.empty() ? "$" : value_of(env, name);
  }
  return cat(expanded, value);
}

}  // namespace

Strings export_as_deepspeed_does(Environment& env) {
  std::error_code absent;
  std::string& python_path = env["PYTHONPATH"];
  python_path += cat(python_path.empty() ? "" : ":", fs::current_path(absent).native());

  Strings files;
  const std::string name = env.contains("DS_ENV_FILE") ? env.at("DS_ENV_FILE") : ".deepspeed_env";
  for (const fs::path& file : {fs::path(value_of(env, "HOME")) / name, fs::path(name)}) {
    if (!fs::is_regular_file(file, absent) || std::ranges::count(files, file.native()) > 0) continue;
    files.push_back(file);
    for (const std::string& line : split(read_file(file).value_or(""), "\n")) {
      const std::size_t equals = line.find('=');
      if (equals == std::string::npos || equals == 0 || line.starts_with('#')) continue;
      const std::string variable(trim(std::string_view(line).substr(0, equals)));
      env[variable] = with_variables(unquoted(trim(std::string_view(line).substr(equals + 1))), env);
    }
  }
  return files;
}

}  // namespace muster::frameworks
