// The config.yaml of `gcloud ai-platform jobs submit training`.
#pragma once

#include "muster/plugin.hpp"

namespace muster::aiplatform {

bool recognises(const kit::Field& file);

/// Its settings are `primary`, `scale_tier` and `job_dir`.
kit::JobFile read_job(const kit::Field& file, const kit::Rehearsal& rehearsal);

}  // namespace muster::aiplatform
