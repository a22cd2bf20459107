#pragma once

#include <string_view>

#include "topology/outcome.hpp"

namespace muster {

struct KnownError {
  std::vector<std::string_view> signs;  // Any one of them in the error's text is enough.
  std::string_view cause;
  std::string_view cure;
  bool permanent = false;        // A restart would meet it again.
  bool is_vague = false;         // Another known error, in it or just before it, says more.
  bool is_often_caught = false;  // Programs log it and go on, so it counts only as their last words.
  bool is_of_node = false;       // The machine is at fault.
  /// If there are any, it counts only where one is in a path of the traceback, and then before an error without them.
  std::vector<std::string_view> files;
};

/// What the frameworks add to the errors that any program may meet. Letter case matters only in `known`.
struct ErrorSigns {
  std::vector<KnownError> known;
  Strings lost_peer;  // What a worker says when it fails only because a peer has.
  Strings timeout;    // What it says when it has waited for its peers in vain.
  Strings chatter;    // In lines that come with an error and say nothing of it.
  Strings endings;    // In the line with which a launcher says that its workers have failed and are gone.
  Strings libraries;  // In the text or the frames of an error that comes from the framework itself.
  Strings echoes;     // The exceptions with which a launcher repeats that a worker has failed.
  Strings continued;  // The exceptions whose message goes on over several lines.
};

/// The known error that comes last in `text`, or null. A vague one counts only if there is no other.
const KnownError* recognise_error(std::string_view text, const ErrorSigns& more, const Stack& stack = {});

/// What a crash by that signal means, or null.
const KnownError* recognise_signal(int signal);

PeerLoss peer_loss_in(std::string_view text, const ErrorSigns& more, const Stack& stack = {});

/// Whether the text tells of a timeout, spelt as the frameworks spell it. It is fast enough for all of a job's output.
bool mentions_timeout(std::string_view text, const ErrorSigns& more);

}  // namespace muster
