#pragma once

#include "base/secrets.hpp"
#include "page/job_history.hpp"

namespace muster {

/// One HTML file, without scripts, that refers to nothing outside itself.
std::string job_page(const JobHistory& history, const Redactor& redact);

}  // namespace muster
