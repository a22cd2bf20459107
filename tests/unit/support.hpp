#pragma once

#include <gmock/gmock.h>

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

}  // namespace muster
