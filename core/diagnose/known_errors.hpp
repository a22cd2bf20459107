#pragma once

#include <string_view>
#include <vector>

namespace muster {

struct KnownError {
  std::vector<std::string_view> signs;  // Any one of them in a worker's output is enough.
  std::string_view cause;
  std::string_view cure;
  bool permanent = true;  // A restart would meet it again.
};

/// The known error that comes last in `output`, or null. It is one of `more`, or one that any program may meet.
const KnownError* recognise_error(std::string_view output, const std::vector<KnownError>& more);

}  // namespace muster
