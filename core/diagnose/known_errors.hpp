#pragma once

#include <string_view>

namespace muster {

struct KnownError {
  std::string_view signs;  // any of the pieces between the | marks
  std::string_view cause;
  std::string_view cure;
  bool permanent = true;  // a restart would meet it again
};

/// The known error that comes last in `output`, or null.
const KnownError* recognise_error(std::string_view output);

}  // namespace muster
