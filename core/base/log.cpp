#include "base/log.hpp"

#include <spdlog/details/null_mutex.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include "muster/json.hpp"

namespace muster {
namespace {

spdlog::level::level_enum to_spdlog(Log::Level level) {
  switch (level) {
    case Log::Level::debug:
      return spdlog::level::debug;
    case Log::Level::info:
      return spdlog::level::info;
    case Log::Level::warning:
      return spdlog::level::warn;
    default:
      return spdlog::level::err;
  }
}

void write_to_stderr(const std::string& line) { std::ignore = std::fwrite(line.data(), 1, line.size(), stderr); }

class FormattingSink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  FormattingSink(Log::Format format, Log::Sink destination) : format_(format), sink_(std::move(destination)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& entry) override {
    const std::string message(entry.payload.data(), entry.payload.size());
    const auto name = spdlog::level::to_string_view(entry.level);
    const std::string severity(name.data(), name.size());
    if (format_ == Log::Format::json) {
      sink_(Json::object({{"severity", upper(severity)}, {"message", "muster: " + message}}).dump() + '\n');
    } else {
      sink_(cat("muster: ", entry.level == spdlog::level::info ? "" : severity + ": ", message, '\n'));
    }
  }
  void flush_() override {}

  Log::Format format_;
  Log::Sink sink_;
};

}  // namespace

Log::Log(Redactor redact, Format format, Level level, Sink sink)
    : redact_(std::move(redact)),
      logger_(std::make_shared<spdlog::logger>("muster", std::make_shared<FormattingSink>(format, std::move(sink)))) {
  set_level(level);
}

Log::Log(Redactor redact, Format format, Level level) : Log(std::move(redact), format, level, write_to_stderr) {}

void Log::set_level(Level level) { logger_->set_level(to_spdlog(level)); }

bool Log::shows(Level level) const { return logger_->should_log(to_spdlog(level)); }

// As a view, so that braces in the message are not taken for a format.
void Log::write(Level level, const std::string& message) const {
  if (!shows(level)) return;
  ++messages_written_;
  logger_->log(to_spdlog(level), spdlog::string_view_t(redact_(message)));
}

}  // namespace muster
