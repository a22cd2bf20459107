// A framework's services write their logs in the scratch folder, which is removed at the job's end.
#pragma once

#include "base/files.hpp"

namespace muster {

/// The folders below `scratch` that fit a shell pattern such as "session_*/logs".
std::vector<fs::path> folders_like(const fs::path& scratch, const fs::path& pattern);

/// Moves `logs` to a new private folder beside `scratch`, whose name begins with `name`, and returns that. Both are on
/// one local disk, so it takes no time. Throws an Error if it fails.
fs::path move_out_of_scratch(const fs::path& logs, const fs::path& scratch, const std::string& name);

/// Copies the files below `from` to `to`, and then removes `from`. It may block. Throws if it fails.
void move_to_mount(const fs::path& from, const fs::path& to);

}  // namespace muster
