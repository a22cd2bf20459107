// The error is seldom the last line. These are the shapes that it has:
//
//   [rank1]: Traceback (most recent call last):                   Fatal Python error: Segmentation fault
//   [rank1]:   File "train.py", line 8, in step
//   [rank1]:     loss.backward()                                  Current thread 0x7f8e (most recent call first):
//   [rank1]: DistBackendError: NCCL error in: ...    <- error       File "train.py", line 8 in step
//   [rank1]: Last error:                             <- its body
//   [rank1]: Duplicate GPU detected                  <- its body  terminate called after throwing an instance of ...
//   Exception raised from check at ...               <- chatter     what():  CUDA error: ...        <- error
//   frame #0: ...                                    <- chatter
#include "diagnose/error_scan.hpp"

#include <map>

#include "base/format.hpp"
#include "diagnose/rich_traceback.hpp"

namespace muster {
namespace {

using Form = ScannedError::Form;

bool has_any(std::string_view text, const auto& signs) {
  return std::ranges::any_of(signs, [&](std::string_view sign) { return contains(text, sign); });
}
bool has_any(std::string_view text, std::initializer_list<std::string_view> signs) {
  return has_any<std::initializer_list<std::string_view>>(text, signs);
}

// From `  File "train.py", line 8, in step`. A crash's dump has no second comma.
std::optional<Frame> frame_in(std::string_view line) {
  constexpr std::string_view start = "File \"";
  constexpr std::string_view middle = "\", line ";
  line = trim(line);
  const std::size_t path_end = line.rfind(middle);
  if (!line.starts_with(start) || path_end == std::string_view::npos || path_end < start.size()) return std::nullopt;
  const Strings rest = split(line.substr(path_end + middle.size()), ", ");
  if (rest.empty()) return std::nullopt;
  return Frame{.file = std::string(line.substr(start.size(), path_end - start.size())),
               .line = static_cast<int>(std::clamp<std::int64_t>(parse_integer(rest.front()).value_or(0), 0,
                                                                 std::numeric_limits<int>::max())),
               .function = rest.size() > 2 ? rest[2] : "<module>"};
}

// Such as "KeyError: 'label'", "socket.timeout: timed out" or "StopIteration".
bool is_exception_line(std::string_view line) {
  const std::string_view name = trim(line.substr(0, line.find(':')));
  if (name.empty() || name.find_first_of(" \t[]()'\"=,/") != std::string_view::npos) return false;
  return contains(name, ".") || (name.front() >= 'A' && name.front() <= 'Z' && name != "INFO" && name != "WARNING");
}

// The part of a line in which a logger's level can stand, in capitals. What an error goes on to say is no level, and
// neither is NCCL's advice to "run with NCCL_DEBUG=WARN".
std::string heading_of(std::string_view line) {
  constexpr std::size_t longest_heading = 120;
  std::string heading = upper(std::string(line.substr(0, longest_heading)));
  for (const std::string_view end : {"ERROR:", "[ERROR]", "EXCEPTION:", "WHAT():", "NCCL_DEBUG="})
    heading.resize(std::min(heading.size(), heading.find(end)));
  return heading;
}

// "[W1226" and "W0000" are the forms of C++ loggers. NCCL calls its errors warnings.
bool is_mere_remark(std::string_view line) {
  if (contains(line, "NCCL WARN")) return false;
  // Trackers sum the run up at its end, however it ended.
  if (line.starts_with("wandb:") || line.starts_with("COMET ") || line.starts_with("[neptune]")) return true;
  if (has_any(heading_of(line), {"WARNING", "[WARN", "WARN:", "WARN ", "INFO:", "INFO ", "[INFO", "DEBUG:", "[DEBUG"}))
    return true;
  if (line.starts_with('[')) line.remove_prefix(1);
  return line.size() > 5 && contains("WI", line.substr(0, 1)) &&
         (parse_integer(line.substr(1, 4)) || line.substr(1, 1) == " ");
}

bool calls_itself_an_error(std::string_view line) {
  const std::string capitals = upper(std::string(line));
  const bool has_level_letter =
      line.size() > 5 && contains("EF", line.substr(0, 1)) && parse_integer(line.substr(1, 4));
  return has_level_letter || line.starts_with("[E") ||
         has_any(capitals, {"ERROR:", "[ERROR]", "EXCEPTION:", "FATAL", "PANIC", "WHAT():", "NCCL WARN", "ASSERTION"});
}

// glog, c10, gdb, Open MPI and Python each have their own form of backtrace.
bool is_chatter(std::string_view line, const ErrorSigns& signs) {
  const std::string_view text = trim(line);
  if (text.find_first_not_of("^~") == std::string_view::npos) return true;
  const bool has_address = (text.starts_with('@') || text.starts_with('#')) && contains(text, " 0x");
  const bool is_native_frame = text.starts_with("frame #") || text.starts_with("0x") || has_address ||
                               (contains(text, "[0x") && text.ends_with(']')) || text.starts_with("Binary file \"");
  return is_native_frame || has_any(text, signs.chatter) ||
         has_any(text, {"Exception raised from ", "*** Check failure stack trace", "*** End of error message",
                        "C stack trace (most", "Extension modules: ", "<no Python frame>"});
}

// An ExceptionGroup draws its members' tracebacks behind a margin, as in "    | KeyError: 1".
void take_group_margin(std::string_view& line) {
  const std::size_t margin = line.find_first_not_of(' ');
  if (margin > 0 && margin != std::string_view::npos && line.substr(margin).starts_with("| "))
    line.remove_prefix(margin + 2);
}

// NCCL's errors, among others, say what matters on later lines.
bool has_body(std::string_view error, const ErrorSigns& signs) {
  return trim(error).ends_with(':') || contains(error, "NCCL") || has_any(error, signs.continued);
}

class Scanner {
 public:
  explicit Scanner(const ErrorSigns& signs) : signs_(signs) {}

  void read(const std::string& written) {
    // Of a progress bar only the last drawing counts, but a carriage return may also be what an error is about.
    const std::size_t drawing = written.find_last_of('\r', written.find_last_not_of('\r'));
    const bool is_about_return = recognise_error(written, signs_) != nullptr;
    std::string_view last_drawing = std::string_view(written).substr(is_about_return ? 0 : drawing + 1);
    if (last_drawing.ends_with('\r')) last_drawing.remove_suffix(1);
    const std::string shown = printable(last_drawing);
    std::string_view line = shown;
    const int rank = take_rank_prefixes(line);
    if (has_any(line, signs_.endings)) scan_.ends_with_launcher = true;
    if (is_chatter(line, signs_)) return;
    take_group_margin(line);
    Source& source = sources_[rank];
    if (skips(source, line)) return;
    scan_.lines.push_back(shown);
    scan_.ranks.push_back(rank);
    take(source, rank, line, is_about_return ? std::string_view(written) : line);
    source.is_after_ignored = line.starts_with("Exception ignored") || line.starts_with("Exception in thread");
    source.is_after_logger = contains(line, "ERROR") || contains(line, "WARNING");
    source.is_after_cause = contains(line, "was the direct cause of");
  }

  ErrorScan finish() {
    // Lines are only blanked at first, since the errors know theirs by number.
    std::vector<std::size_t> new_number;
    ErrorScan kept{.ends_with_launcher = scan_.ends_with_launcher};
    for (std::size_t at = 0; at < scan_.lines.size(); ++at) {
      new_number.push_back(kept.lines.size());
      if (scan_.lines[at].empty()) continue;
      kept.lines.push_back(std::move(scan_.lines[at]));
      kept.ranks.push_back(scan_.ranks[at]);
    }
    kept.errors.assign(scan_.errors.begin() + static_cast<std::ptrdiff_t>(first_current_), scan_.errors.end());
    for (ScannedError& error : kept.errors) {
      error.first = new_number[error.first];
      error.last = new_number[error.last];
    }
    return kept;
  }

 private:
  enum class Part : std::uint8_t { output, traceback, body, crash, other_thread, summary };

  // The lines of one rank, or those without a rank.
  struct Source {
    Part part = Part::output;
    std::optional<std::size_t> error;  // Its latest.
    Stack stack;                       // Of the traceback that is being read.
    std::vector<std::size_t> traceback_lines;
    bool is_aside = false;  // That traceback did not end the program.
    bool is_logged = false;
    bool has_direct_cause = false;
    // What its last line was.
    bool is_after_ignored = false;
    bool is_after_logger = false;
    bool is_after_cause = false;
    int room = 0;  // How many more lines the part may have.
  };

  // A launcher's summary follows its exception, and stands between two rules of equals signs.
  static bool skips(Source& source, std::string_view line) {
    if (source.part == Part::summary) {
      if (line.starts_with("====")) --source.room;
      const bool is_heading = line.starts_with("Failures:") || line.starts_with("Root Cause") || line.ends_with("]:") ||
                              line.ends_with(" FAILED") || line.starts_with("----");
      const bool is_of_summary =
          line.starts_with("====") || (source.room == 1 && (is_heading || line.starts_with(' ')));
      if (source.room == 0 || !is_of_summary) source.part = Part::output;
      return is_of_summary;
    }
    if (source.part != Part::crash && source.part != Part::other_thread) return false;
    if (line.starts_with("Thread 0x")) source.part = Part::other_thread;
    if (line.starts_with("Current thread") || line.starts_with("Stack (most")) source.part = Part::crash;
    const bool is_of_dump = line.starts_with("  ") || line.starts_with("Thread 0x") ||
                            line.starts_with("Current thread") || line.starts_with("Stack (most");
    if (!is_of_dump) source.part = Part::output;
    return source.part == Part::other_thread;
  }

  void take(Source& source, int rank, std::string_view line, std::string_view as_written) {
    constexpr int most_unrelated_lines = 5;
    if (contains(line, "Traceback (most recent call last)")) {
      source = {.part = Part::traceback,
                .error = source.error,
                .traceback_lines = {here()},
                .is_aside = source.is_after_ignored,
                .is_logged = source.is_after_logger,
                .has_direct_cause = source.is_after_cause,
                .room = most_unrelated_lines};
    } else if (line.starts_with("Fatal Python error: ")) {
      add_error(source, rank, Form::crash, line);
      source.part = Part::crash;
    } else if (source.part == Part::crash) {
      if (const auto frame = frame_in(line)) scan_.errors.at(*source.error).stack.push_back(*frame);
    } else if (source.part == Part::traceback) {
      take_traceback_line(source, rank, line);
    } else if (!is_mere_remark(line)) {
      take_other_line(source, rank, line, as_written);
    }
  }

  void take_traceback_line(Source& source, int rank, std::string_view line) {
    constexpr int most_body_lines = 10;
    const bool is_indented = line.starts_with(' ');
    if (!is_indented && !is_exception_line(line)) {
      --source.room;  // Another thread or process has printed in between.
      if (source.room == 0) source.part = Part::output;
      return;
    }
    source.traceback_lines.push_back(here());
    if (const auto frame = frame_in(line)) source.stack.insert(source.stack.begin(), *frame);
    if (is_indented) return;

    source.part = Part::output;
    if (is_echo(line)) {
      for (const std::size_t number : source.traceback_lines) scan_.lines[number].clear();
      scan_.ends_with_launcher = scan_.ends_with_launcher || !line.starts_with("subprocess.");
      source.part = Part::summary;
      source.room = 2;
      return;
    }
    const bool has_main_error = source.error && scan_.errors[*source.error].form == Form::traceback;
    if (source.is_aside && has_main_error) return;
    ScannedError& error = add_error(source, rank, source.is_aside ? Form::message : Form::traceback, line);
    error.stack = source.stack;
    error.is_logged = source.is_logged || source.is_aside;
    error.has_direct_cause = source.has_direct_cause;
    if (has_body(line, signs_)) source.part = Part::body;
    source.room = most_body_lines;
  }

  // A script that runs a command may fail with the command's own error, which is then no echo.
  [[nodiscard]] bool is_echo(std::string_view line) const {
    const bool follows_python = std::ranges::any_of(
        scan_.errors, [](const ScannedError& error) { return error.form <= Form::crash && error.lines_after == 0; });
    const std::string_view name = line.substr(0, line.find(':'));
    return has_any(name, signs_.echoes) || (name == "subprocess.CalledProcessError" && follows_python);
  }

  void take_other_line(Source& source, int rank, std::string_view line, std::string_view as_written) {
    if (source.part == Part::body && source.room > 0) {
      ScannedError& error = scan_.errors.at(*source.error);
      error.text += cat('\n', line);
      error.last = here();
      if (!line.starts_with(' ')) --source.room;
      return;
    }
    source.part = Part::output;
    const bool leads_to_error =
        has_any(line, {"terminate called after", "During handling of", "direct cause of", "Exception ignored"});
    if (leads_to_error) return;
    if (calls_itself_an_error(line)) {
      add_error(source, rank, Form::message, as_written).is_logged = contains(line, "ERROR");
    } else if (recognise_error(as_written, signs_) != nullptr || peer_loss_in(line, signs_) != PeerLoss::none) {
      add_error(source, rank, Form::hint, as_written);
    } else if (!line.starts_with(' ')) {
      for (ScannedError& error : scan_.errors) {
        if (error.rank == rank) ++error.lines_after;
      }
    }
  }

  ScannedError& add_error(Source& source, int rank, Form form, std::string_view text) {
    if (form <= Form::crash && std::exchange(scan_.ends_with_launcher, false)) first_current_ = scan_.errors.size();
    source.error = scan_.errors.size();
    scan_.errors.push_back({.form = form, .rank = rank, .first = here(), .last = here(), .text = std::string(text)});
    return scan_.errors.back();
  }

  [[nodiscard]] std::size_t here() const { return scan_.lines.size() - 1; }

  const ErrorSigns& signs_;
  ErrorScan scan_;
  std::map<int, Source> sources_;
  std::size_t first_current_ = 0;  // The errors before this one are those of a launcher that the script has got past.
};

}  // namespace

int take_rank_prefixes(std::string_view& line) {
  int rank = -1;
  for (const std::string_view word : {"[default", "[rank"}) {
    const std::size_t end = line.find("]:");
    if (!line.starts_with(word) || end == std::string_view::npos) continue;
    const auto number = parse_integer(line.substr(word.size(), end - word.size()));
    if (!number || *number < 0 || *number > std::numeric_limits<int>::max()) continue;
    line.remove_prefix(end + 2);
    if (word != "[rank") continue;
    rank = static_cast<int>(*number);
    if (line.starts_with(' ')) line.remove_prefix(1);
  }
  return rank;
}

ErrorScan scan_for_errors(const Strings& output, const ErrorSigns& signs) {
  Scanner scanner(signs);
  for (const std::string& line : with_plain_tracebacks(output)) scanner.read(line);
  return scanner.finish();
}

}  // namespace muster
