#pragma once

#include <gmock/gmock.h>

#include "base/log.hpp"
#include "base/scratch_folder.hpp"
#include "muster/error.hpp"

namespace muster {

/// The message of the Error that `work` throws, or "".
std::string error_of(const auto& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

/// For code that needs a log, in a test that does not read it.
inline const Log& silent_log() {
  static const Log log(Redactor({}), Log::Format::text, Log::Level::error, [](const std::string& /*line*/) {});
  return log;
}

}  // namespace muster
