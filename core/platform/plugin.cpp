#include "platform/plugin.hpp"

#include <deque>

#include "base/library.hpp"
#include "base/parse_json.hpp"

namespace muster {
namespace {

constexpr int newest_abi_probed = 16;

void visit_json(const Json& value, muster_json_visitor visit, void* context) {
  visit(context, static_cast<std::int32_t>(value.kind()), value.key().c_str(), value.text().c_str());
  for (const Json& item : value.items()) visit_json(item, visit, context);
  if (value.is_array() || value.is_object()) visit(context, MUSTER_JSON_END, "", "");
}

// One call of a plugin's function: the host that it sees, and what it left behind.
class Call {
 public:
  /// Whether the plugin can list the environment, besides asking for variables by name.
  enum class Listing : std::uint8_t { allowed, empty };

  Call(std::int32_t (*function)(const muster_host*), const Environment& env, const StringMap& request,
       Listing listing = Listing::allowed)
      : env_(env), request_(request) {
    if (listing == Listing::allowed) {
      for (const auto& [name, value] : env) names_.push_back(name.c_str());
    }
    const muster_host host{MUSTER_SIZE_THROUGH(muster_host, report_error),
                           this,
                           get_env,
                           env_name,
                           get_file,
                           get,
                           set,
                           walk_json,
                           report_error};
    result_ = function(&host);
  }

  [[nodiscard]] int result() const { return result_; }
  [[nodiscard]] const std::string& error() const { return error_; }
  [[nodiscard]] std::set<std::string> variables_read() const { return read_; }

  StringMap take_answer(const std::string& plugin) {
    if (result_ == 0) return std::move(answer_);
    throw input_error(error_.empty() ? cat("the ", plugin, " plugin failed without saying why") : error_);
  }

 private:
  static Call& of(void* self) { return *static_cast<Call*>(self); }
  static const char* find(const StringMap& map, const char* key) {
    const auto found = key == nullptr ? map.end() : map.find(key);
    return found == map.end() ? nullptr : found->second.c_str();
  }
  const char* keep(std::string text) { return kept_.emplace_back(std::move(text)).c_str(); }

  static const char* get_env(void* self, const char* name) noexcept {
    const char* value = find(of(self).env_, name);
    if (value != nullptr) of(self).read_.insert(name);
    return value;
  }
  static const char* env_name(void* self, std::uint32_t index) noexcept {
    const std::vector<const char*>& names = of(self).names_;
    return index < names.size() ? names[index] : nullptr;
  }
  static const char* get_file(void* self, const char* path) noexcept {
    auto content = path == nullptr ? std::nullopt : read_file(path);
    return content ? of(self).keep(std::move(*content)) : nullptr;
  }
  static const char* get(void* self, const char* key) noexcept { return find(of(self).request_, key); }
  static void set(void* self, const char* key, const char* value) noexcept {
    if (key != nullptr && value != nullptr) of(self).answer_[key] = value;
  }
  static const char* walk_json(void* self, const char* text, muster_json_visitor visit, void* context) noexcept {
    try {
      visit_json(parse_json(text == nullptr ? "" : text), visit, context);
      return nullptr;
    } catch (const std::exception& error) {
      return of(self).keep(error.what());
    }
  }
  static void report_error(void* self, const char* message) noexcept {
    if (message != nullptr) of(self).error_ = message;
  }

  const Environment& env_;
  const StringMap& request_;
  std::vector<const char*> names_;
  std::deque<std::string> kept_;
  std::set<std::string> read_;
  StringMap answer_;
  std::string error_;
  int result_ = 0;
};

const muster_plugin* load_table(const fs::path& library) {
  using Entry = const muster_plugin* (*)();
  const auto entry = reinterpret_cast<Entry>(load_symbol(library, "muster_plugin_v1"));
  if (entry == nullptr) {
    for (int version = 0; version <= newest_abi_probed; ++version) {
      if (load_symbol(library, cat("muster_plugin_v", version)) != nullptr) {
        throw input_error("it was built for plugin ABI version ", version, ", and this Muster loads muster_plugin_v1");
      }
    }
    throw input_error("it does not export muster_plugin_v1");
  }
  const muster_plugin* table = entry();
  constexpr std::uint32_t first_size = MUSTER_SIZE_THROUGH(muster_plugin, read_job);
  if (table == nullptr) throw input_error("muster_plugin_v1 returned no table");
  if (table->struct_size < first_size) {
    throw input_error("its table's struct_size is ", table->struct_size, "; ABI version 1 needs at least ", first_size);
  }
  if (table->name == nullptr || *table->name == '\0' || table->score == nullptr || table->describe == nullptr) {
    throw input_error("its table lacks one of name, score and describe");
  }
  return table;
}

}  // namespace

Plugin::Plugin(fs::path library) : path_(std::move(library)), table_(load_table(path_)) {}

int Plugin::score(const Environment& env, const StringMap& request) const {
  const Call call(table_->score, env, request);
  if (call.result() <= MUSTER_SCORE_DECLINE && !call.error().empty())
    throw input_error("the ", name(), " plugin cannot tell whether this is its platform: ", call.error());
  return call.result();
}

StringMap Plugin::describe(const Environment& env, const StringMap& request) const {
  return Call(table_->describe, env, request).take_answer(name());
}

StringMap Plugin::emulate(const StringMap& request) const {
  if (!can_emulate()) throw input_error("the ", name(), " plugin cannot emulate its platform");
  return Call(table_->emulate, {}, request).take_answer(name());
}

StringMap Plugin::read_job(const StringMap& request) const {
  if (!can_read_jobs()) throw usage_error("the ", name(), " plugin reads no job files");
  return Call(table_->read_job, {}, request).take_answer(name());
}

// A plugin may read every variable that it can list, in search of a prefix. Those say nothing about its platform, so
// here it can list none, and whatever it still reads is what it knows by name.
std::set<std::string> Plugin::variables_read(const Environment& env) const {
  const StringMap no_request;
  std::set<std::string> read = Call(table_->score, env, no_request, Call::Listing::empty).variables_read();
  read.merge(Call(table_->describe, env, no_request, Call::Listing::empty).variables_read());
  return read;
}

}  // namespace muster
