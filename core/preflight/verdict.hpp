#pragma once

#include "preflight/examination.hpp"

namespace muster::preflight {

struct Verdict {
  std::map<int, std::string> unfit;  // By node: the reason, such as "GPU 3 gave a wrong result".
  Strings doubts;                    // What is wrong, and yet makes no node unfit.
  Strings advice;
};

/// Of a complete examination. A node whose own device or link has failed is unfit. A slow one is unfit only while one
/// of the `spares` is left for it, since a slow job is better than none.
Verdict judge(const Examination& examination, int spares);

/// Such as "the link of GPU 2 reached only 50% of the usual speed (12.1 GB/s against 24.2 GB/s)".
std::string describe(const Finding& finding);

}  // namespace muster::preflight
