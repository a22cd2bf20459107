#pragma once

#include <string>

namespace muster {

struct HttpAnswer {
  long status = 0;
  std::string body;
};

/// Sends a POST of `json`, or a GET if that is empty. The first call loads libcurl. It blocks for 30 s at most and
/// follows no redirect. Throws an Error if no answer comes.
HttpAnswer http_request(const std::string& url, const std::string& bearer_token, const std::string& json = "");

}  // namespace muster
