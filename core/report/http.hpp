#pragma once

#include <string>

namespace muster {

struct HttpAnswer {
  long status = 0;
  std::string body;
};

/// A POST of `json`, or without it a GET, by libcurl, which is loaded now. It blocks for 30 s at most and follows no
/// redirect. Throws an Error if no answer comes.
HttpAnswer http_request(const std::string& url, const std::string& bearer_token, const std::string& json = "");

}  // namespace muster
