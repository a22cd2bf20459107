// Files that people submit and that no plugin reads. Each is named for what it is, with the way to rehearse it.
#pragma once

#include "rehearsal/job_file.hpp"

namespace muster {

/// For what is not YAML at all.
std::optional<JobReading> name_script(const fs::path& file, std::string_view text);
std::optional<JobReading> name_document(const Json& document);

}  // namespace muster
