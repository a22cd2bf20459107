#pragma once

#include <string>

#include "base/time.hpp"

namespace muster {

struct HttpAnswer {
  long status = 0;
  std::string body;
  Duration retry_after{};
};

/// Sends a POST of `json`, or a GET if that is empty. The first call loads libcurl. It blocks for 30 s at most and
/// follows no redirect. Throws ServerUnavailable if no answer comes, and another Error if libcurl is missing.
HttpAnswer http_request(const std::string& url, const std::string& bearer_token, const std::string& json = "");

}  // namespace muster
