#pragma once

#include <unordered_map>

#include "muster/text.hpp"

namespace muster {

/// Finds what is left of secrets that a printer has wrapped, boxed, indented or cut, in time linear in the text.
///
/// Both the text and the secrets are first stripped of layout: blanks, borders, quotes, colours and ranks' labels. So
///
///   [rank0]: │ token = 'hf_Xq3vLm │
///   [rank0]: │ 9TzKp2'            │
///
/// becomes token=hf_Xq3vLm9TzKp2, in which the secret is whole again. A secret that is not whole even then is found by
/// its stretches of eight letters. But a password may be made of words that ordinary text has too, so such a piece
/// counts only if it looks random, or ends where a printer has cut it.
class SecretPieces {
 public:
  struct Place {
    std::size_t secret = 0;
    std::size_t offset = 0;
  };

  using Stretches = std::unordered_map<std::uint64_t, Place>;  // By their eight letters.

  void learn(std::string_view secret);
  /// Views into `text`, none of which spans lines.
  [[nodiscard]] std::vector<std::string_view> find(std::string_view text) const;

 private:
  Strings secrets_;  // Without layout.
  Stretches stretches_;
};

}  // namespace muster
