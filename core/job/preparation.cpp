#include "job/preparation.hpp"

#include <future>

#include "base/thread.hpp"
#include "diagnose/check_folders.hpp"
#include "process/init.hpp"

namespace muster {

Preparation prepare_job(const JobSetup& setup, const Log& log) {
  const auto task = std::make_shared<std::packaged_task<Preparation()>>([examined = setup]() mutable {
    examined.examine();
    auto scratch =
        std::make_unique<ScratchFolder>(value_of(examined.env, "TMPDIR"), examined.options.framework.longest_socket);
    auto workers_folder = std::make_unique<WorkersFolder>(*scratch);
    examined.workers_folder = workers_folder->path();
    return Preparation{std::move(examined), std::move(scratch), std::move(workers_folder)};
  });
  std::future<Preparation> result = task->get_future();
  start_thread([task] { (*task)(); });

  const std::string suspicion = "its command, PATH, HOME or TMPDIR may be on a mount that does not answer";
  const std::string name = setup.topology.replica.name();
  constexpr Duration between_looks = 1s;
  for (Duration waited = between_looks; result.wait_for(between_looks) != std::future_status::ready;
       waited += between_looks) {
    if (const int signal = pending_stop_signal(); signal != 0) {
      throw Error(exit_status::after_signal(signal),
                  cat(name, " received ", signal_name(signal), " before it was ready; ", suspicion));
    }
    if (waited == time_for_a_folder)
      log.warn(cat(name, " is not ready after ", duration_text(waited), "; ", suspicion));
    if (waited >= std::max(time_for_a_folder, setup.policy.join_timeout))
      throw input_error(name, " was not ready within ", duration_text(waited), " (--join-timeout); ", suspicion);
  }
  return result.get();
}

}  // namespace muster
