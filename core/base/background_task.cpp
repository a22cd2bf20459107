#include "base/background_task.hpp"

#include "base/thread.hpp"

namespace muster {

BackgroundTask::BackgroundTask(std::function<Strings()> work) {
  const auto promise = std::make_shared<std::promise<Strings>>();
  result_ = promise->get_future();
  const auto run = [promise, work = std::move(work)] {
    try {
      promise->set_value(work());
    } catch (const std::exception& error) {
      promise->set_value({error.what()});
    }
  };
  try {
    start_thread(run);
  } catch (const Error& error) {
    promise->set_value({error.what()});
  }
}

std::optional<Strings> BackgroundTask::result(Duration patience) const {
  if (result_.wait_for(patience) != std::future_status::ready) return std::nullopt;
  return result_.get();
}

BackgroundTask start_in_background(std::function<void()> work) {
  return BackgroundTask([work = std::move(work)] {
    work();
    return Strings{};
  });
}

}  // namespace muster
