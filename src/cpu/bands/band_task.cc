#include "cpu/bands/band_task.h"

#include <cstring>
#include <map>
#include <ranges>
#include <utility>

namespace glowplug::cpu {
namespace {

class BandTask final : public Task {
 public:
  BandTask(const ir::Schedule& schedule, const BandGroup& group, WeightStore& weights, Planner& planner)
      : window_bytes_(group.own_buffers.size()) {
    const Source source{schedule, group, weights, planner.symbols()};
    for (int64_t index = 0; index < group.stretches; ++index)
      stretches_.push_back(plan_stretch(source, group.stretch(index)));
    for (const int64_t bytes : window_bytes_) windows_.push_back(planner.reserve_for_worker(odd_pitch(bytes)));
    table_ = planner.reserve_for_worker((most_tracks_ + 1) * static_cast<int64_t>(sizeof(std::byte*)));
    shared_ = planner.reserve_for_worker(shared_bytes_);
    scratch_ = planner.reserve_for_worker(worker_bytes_);
  }

  void run(const Context& context) const override {
    context.for_each(std::ssize(stretches_), [&](int64_t stretch, const Worker& worker) {
      for (const Band& band : stretches_[stretch])
        run_band(band, worker, worker.scratch == context.scratch ? context.microseconds : std::span<double>());
    });
  }

 private:
  struct Source {
    const ir::Schedule& schedule;
    const BandGroup& group;
    WeightStore& weights;
    std::span<const int64_t> symbols;
  };
  struct Piece {
    std::unique_ptr<Lines::Cut> cut;
    std::unique_ptr<Task> task;
  };
  // Bytes into the window on an own buffer, or else into one of the schedule's.
  struct Place {
    bool is_window;
    size_t index;
    int64_t offset;
  };
  struct Step {
    size_t region;
    const Task* task;
    std::vector<Place> places;  // by track
  };
  // The lines that are still needed go to the start of their window.
  struct Move {
    size_t window;
    int64_t from;
    int64_t bytes;
  };
  struct Band {
    std::vector<Move> moves;
    std::vector<Step> steps;
  };
  using Table = std::vector<std::vector<Interval>>;

  static std::optional<size_t> window_of(const BandGroup& group, int buffer) {
    const auto found = std::ranges::find(group.own_buffers, buffer);
    if (found == group.own_buffers.end()) return {};
    return found - group.own_buffers.begin();
  }

  // By band and member. Each goes on where it stopped.
  static Table new_lines(const BandGroup& group, Interval stretch) {
    const std::vector<Interval> whole = group.lines_for(stretch);
    std::vector<Interval> left = whole;
    Table bands;
    for (int64_t end = stretch.begin; end < stretch.end;) {
      end = std::min(end + group.band_lines, stretch.end);
      for (auto [lines, rest] :
           std::views::zip(bands.emplace_back(group.lines_for({stretch.begin, end}, whole)), left)) {
        if (lines.size() > 0) lines.begin = std::exchange(rest.begin, std::max(lines.end, rest.begin));
      }
    }
    return bands;
  }

  // By band and own buffer: from the first byte that is still to be used, to the last that has been.
  static Table live_bytes(const Source& source, const Table& lines) {
    const BandGroup& group = source.group;
    Table live(lines.size(), std::vector<Interval>(group.own_buffers.size()));
    for (const auto& [band, windows] : std::views::zip(lines, live)) {
      for (const auto& [member, own] : std::views::zip(group.members, band)) {
        for (const Lines::Track& track : member.lines.tracks()) {
          const auto window = window_of(group, track.buffer);
          if (!window || own.size() == 0) continue;
          const auto bytes = static_cast<int64_t>(bytes_of(source.schedule.buffers[track.buffer].dtype));
          const Interval elements = member.lines.elements(track, own);
          windows[*window].cover({elements.begin * bytes / kCacheLine * kCacheLine, elements.end * bytes});
        }
      }
    }
    for (size_t window = 0; window < group.own_buffers.size(); ++window) {
      int64_t begin = INT64_MAX;
      for (auto& windows : live | std::views::reverse) {
        if (windows[window].size() > 0) begin = std::min(begin, windows[window].begin);
        windows[window].begin = begin;
      }
      int64_t end = 0;
      for (auto& windows : live) windows[window].end = end = std::max(end, windows[window].end);
    }
    return live;
  }

  std::vector<Band> plan_stretch(const Source& source, Interval stretch) {
    const Table lines = new_lines(source.group, stretch);
    const Table live = live_bytes(source, lines);
    std::vector<Band> bands(lines.size());
    for (size_t index = 0; index < bands.size(); ++index) {
      for (size_t window = 0; window < window_bytes_.size(); ++window) {
        const Interval now = live[index][window];
        window_bytes_[window] = std::max(window_bytes_[window], now.size());
        const Interval before = index > 0 ? live[index - 1][window] : now;
        if (before.begin < now.begin && now.begin < before.end)
          bands[index].moves.push_back({window, now.begin - before.begin, before.end - now.begin});
      }
      for (size_t member = 0; member < lines[index].size(); ++member) {
        if (lines[index][member].size() > 0)
          bands[index].steps.push_back(plan_step(source, member, lines[index][member], live[index]));
      }
    }
    return bands;
  }

  Step plan_step(const Source& source, size_t member, Interval own, std::span<const Interval> live) {
    const Lines& lines = source.group.members[member].lines;
    const size_t region = source.group.first_region + member;
    Piece& piece = pieces_[{member, lines.shape_of(own)}];
    if (!piece.task) {
      piece.cut = lines.cut(lines.shape_of(own));
      const ir::Schedule& schedule = piece.cut->schedule;
      Planner planner(source.symbols, 1, static_cast<int>(schedule.buffers.size()));
      piece.task = compile_region({schedule, schedule.regions[0], source.symbols, source.weights,
                                   &source.schedule.regions[region]})
                       .plan(planner);
      most_tracks_ = std::max(most_tracks_, std::ssize(schedule.buffers));
      shared_bytes_ = std::max(shared_bytes_, planner.shared_bytes());
      worker_bytes_ = std::max(worker_bytes_, planner.worker_bytes());
    }
    Step step{region, piece.task.get()};
    for (const Lines::Track& track : lines.tracks()) {
      const int64_t shift =
          lines.shift(track, own) * static_cast<int64_t>(bytes_of(source.schedule.buffers[track.buffer].dtype));
      const auto window = window_of(source.group, track.buffer);
      step.places.push_back(window ? Place{true, *window, shift - live[*window].begin}
                                   : Place{false, static_cast<size_t>(track.buffer), shift});
    }
    return step;
  }

  void run_band(const Band& band, const Worker& worker, std::span<double> microseconds) const {
    for (const auto& [window, from, bytes] : band.moves) {
      std::byte* start = worker.scratch + windows_[window];
      std::memmove(start, start + from, bytes);
    }
    auto** table = reinterpret_cast<std::byte**>(worker.scratch + table_);
    for (const Step& step : band.steps) {
      *std::ranges::transform(step.places, table, [&](const Place& place) {
         return (place.is_window ? worker.scratch + windows_[place.index] : worker.buffers[place.index]) + place.offset;
       }).out = worker.scratch + shared_;
      run_timed(*step.task, {table, worker.scratch + scratch_, 0, nullptr}, microseconds, step.region);
    }
  }

  std::map<std::pair<size_t, Lines::CutShape>, Piece> pieces_;
  std::vector<std::vector<Band>> stretches_;
  Extents window_bytes_;
  int64_t most_tracks_ = 0;  // these three are the most that a piece needs
  int64_t shared_bytes_ = 0;
  int64_t worker_bytes_ = 0;
  Extents windows_;  // these four are places in a worker's scratch
  int64_t table_;
  int64_t shared_;
  int64_t scratch_;
};

}  // namespace

std::unique_ptr<Task> plan_bands(const PlanSource& source, const BandGroup& group, Planner& planner) {
  return std::make_unique<BandTask>(source.schedule, group, source.weights, planner);
}

}  // namespace glowplug::cpu
