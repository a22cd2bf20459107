#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include "muster/text.hpp"

namespace muster {

inline int any_between(int low, int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

/// Text of these letters alone, so that the interesting ones meet often.
inline std::string any_text_of(const std::string& letters) {
  return *rc::gen::container<std::string>(rc::gen::elementOf(letters));
}

/// `bytes` with a few changed, dropped or cut off.
inline std::string damaged(std::string bytes) {
  for (int left = any_between(1, 3); left > 0 && !bytes.empty(); --left) {
    const auto at = static_cast<std::size_t>(any_between(0, static_cast<int>(bytes.size()) - 1));
    const int kind = any_between(0, 3);
    if (kind == 0) bytes.resize(at);
    if (kind == 1) bytes.erase(at, 1);
    if (kind > 1) bytes[at] = static_cast<char>(any_between(1, 255));
  }
  return bytes;
}

}  // namespace muster
