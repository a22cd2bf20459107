#pragma once

namespace muster {

/// A program without a handler dies of a platform's SIGTERM at once, and its container with it, before any worker has
/// saved. As PID 1 it would not even notice. So while any of these exists, such a program notes the signal, and dies of
/// it when the last is destroyed. One that handles or ignores SIGTERM is left as it is.
class DeferredSigterm {
 public:
  DeferredSigterm();
  DeferredSigterm(const DeferredSigterm&) = delete;
  DeferredSigterm& operator=(const DeferredSigterm&) = delete;
  ~DeferredSigterm();

  static bool has_come();
};

}  // namespace muster
