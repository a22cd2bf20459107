#include "sinks/http.hpp"

#include <curl/curl.h>
#include <dlfcn.h>

#include <array>
#include <memory>

#include "report/metrics.hpp"

namespace muster {
namespace {

// libcurl is loaded on first use and not linked, so that only jobs that report to MLflow need it in their image.
void* load_curl() {
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
    if (void* library = ::dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  throw failure("libcurl.so.4 is missing; install it (on Debian and Ubuntu: libcurl4)");
}

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is declared here
#define MUSTER_CURL_FUNCTION(name) \
  decltype(&curl_##name) name = reinterpret_cast<decltype(&curl_##name)>(::dlsym(library, "curl_" #name))
// NOLINTEND(bugprone-macro-parentheses)

struct Curl {
  void* library = load_curl();
  MUSTER_CURL_FUNCTION(easy_init);
  MUSTER_CURL_FUNCTION(easy_setopt);
  MUSTER_CURL_FUNCTION(easy_perform);
  MUSTER_CURL_FUNCTION(easy_getinfo);
  MUSTER_CURL_FUNCTION(easy_strerror);
  MUSTER_CURL_FUNCTION(easy_cleanup);
  MUSTER_CURL_FUNCTION(slist_append);
  MUSTER_CURL_FUNCTION(slist_free_all);
};

// libcurl calls this with each piece of the response. It would abort the transfer if we did not claim all the bytes.
std::size_t append_to_body(char* bytes, std::size_t /*item_size*/, std::size_t count, void* body) {
  constexpr std::size_t most_kept = 65536;
  auto& text = *static_cast<std::string*>(body);
  if (text.size() < most_kept) text.append(bytes, count);
  return count;
}

}  // namespace

HttpAnswer http_request(const std::string& url, const std::string& bearer_token, const std::string& json) {
  static const Curl curl;
  const std::unique_ptr<CURL, void (*)(CURL*)> request(curl.easy_init(), curl.easy_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl.slist_append(nullptr, "Content-Type: application/json"), curl.slist_free_all);
  if (!request || !headers) throw failure("libcurl cannot start a request");
  curl.slist_append(headers.get(), "Expect:");  // Otherwise libcurl waits for a "100 Continue" before a large body.
  if (!bearer_token.empty())
    curl.slist_append(headers.get(), cat("Authorization: Bearer ", trim(bearer_token)).c_str());

  HttpAnswer answer;
  const auto set = [&](CURLoption option, auto value) { curl.easy_setopt(request.get(), option, value); };
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TIMEOUT, 30L);
  set(CURLOPT_WRITEFUNCTION, append_to_body);
  set(CURLOPT_WRITEDATA, &answer.body);
  if (!json.empty()) set(CURLOPT_POSTFIELDS, json.c_str());
  const bool is_local = url.starts_with("http://127.") || url.starts_with("http://localhost:");
  if (is_local) set(CURLOPT_NOPROXY, "*");
  const CURLcode result = curl.easy_perform(request.get());
  if (result != CURLE_OK) throw ServerUnavailable(curl.easy_strerror(result));
  curl.easy_getinfo(request.get(), CURLINFO_RESPONSE_CODE, &answer.status);
  curl_off_t seconds = 0;  // libcurl also reads a date there.
  curl.easy_getinfo(request.get(), CURLINFO_RETRY_AFTER, &seconds);
  answer.retry_after = std::chrono::seconds(std::clamp<curl_off_t>(seconds, 0, INT_MAX));
  return answer;
}

}  // namespace muster
