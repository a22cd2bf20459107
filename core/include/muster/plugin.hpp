// The C++ plugin kit. It is header-only, compiles into the plugin, and lets no exception out of it.
//
//   struct Mine {
//     static constexpr const char* name = "mine";
//     static constexpr const char* summary = "My platform";
//     static int score(const muster::kit::Host&);
//     static muster::Topology describe(const muster::kit::Host&);
//     static std::vector<muster::kit::EmulatedReplica> emulate(const muster::kit::JobShape&);  // optional
//     static bool recognises(const muster::kit::Field& file);                                  // optional, as a pair
//     static muster::kit::JobFile read_job(const muster::kit::Field& file, const muster::kit::Rehearsal&);
//     static void check_arguments(const muster::kit::Field& list);                             // optional with those
//     static constexpr bool reads_yaml_1_1 = true;                                             // likewise
//   };
//   MUSTER_PLUGIN(Mine)
#pragma once

#include "muster/kit/job_file.hpp"
#include "muster/kit/ranks.hpp"
#include "muster/kit/tf_config.hpp"

namespace muster::kit::detail {

// An exception must not cross the C boundary, so it is reported to the host and becomes the result `on_error`.
template <class Work>
std::int32_t guarded(const muster_host* host, std::int32_t on_error, Work work) noexcept {
  try {
    return work(Host(*host));
  } catch (const std::exception& error) {
    host->report_error(host->self, error.what());
  } catch (...) {
    host->report_error(host->self, "the plugin threw a non-standard exception");
  }
  return on_error;
}

template <class Platform>
struct Entries {
  static std::int32_t score(const muster_host* raw) noexcept {
    return guarded(raw, MUSTER_SCORE_DECLINE, [](const Host& host) { return Platform::score(host); });
  }

  static std::int32_t describe(const muster_host* raw) noexcept {
    return guarded(raw, 1, [](const Host& host) {
      host.answer(to_document(Platform::describe(host)));
      return 0;
    });
  }

  static std::int32_t emulate(const muster_host* raw) noexcept {
    return guarded(raw, 1, [](const Host& host) {
      host.answer(to_document(Platform::emulate(read_job_shape(host))));
      return 0;
    });
  }

  static std::string job_text(const Host& host) {
    constexpr bool reads_yaml_1_1 = requires { requires Platform::reads_yaml_1_1; };
    return host.request(reads_yaml_1_1 ? "job_in_yaml_1_1" : "job");
  }

  static std::int32_t read_job(const muster_host* raw) noexcept {
    return guarded(raw, 1, [](const Host& host) {
      std::vector<Problem> problems;
      const std::string arguments = host.request("arguments");
      if (arguments.empty()) {
        const Json json = host.parse("the job", job_text(host));
        const Field file(json, problems);
        if (host.request("insist") == "true" || Platform::recognises(file)) {
          host.answer({{"recognised", "true"}});
          const JobFile job = Platform::read_job(file, read_rehearsal(host));
          host.answer(to_document(job));
        }
      } else {
        const Json json = host.parse("the job", arguments);
        if constexpr (requires { &Platform::check_arguments; }) {
          const Field list(json, problems, "arguments");
          Platform::check_arguments(list);
        }
      }
      host.answer(to_document(problems));
      return 0;
    });
  }

  static constexpr muster_plugin table() {
    muster_plugin plugin{};
    plugin.struct_size = MUSTER_SIZE_THROUGH(muster_plugin, read_job);
    plugin.name = Platform::name;
    plugin.summary = Platform::summary;
    plugin.score = score;
    plugin.describe = describe;
    if constexpr (requires { &Platform::emulate; }) plugin.emulate = emulate;
    if constexpr (requires { &Platform::read_job; }) plugin.read_job = read_job;
    return plugin;
  }
};

}  // namespace muster::kit::detail

#define MUSTER_PLUGIN(Platform)                                                             \
  const muster_plugin* muster_plugin_v1() {                                                 \
    static constexpr muster_plugin table = muster::kit::detail::Entries<Platform>::table(); \
    return &table;                                                                          \
  }
