// Whether a model is any good: its figures beside those of a model that has learnt nothing.
#pragma once

#include "muster/json.hpp"
#include "trainer/loop/evaluator.hpp"

namespace muster::train {

/// The loss, and then the accuracy and its kin or the RMSE, by their names in the metrics.
std::map<std::string, double> figures_of(const Score& score, const Encoding& encoding);

/// The lines that end a run.
Strings verdict_lines(const Score& score, const Importances& importances, const Encoding& encoding);

/// For metrics.json.
Json verdict_json(const Score& score, const Importances& importances, const Encoding& encoding);

}  // namespace muster::train
