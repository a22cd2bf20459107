#pragma once

#include "objects.hpp"
#include "schema.hpp"

namespace muster::kubeflow {

constexpr int pytorch_job_port = 23456;
constexpr int jax_job_port = 6666;
constexpr int trainer_port = 29500;

std::vector<kit::EmulatedReplica> emulate(const kit::JobShape& shape);

bool recognises(const kit::Field& file);
kit::JobFile read_job(const kit::Field& file, const kit::Rehearsal& rehearsal);

/// `objects` are all those of the file, among which the job's runtime may be.
kit::JobFile read_train_job(const kit::Field& object, const std::vector<kit::Field>& objects,
                            const kit::Rehearsal& rehearsal);
kit::JobFile read_pytorch_job(const kit::Field& object, const kit::Rehearsal& rehearsal);

/// A number, `auto`, `cpu` or `gpu`. It is "" if it is absent or wrong.
std::string read_process_count(const kit::Field& count);

}  // namespace muster::kubeflow
