#pragma once

#include <functional>

#include "base/log.hpp"
#include "muster/device.hpp"
#include "trainer/model/model.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::train {

struct PredictOptions {
  fs::path data;
  Strings keep;  // columns to copy to the output
  tables::ReadOptions reading;
  int top = 0;            // how many of the likeliest classes to list; 0 gives a column to every class
  bool is_exact = false;  // Text is not guarded against spreadsheets.
};

using Print = std::function<void(std::string_view)>;

/// Gives `print` a CSV, a batch at a time, and the log what was detected in each file. Throws an input error.
void predict(Device& device, const Model& model, PredictOptions options, const Print& print, const Log& log);

}  // namespace muster::train
