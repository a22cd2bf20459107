// Parts of the leader's warnings. The emulator reads them, to learn that a node which it has harmed was not needed.
#pragma once

#include <string_view>

namespace muster::notices {

constexpr std::string_view goes_on_without = "the job goes on without";
constexpr std::string_view had_finished = "its workers had finished";

}  // namespace muster::notices
