// Every device's and link's figures: as the journal has them, and from that as tables for the log and the page.
#pragma once

#include "muster/json.hpp"
#include "preflight/examination.hpp"

namespace muster::preflight {

/// An object with the arrays `devices` and `links`.
Json figures_of(const Examination& examination);

/// The first row is the header, and there is a column for each GPU. Without any figures there is no row at all.
std::vector<Strings> device_table(const Json& figures);
std::vector<Strings> link_table(const Json& figures);

std::string flops_text(double per_second);
std::string bandwidth_text(double bytes_per_second);

}  // namespace muster::preflight
