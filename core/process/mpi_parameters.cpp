#include "process/mpi_parameters.hpp"

#include "base/files.hpp"

namespace muster {
namespace {

// Which Open MPI the program will load is not known, so each installation that the variables lead to counts.
std::vector<fs::path> parameter_files(const Environment& env) {
  for (const char* name : {"OMPI_MCA_mca_base_param_files", "OMPI_MCA_mca_param_files"}) {
    const Strings named = split(value_of(env, name), ",:");
    if (!named.empty()) return {named.begin(), named.end()};
  }
  constexpr const char* in_prefix = "etc/openmpi-mca-params.conf";
  std::vector<fs::path> files = {fs::path(value_of(env, "HOME")) / ".openmpi/mca-params.conf"};
  if (env.contains("OPAL_PREFIX")) files.push_back(fs::path(env.at("OPAL_PREFIX")) / in_prefix);
  for (const char* list : {"LD_LIBRARY_PATH", "PATH"}) {
    for (const std::string& folder : split(value_of(env, list), ":"))
      files.push_back(fs::path(folder) / ".." / in_prefix);
  }
  files.push_back(fs::path("/usr/local") / in_prefix);
  files.emplace_back("/etc/openmpi/openmpi-mca-params.conf");
  return files;
}

}  // namespace

// A file is such as:
//   # Docker's bridge leads nowhere.
//   btl_tcp_if_exclude = lo,docker0
//   --mca pml ucx
StringMap open_mpi_parameters(const Environment& env) {
  StringMap parameters;
  for (const fs::path& file : parameter_files(env)) {
    StringMap in_file;
    for (const std::string& line : split(read_file(file).value_or(""), "\n")) {
      Strings words = split(line.substr(0, line.find('#')), "= \t\"");
      if (!words.empty() && words.front().ends_with("-mca")) words.erase(words.begin());
      if (words.size() > 1) in_file[words.front()] = join(Strings(words.begin() + 1, words.end()), "");
    }
    parameters.merge(in_file);  // The earlier file wins.
  }
  return parameters;
}

}  // namespace muster
