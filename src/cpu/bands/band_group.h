#pragma once

#include "cpu/bands/lines.h"
#include "cpu/kernels/kernel.h"

namespace glowplug::cpu {

// Successive regions that a thread takes a band of lines at a time, so that what passes between them stays in its
// cache. The last region's lines are divided into stretches, which threads share out, and those into bands.
struct BandGroup {
  struct Member {
    Lines lines;
    int64_t line_multiple;
    bool is_seen_outside = false;  // so that each of its lines must be written exactly once
  };

  size_t first_region = 0;
  std::vector<Member> members;
  std::vector<int> own_buffers;  // the temporaries that no other region touches
  int64_t stretches = 1;
  int64_t band_lines = 0;

  size_t end_region() const { return first_region + members.size(); }
  Interval stretch(int64_t index) const;
  // By member: its share of these lines of the last region, and what later members read for theirs. For a
  // stretch's first bands, `whole` is the result for the stretch, and says where each member starts.
  std::vector<Interval> lines_for(Interval last, std::span<const Interval> whole = {}) const;
  Interval share_of(const Member& member, Interval last) const;
};

// Those that pay among the regions from `first` to `end`, in order.
std::vector<BandGroup> find_band_groups(const PlanSource& source, size_t first, size_t end,
                                        std::span<const int64_t> symbols, int threads);

}  // namespace glowplug::cpu
