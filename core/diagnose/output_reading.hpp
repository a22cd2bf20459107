#pragma once

#include "diagnose/error_scan.hpp"
#include "process/spawn.hpp"

namespace muster {

/// A worker that a launcher says has failed.
struct LaunchedFailure {
  int rank = -1;
  Exit exit;
};

/// What the end of a process's output says of its failure.
class OutputReading {
 public:
  /// `output` is its lines, already without secrets. `signs` must outlive this.
  OutputReading(const Strings& output, const ErrorSigns& signs)
      : signs_(signs), scan_(scan_for_errors(output, signs)) {}

  /// Of a process that has ended so. With a `rank`, what other ranks have written is passed over.
  [[nodiscard]] Diagnosis diagnose(Exit exit, int rank = -1) const;

  /// Which of a launcher's workers failed first for a reason of its own. `listed` is what the launcher says, and may be
  /// empty. The rank is -1 if nothing tells.
  [[nodiscard]] LaunchedFailure first_failure(const std::vector<LaunchedFailure>& listed, Exit launchers_exit) const;

  /// Whether an error is marked as that rank's. Only one that ends the program is marked so.
  [[nodiscard]] bool has_error_of(int rank) const;
  [[nodiscard]] bool ends_with_launcher() const { return scan_.ends_with_launcher; }
  /// Whether a traceback is the last thing that was written.
  [[nodiscard]] bool ends_in_traceback() const;

 private:
  [[nodiscard]] const ScannedError* choose(Exit exit, int rank) const;
  [[nodiscard]] const KnownError* cause_of(const ScannedError& error) const;
  [[nodiscard]] Strings lines_around(const ScannedError* error, int rank) const;

  const ErrorSigns& signs_;
  ErrorScan scan_;
};

}  // namespace muster
