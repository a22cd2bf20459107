#pragma once

#include "base/secrets.hpp"

namespace muster {

/// Cuts a process's output into whole lines, and puts a label before each.
class LineLabeller {
 public:
  /// A longer line is broken, so that memory stays bounded.
  static constexpr std::size_t longest_line = std::size_t{16} << 20U;

  /// A lone \r, as progress bars write it, ends a line too. Only a terminal gets it as \r, and so redraws.
  LineLabeller(std::string label, bool for_terminal) : label_(std::move(label)), for_terminal_(for_terminal) {}

  /// The labelled lines that `bytes` completes.
  std::string feed(std::string_view bytes);
  /// The unfinished last line, if any.
  std::string finish();

 private:
  void take_line(std::string& out, std::string_view last_part, std::string_view ending);
  void end_line(std::string& out, std::string_view last_part, std::string_view ending);

  std::string label_;
  bool for_terminal_;
  std::string partial_;
  bool after_return_ = false;  // The last line ended with a \r, so a \n that follows belongs to it.
};

/// The end of a process's output, for a failure report.
class OutputTail {
 public:
  void append(std::string_view bytes);
  /// The last few non-blank lines, without `label`, redacted, shortened and made printable.
  [[nodiscard]] Strings lines(std::string_view label, const Redactor& redact) const;
  /// The last few KiB as they came.
  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

}  // namespace muster
