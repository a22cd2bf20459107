#include "diagnose/output_reading.hpp"

#include <csignal>
#include <ranges>

#include "base/format.hpp"

namespace muster {
namespace {

using Form = ScannedError::Form;

// The whole report has to fit the 3,000 characters that Azure ML shows.
constexpr std::size_t most_lines = 10;
constexpr std::size_t longest_line = 240;
constexpr std::size_t longest_error = 480;

// A program may add some advice to its error, and an exception's message may have many lines.
constexpr int lines_of_advice = 3;
constexpr int lines_of_short_message = 8;
constexpr int most_lines_after = 200;

std::string shortened(const std::string& line, std::size_t longest) {
  return line.size() <= longest ? line : line.substr(0, longest) + "...";
}

// A shell in between turns its child's signal into a status.
int signal_of(Exit exit) {
  const int from_shell = exit.code - exit_status::after_signal(0);
  return exit.signal == 0 && from_shell > 0 && from_shell < NSIG ? from_shell : exit.signal;
}

// A traceback that the program has logged itself begins in the function that caught the exception.
bool reaches_top(const ScannedError& error) {
  return error.stack.empty() || error.stack.back().function == "<module>" ||
         error.stack.back().function == "_run_module_as_main";
}

// Whether it can be what ended the process. Python exits with 1 after an exception.
bool fits(const ScannedError& error, Exit exit, const ErrorSigns& signs) {
  const int signal = signal_of(exit);
  if (signal == SIGKILL || signal == SIGTERM) return false;
  if (error.lines_after == 0) return true;
  if (error.lines_after > most_lines_after) return false;
  if (error.form == Form::crash) return signal != 0 || exit.code == 1;
  if (signal != 0 && signal != SIGABRT) return false;
  const bool is_near_end = error.lines_after <= lines_of_advice;
  if (error.form == Form::traceback) return exit.code == 1 && (is_near_end || (reaches_top(error) && !error.is_logged));
  if (error.form == Form::message) return is_near_end || (!error.is_logged && (exit.code == 1 || signal == SIGABRT));
  const KnownError* known = recognise_error(error.text, signs);
  if (known == nullptr || known->is_often_caught) return false;
  const auto begins_text = [&](std::string_view sign) { return error.text.starts_with(sign); };
  return error.lines_after == 1 || std::ranges::any_of(known->signs, begins_text);
}

}  // namespace

const ScannedError* OutputReading::choose(Exit exit, int rank) const {
  const bool is_marked = has_error_of(rank);
  std::vector<const ScannedError*> latest_first;
  for (const ScannedError& error : scan_.errors | std::views::reverse) {
    const bool is_its_own =
        rank < 0 || error.rank == rank || (error.rank < 0 && (!is_marked || error.form == Form::crash));
    if (is_its_own && fits(error, exit, signs_)) latest_first.push_back(&error);
  }
  // Ranks without a mark share a stream, in which a victim's error follows the real one.
  const auto is_of_victim = [this](const ScannedError* error) {
    return error->rank < 0 && peer_loss_in(error->text, signs_) != PeerLoss::none;
  };
  if (rank >= 0 && !std::ranges::all_of(latest_first, is_of_victim)) std::erase_if(latest_first, is_of_victim);
  if (latest_first.empty()) return nullptr;

  const auto latest = [&](const auto& is_wanted) {
    const auto found =
        std::ranges::find_if(latest_first, [&](const ScannedError* error) { return is_wanted(error->form); });
    return found == latest_first.end() ? nullptr : *found;
  };
  const ScannedError* crash = latest([](Form form) { return form == Form::crash; });
  const ScannedError* traceback = latest([](Form form) { return form == Form::traceback; });
  const ScannedError* stated = latest([](Form form) { return form == Form::traceback || form == Form::message; });
  // A shell may have gone on after a crash, to a program that has then raised.
  if (crash != nullptr && traceback != nullptr && traceback->first > crash->first && exit.code == 1) crash = nullptr;
  // A library that aborts says why first.
  if (crash != nullptr && !crash->text.ends_with("Aborted")) return crash;
  if (crash == nullptr && traceback != nullptr && exit.code == 1) return traceback;
  if (stated != nullptr && stated->lines_after == 0) return stated;
  const ScannedError* said = latest([](Form form) { return form != Form::crash; });
  const bool is_too_early = said == nullptr || (crash != nullptr && said->lines_after > 3);
  return is_too_early ? crash : said;
}

const KnownError* OutputReading::cause_of(const ScannedError& error) const {
  constexpr std::size_t most_lines_before = 40;
  const KnownError* known = recognise_error(error.text, signs_, error.stack);
  // So far up, it may as well be one that the program has printed itself and got past.
  if (error.form == Form::traceback && error.lines_after > lines_of_short_message) return nullptr;
  // Python prints the exception that has caused another just before it.
  const auto position = static_cast<std::size_t>(&error - scan_.errors.data());
  if (known == nullptr && error.has_direct_cause && position > 0) return cause_of(scan_.errors[position - 1]);
  if (known == nullptr) return nullptr;
  if (known->is_often_caught && error.lines_after > 0) return nullptr;
  if (!known->is_vague) return known;
  for (const ScannedError& earlier : scan_.errors | std::views::reverse) {
    if (earlier.first >= error.first || earlier.last + most_lines_before < error.first) continue;
    const KnownError* exact = recognise_error(earlier.text, signs_);
    if (exact != nullptr && !exact->is_vague && !exact->is_often_caught) return exact;
  }
  return known;
}

// The last lines. If the error is above them, it takes the place of all but two.
Strings OutputReading::lines_around(const ScannedError* error, int rank) const {
  constexpr std::ptrdiff_t always_shown = 2;
  constexpr std::size_t most_of_body = 4;
  std::vector<std::size_t> own;
  for (std::size_t at = 0; at < scan_.lines.size(); ++at) {
    if (rank < 0 || scan_.ranks[at] < 0 || scan_.ranks[at] == rank) own.push_back(at);
  }
  if (error != nullptr && own.size() > most_lines && error->first < own[own.size() - most_lines]) {
    const std::size_t body =
        error->form == Form::crash ? most_of_body + 2 : std::min(error->last - error->first, most_of_body);
    own.erase(std::min(std::ranges::upper_bound(own, error->first + body), own.end() - always_shown),
              own.end() - always_shown);
  }
  Strings lines;
  for (const std::size_t at : own | std::views::drop(own.size() - std::min(own.size(), most_lines)))
    lines.push_back(shortened(scan_.lines[at], error != nullptr && at == error->first ? longest_error : longest_line));
  return lines;
}

Diagnosis OutputReading::diagnose(Exit exit, int rank) const {
  const ScannedError* error = choose(exit, rank);
  Diagnosis diagnosis{.last_lines = lines_around(error, rank)};
  const KnownError* known = recognise_signal(signal_of(exit));
  if (error != nullptr) {
    diagnosis.line = shortened(printable(trim(error->text.substr(0, error->text.find('\n')))), longest_error);
    diagnosis.location = location_in(error->stack);
    if (known == nullptr) known = cause_of(*error);
    // An error with a cause of its own may mention a connection in passing.
    if (known == nullptr || known->is_vague) diagnosis.loss = peer_loss_in(error->text, signs_, error->stack);
    const ScannedError& last = scan_.errors.back();
    if (!diagnosis.location.is_known() && last.form == Form::crash) diagnosis.location = location_in(last.stack);
  }
  const bool is_plain_loss = diagnosis.loss == PeerLoss::connection || diagnosis.loss == PeerLoss::peer;
  if (known == nullptr || is_plain_loss) return diagnosis;
  diagnosis.cause = known->cause;
  diagnosis.cure = known->cure;
  diagnosis.is_of_node = known->is_of_node;
  // If the program went on after it, a restart may still help.
  diagnosis.is_permanent = known->permanent && error != nullptr && error->last + 1 == scan_.lines.size();
  return diagnosis;
}

LaunchedFailure OutputReading::first_failure(const std::vector<LaunchedFailure>& listed, Exit launchers_exit) const {
  // The launcher itself has ended those with SIGTERM.
  std::vector<LaunchedFailure> failures;
  std::ranges::copy_if(listed, std::back_inserter(failures),
                       [](const LaunchedFailure& one) { return one.exit.signal != SIGTERM; });
  for (const ScannedError& error : scan_.errors) {
    const bool is_new = std::ranges::count(failures, error.rank, &LaunchedFailure::rank) == 0;
    if (is_new && has_error_of(error.rank)) failures.push_back({error.rank, launchers_exit});
  }
  // The less its error has to do with its peers, the more likely it is the cause.
  const auto guilt = [this](const LaunchedFailure& one) {
    const PeerLoss loss = diagnose(one.exit, one.rank).loss;
    return std::pair(loss != PeerLoss::none, loss == PeerLoss::peer);
  };
  if (!failures.empty()) return std::ranges::min(failures, {}, guilt);
  return listed.empty() ? LaunchedFailure{-1, launchers_exit} : listed.front();
}

bool OutputReading::has_error_of(int rank) const {
  return rank >= 0 && std::ranges::any_of(scan_.errors, [&](const ScannedError& error) {
           return error.rank == rank &&
                  (error.form == Form::traceback || peer_loss_in(error.text, signs_) == PeerLoss::timeout);
         });
}

bool OutputReading::ends_in_traceback() const {
  return !scan_.errors.empty() && scan_.errors.back().form == Form::traceback && scan_.errors.back().lines_after == 0;
}

}  // namespace muster
