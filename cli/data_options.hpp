// The options that `muster train`, `predict` and `bench` share.
#pragma once

#include "cli/options.hpp"
#include "muster/worker.hpp"
#include "trainer/tables/reader.hpp"

namespace muster::cli {

Options reading_options();
tables::ReadOptions read_reading_options(const Arguments& arguments);

/// The values of a repeatable option, each of which may be a list joined by commas.
Strings column_names(const Arguments& arguments, std::string_view option);

Option device_option();
DeviceChoice read_device(const Arguments& arguments);

}  // namespace muster::cli
