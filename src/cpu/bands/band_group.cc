#include "cpu/bands/band_group.h"

#include <flat_map>
#include <ranges>

#include "provider/region_cost.h"

namespace glowplug::cpu {
namespace {

constexpr size_t kMostMembers = 12;
constexpr int64_t kMostStretchesOfThread = 16;
// A thread's share of a smaller buffer is in its cache already.
constexpr double kCachedBytes = 512 << 10;
// Of a band in all the group's own buffers.
constexpr double kBandBytes = 256 << 10;
// These three are costs, in floating-point operations.
constexpr double kPerSpilledByte = 8;
constexpr double kPerWeightByte = 2;
constexpr double kPerStep = 1e5;
// Threads differ in speed, so each waits for this share of a stretch at the end.
constexpr double kIdleShare = 0.3;

using Reaches = std::flat_map<int, Interval>;  // of elements, by buffer

// Whether the members that are seen outside compute just their shares of a stretch.
bool keeps_to_shares(const BandGroup& group, Interval stretch, std::span<const Interval> needed) {
  return std::ranges::all_of(std::views::zip(group.members, needed), [&](const auto& entry) {
    const auto& [member, lines] = entry;
    return !member.is_seen_outside || lines.size() == group.share_of(member, stretch).size();
  });
}

bool can_run(const BandGroup& group) {
  return std::ranges::all_of(std::views::iota(int64_t{0}, group.stretches), [&](int64_t index) {
    return keeps_to_shares(group, group.stretch(index), group.lines_for(group.stretch(index)));
  });
}

// It runs for each new set of sizes, so it judges a group by one stretch.
class Search {
 public:
  Search(const PlanSource& source, std::span<const int64_t> symbols, int threads)
      : source_(source),
        symbols_(symbols),
        threads_(threads),
        users_(source.schedule.buffers.size()),
        facts_(source.schedule.regions.size()) {
    for (const ir::Buffer& buffer : source.schedule.buffers) sizes_.push_back(buffer.size.evaluate(symbols));
    for (int64_t index = 0; index < std::ssize(facts_); ++index) {
      const ir::Region& region = source.schedule.regions[index];
      for (const std::vector<int>& buffers : {region.buffers_read(), region.buffers_written()}) {
        for (const int buffer : buffers) users_[buffer].cover({index, index + 1});
      }
    }
  }

  // The group that gains most among those that start at a region.
  std::optional<BandGroup> best_from(size_t first, size_t end) {
    const auto spilled = [&](int buffer) { return spills(buffer); };
    if (std::ranges::none_of(source_.schedule.regions[first].buffers_written(), spilled)) return {};
    std::optional<BandGroup> best;
    double best_gain = 0;
    BandGroup group{first};
    while (group.end_region() < std::min(end, first + kMostMembers)) {
      const std::optional<Lines>& lines = facts_of(group.end_region()).lines;
      if (!lines) break;
      group.members.push_back({*lines, source_.kernels[group.end_region()].line_multiple});
      divide_buffers(group);
      if (std::ranges::none_of(group.own_buffers, spilled) || !(source_.always_bands || streams(group))) continue;
      if (const double gain = choose_stretches(group); gain > best_gain && can_run(group)) {
        best = group;
        best_gain = gain;
      }
    }
    return best;
  }

 private:
  struct Facts {
    std::optional<Lines> lines;
    double flops;
  };

  const Facts& facts_of(size_t index) {
    const ir::Region& region = source_.schedule.regions[index];
    if (const std::optional<Facts>& known = facts_[index]) return *known;
    return facts_[index].emplace(Lines::of(source_.schedule, region, symbols_),
                                 region_cost(source_.schedule, region, symbols_).flops);
  }
  double bytes_in(int buffer) const {
    return static_cast<double>(bytes_of(source_.schedule.buffers[buffer].dtype, sizes_[buffer]));
  }
  bool is_temporary(int buffer) const { return source_.schedule.buffers[buffer].role == ir::Buffer::Role::kTemporary; }
  bool spills(int buffer) const {
    return is_temporary(buffer) && (source_.always_bands || bytes_in(buffer) > kCachedBytes * threads_);
  }

  void divide_buffers(BandGroup& group) const {
    group.own_buffers.clear();
    for (BandGroup::Member& member : group.members) {
      member.is_seen_outside = &member == &group.members.back();
      for (const Lines::Track& track : member.lines.tracks()) {
        if (!track.writes) continue;
        const Interval users = users_[track.buffer];
        if (!is_temporary(track.buffer) || users.begin < group.first_region || users.end > group.end_region()) {
          member.is_seen_outside = true;
        } else if (!std::ranges::contains(group.own_buffers, track.buffer)) {
          group.own_buffers.push_back(track.buffer);
        }
      }
    }
    double bytes = 1;
    for (const int buffer : group.own_buffers) bytes += bytes_in(buffer);
    const BandGroup::Member& last = group.members.back();
    const double share = source_.always_bands ? 0 : std::min(kBandBytes / bytes, 1.0);
    const auto lines = static_cast<int64_t>(share * static_cast<double>(last.lines.count()));
    group.band_lines = round_up(std::max<int64_t>(lines, 1), last.line_multiple);
  }

  // Whether a band needs only a small part of each own buffer.
  bool streams(const BandGroup& group) const {
    const int64_t count = group.members.back().lines.count();
    const std::vector<Interval> needed = group.lines_for({count / 2, count / 2 + group.members.back().line_multiple});
    Reaches reached;
    for (const auto& [member, lines] : std::views::zip(group.members, needed)) {
      for (const Lines::Track& track : member.lines.tracks())
        reached[track.buffer].cover(member.lines.elements(track, lines));
    }
    return std::ranges::all_of(group.own_buffers,
                               [&](int buffer) { return reached[buffer].size() * 2 <= sizes_[buffer]; });
  }

  // Gives the gain.
  double choose_stretches(BandGroup& group) {
    const int64_t most =
        std::min(threads_ == 1 ? 1 : threads_ * kMostStretchesOfThread, group.members.back().lines.count() / 2);
    std::pair<double, int64_t> best{0, 1};
    for (group.stretches = threads_; group.stretches <= most; group.stretches *= 2)
      best = std::max(best, {gain_of(group), group.stretches});
    group.stretches = best.second;
    return best.first;
  }

  // In floating-point operations.
  double gain_of(const BandGroup& group) {
    const Interval stretch = group.stretch(group.stretches / 2);
    const std::vector<Interval> needed = group.lines_for(stretch);
    if (stretch.size() == 0 || !keeps_to_shares(group, stretch, needed)) return 0;
    if (source_.always_bands) return static_cast<double>(group.members.size());

    double gain = 0;
    for (const int buffer : group.own_buffers) gain += spills(buffer) ? bytes_in(buffer) * kPerSpilledByte : 0;
    const auto stretches = static_cast<double>(group.stretches);
    const double bands = stretches * static_cast<double>(divide_up(stretch.size(), group.band_lines));
    const double idle = threads_ == 1 ? 0 : kIdleShare * threads_ / stretches;
    const double share = static_cast<double>(stretch.size()) / static_cast<double>(group.members.back().lines.count());
    for (size_t index = 0; index < needed.size(); ++index) {
      const Lines& lines = group.members[index].lines;
      const double repeated =
          static_cast<double>(needed[index].size()) / (share * static_cast<double>(lines.count())) - 1;
      gain -= (std::max(repeated, 0.0) + idle) * facts_of(group.first_region + index).flops + bands * kPerStep;
      for (const Lines::Track& track : lines.tracks()) {
        if (track.stride == 0) gain -= bands * bytes_in(track.buffer) * kPerWeightByte;
      }
    }
    return gain;
  }

  const PlanSource& source_;
  std::span<const int64_t> symbols_;
  int threads_;
  Extents sizes_;                            // these two are by buffer
  std::vector<Interval> users_;              // the regions that touch it
  std::vector<std::optional<Facts>> facts_;  // by region
};

}  // namespace

Interval BandGroup::stretch(int64_t index) const {
  const int64_t count = members.back().lines.count();
  return share_of(members.back(), {count * index / stretches, count * (index + 1) / stretches});
}

Interval BandGroup::share_of(const Member& member, Interval last) const {
  const int64_t count = member.lines.count();
  const auto scaled = [&](int64_t line) {
    return std::min(round_up(line * count / members.back().lines.count(), member.line_multiple), count);
  };
  return {scaled(last.begin), scaled(last.end)};
}

std::vector<Interval> BandGroup::lines_for(Interval last, std::span<const Interval> whole) const {
  std::vector<Interval> all(members.size());
  Reaches wanted;
  for (size_t index = members.size(); index-- > 0;) {
    const Member& member = members[index];
    Interval& lines = all[index];
    if (member.is_seen_outside) lines = share_of(member, last);
    for (const Lines::Track& track : member.lines.tracks()) {
      if (track.writes) lines.cover(member.lines.lines_reaching(track, wanted[track.buffer]));
    }
    if (lines.size() == 0) continue;
    lines = {!whole.empty() ? whole[index].begin : lines.begin / member.line_multiple * member.line_multiple,
             std::min(round_up(lines.end, member.line_multiple), member.lines.count())};
    for (const Lines::Track& track : member.lines.tracks()) {
      if (!track.writes) wanted[track.buffer].cover(member.lines.elements(track, lines));
    }
  }
  return all;
}

std::vector<BandGroup> find_band_groups(const PlanSource& source, size_t first, size_t end,
                                        std::span<const int64_t> symbols, int threads) {
  Search search(source, symbols, threads);
  std::vector<BandGroup> groups;
  while (first < end) {
    std::optional<BandGroup> group = search.best_from(first, end);
    first = group ? group->end_region() : first + 1;
    if (group) groups.push_back(*std::move(group));
  }
  return groups;
}

}  // namespace glowplug::cpu
