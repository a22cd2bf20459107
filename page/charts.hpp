// The page's drawings, as SVG. Their colours are in its style sheet.
#pragma once

#include "page/html.hpp"
#include "page/job_history.hpp"

namespace muster {

/// Such as "4.2 s", "3 min 20 s" or "2 h 5 min".
std::string time_text(double seconds);

std::string timeline_chart(const JobHistory& history, const Escaper& escape);

/// `points` is not empty.
std::string metric_chart(const std::vector<Point>& points, const char* axis = "step");

}  // namespace muster
