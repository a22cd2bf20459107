#pragma once

#include <stdexcept>
#include <string>

#include "muster/text.hpp"

namespace muster {

/// Muster's own exit statuses. A failed job otherwise ends with its first failing worker's.
namespace exit_status {
constexpr int failure = 1;
constexpr int usage = 2;
constexpr int unavailable = 69;  // a replica is missing or lost
constexpr int output_lost = 74;
constexpr int bad_input = 78;  // the environment, a check or the data
constexpr int hung = 124;
constexpr int cannot_run = 126;
constexpr int not_found = 127;
constexpr int after_signal(int signal) { return 128 + signal; }
}  // namespace exit_status

/// A message for the user, and the status that a program should exit with.
class Error : public std::runtime_error {
 public:
  Error(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

Error usage_error(const auto&... parts) { return {exit_status::usage, cat(parts...)}; }
Error input_error(const auto&... parts) { return {exit_status::bad_input, cat(parts...)}; }
Error failure(const auto&... parts) { return {exit_status::failure, cat(parts...)}; }

/// Reads a whole number within [low, high]. The error names `source`, the variable or key that held it.
inline int integer_in(std::string_view source, std::string_view text, int low, int high) {
  const auto value = parse_integer(text);
  if (!value || *value < low || *value > high) {
    throw input_error(source, " is ", excerpt(text), "; expected a whole number from ", low, " to ", high);
  }
  return static_cast<int>(*value);
}

}  // namespace muster
