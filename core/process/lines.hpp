#pragma once

#include <array>

#include "base/secrets.hpp"

namespace muster {

/// Cuts a process's output into whole lines, and puts a label before each.
class LineLabeller {
 public:
  /// A longer line is broken, so that memory stays bounded.
  static constexpr std::size_t longest_line = std::size_t{16} << 20U;

  /// A lone \r, as progress bars write it, ends a line too, and stays its ending.
  explicit LineLabeller(std::string label) : label_(std::move(label)) {}

  /// The labelled lines that `bytes` completes.
  std::string feed(std::string_view bytes);
  /// The unfinished last line, if any.
  std::string finish();
  /// What there is of the next line so far, without its label.
  [[nodiscard]] const std::string& unfinished() const { return partial_; }
  /// Whether that is a progress bar's next drawing.
  [[nodiscard]] bool is_redrawing() const { return after_return_; }

 private:
  void add_line(std::string& out, std::string_view last_part, std::string_view ending);
  void end_line(std::string& out, std::string_view last_part, std::string_view ending);

  std::string label_;
  std::string partial_;
  bool after_return_ = false;  // The last line ended with a \r, so a \n that follows belongs to it.
};

/// Takes the first of a LineLabeller's lines off `lines`, with its ending.
std::string_view take_line(std::string_view& lines);

struct LineStyle {
  std::string prefix;
  /// If set, a line that is a JSON object gets no prefix, so that it stays one. A name that is not "" goes into it.
  std::optional<std::string> json_worker;
};

/// Lines from a LineLabeller, with the style's prefix in place of their label.
std::string restyle_lines(std::string_view lines, std::string_view label, const LineStyle& style);

/// On a terminal, a short line would leave the end of the progress bar before it standing.
class BarEraser {
 public:
  std::string operator()(std::string_view lines);

 private:
  bool shows_bar_ = false;
};

/// The end of a process's output, for a failure report.
class OutputTail {
 public:
  void append(std::string_view bytes);
  /// The lines that are not blank, without `label`, and redacted.
  [[nodiscard]] Strings lines(std::string_view label, const Redactor& redact) const;

 private:
  std::array<std::string, 2> halves_;
  std::size_t newer_ = 0;
  bool is_cut_ = false;
};

}  // namespace muster
