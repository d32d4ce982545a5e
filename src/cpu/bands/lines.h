#pragma once

#include <optional>
#include <span>

#include "cpu/reach.h"

namespace glowplug::cpu {

// A region at known sizes, seen as lines along the outermost axis of its result. Any run of them can be computed alone.
class Lines {
 public:
  // One access of the region, in elements.
  struct Track {
    int buffer;
    bool writes;
    bool slides;     // it is the image under a window, whose lines are not the result's
    int64_t stride;  // from one line to the next
    Interval first;  // what its first line spans
  };
  // What tells the cuts of a region apart, other than where they start.
  struct CutShape {
    int64_t lines;
    int64_t image_lines = 0;
    int64_t pad = 0;
    auto operator<=>(const CutShape&) const = default;
  };
  // The only region of a schedule that has a buffer for each track.
  struct Cut {
    ir::Node anchor;
    ir::Schedule schedule;
  };

  static std::optional<Lines> of(const ir::Schedule& schedule, const ir::Region& region,
                                 std::span<const int64_t> symbols);

  int64_t count() const { return count_; }
  std::span<const Track> tracks() const { return tracks_; }

  // How far the track's buffer must be moved for a cut that starts with these lines.
  int64_t shift(const Track& track, Interval lines) const { return own_lines(track, lines).begin * track.stride; }
  Interval elements(const Track& track, Interval lines) const;
  Interval lines_reaching(const Track& track, Interval elements) const;

  CutShape shape_of(Interval lines) const;
  std::unique_ptr<Cut> cut(const CutShape& shape) const;

 private:
  struct Window {
    int64_t stride;
    int64_t pad;
    int64_t height;
    int64_t image_lines;
  };

  Lines(const ir::Schedule& schedule, const ir::Region& region) : schedule_(&schedule), region_(&region) {}
  bool add_operands(std::span<const int64_t> symbols);
  bool add_window(const ir::Sliding& sliding, int64_t taps, std::span<const int64_t> symbols);
  void add_track(const ir::Access& access, const Shape& shape, int axis, std::span<const int64_t> symbols,
                 const ir::Step* step = nullptr);
  bool follows_lines(size_t operand) const;
  Interval own_lines(const Track& track, Interval lines) const;

  const ir::Schedule* schedule_;
  const ir::Region* region_;
  int axis_ = -1;
  int64_t count_ = 0;
  std::optional<Window> window_;
  std::vector<Track> tracks_;  // the operands, and then the loads and stores
};

}  // namespace glowplug::cpu
