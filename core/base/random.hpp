#pragma once

#include <sys/random.h>

#include "base/fd.hpp"
#include "muster/error.hpp"

namespace muster {

/// From the kernel: for identities and challenges, never for anything that must repeat.
inline std::uint64_t random_number() {
  std::uint64_t number = 0;
  if (::getrandom(&number, sizeof number, 0) != sizeof number) throw failure("no random numbers: ", errno_text());
  return number;
}

}  // namespace muster
