#pragma once

#include <span>

#include "ir/schedule.h"

namespace glowplug::cpu {

// Successive regions in which the samples of a batch never meet. A thread can take one sample through all of them, so
// that what passes between them stays in its cache.
struct SampleGroup {
  size_t first_region = 0;
  size_t end_region = 0;
  int64_t samples = 0;
  Extents symbols;  // for a batch of one
  Extents pitches;  // by buffer: the bytes from one sample to the next
};

// Those that pay at these sizes, in order.
std::vector<SampleGroup> find_sample_groups(const ir::Schedule& schedule, std::span<const int64_t> symbols,
                                            int threads);

}  // namespace glowplug::cpu
