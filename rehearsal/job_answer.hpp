// Reads what a plugin answers to `read_job`.
#pragma once

#include "muster/kit/job_file.hpp"

namespace muster {

kit::JobFile job_in(const StringMap& answer);
std::vector<kit::Problem> problems_in(const StringMap& answer);

}  // namespace muster
