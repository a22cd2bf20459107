#include "base/log.hpp"

#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include "muster/json.hpp"

namespace muster {
namespace {

namespace level = spdlog::level;

class FormattingSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  FormattingSink(Log::Format format, Log::Sink destination) : format_(format), sink_(std::move(destination)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& entry) override {
    const std::string message(entry.payload.data(), entry.payload.size());
    const auto name = level::to_string_view(entry.level);
    const std::string severity(name.data(), name.size());
    if (format_ == Log::Format::json) {
      sink_(Json::object({{"severity", upper(severity)}, {"message", "muster: " + message}}).dump() + '\n');
    } else {
      sink_(cat("muster: ", entry.level == level::info ? "" : severity + ": ", message, '\n'));
    }
  }
  void flush_() override {}

  Log::Format format_;
  Log::Sink sink_;
};

}  // namespace

Log::Log(Redactor redact, Format format, Sink sink)
    : redact_(std::move(redact)),
      logger_(std::make_shared<spdlog::logger>("muster", std::make_shared<FormattingSink>(format, std::move(sink)))) {}

Log::Log(const Environment& env, Format format)
    : Log(Redactor(env), format,
          [](const std::string& line) { std::ignore = std::fwrite(line.data(), 1, line.size(), stderr); }) {}

void Log::info(const std::string& message) const { logger_->log(level::info, spdlog::string_view_t(redact_(message))); }
void Log::warn(const std::string& message) const { logger_->log(level::warn, spdlog::string_view_t(redact_(message))); }
void Log::error(const std::string& message) const { logger_->log(level::err, spdlog::string_view_t(redact_(message))); }

}  // namespace muster
