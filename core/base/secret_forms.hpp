// How a secret is told from other text: by the name that it is given, or by its place in a URL.
#pragma once

#include "muster/text.hpp"

namespace muster {

/// A password that Muster makes up begins with this and goes on with digits, so that it is masked wherever it turns up.
constexpr std::string_view own_secret_prefix = "muster-secret-";

/// Whether the name of a variable, option or parameter says that it holds a secret: HF_TOKEN and --api-key do, while
/// MAX_TOKENS and --sort-key do not.
bool names_a_secret(std::string_view name);

/// The parts of any text that are secrets by their form: a URL's password or signature, and the value in --token VALUE,
/// HF_TOKEN=VALUE, "api_key": "VALUE" or Bearer VALUE. Each ends at a blank at the latest, unless it is quoted.
std::vector<std::string_view> find_secrets_in_text(std::string_view text);

/// The same for one argument or one variable's value, where a password may hold blanks and quotes, and where any
/// NAME=VALUE is a setting.
std::vector<std::string_view> find_secrets_in_word(std::string_view word);

}  // namespace muster
