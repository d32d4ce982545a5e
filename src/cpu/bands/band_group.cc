#include "cpu/bands/band_group.h"

#include <map>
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

class Search {
 public:
  Search(const PlanSource& source, std::span<const int64_t> symbols, int threads)
      : schedule_(source.schedule),
        kernels_(source.kernels),
        is_forced_(source.always_bands),
        symbols_(symbols),
        threads_(threads),
        users_(schedule_.buffers.size()) {
    for (int64_t index = 0; index < std::ssize(schedule_.regions); ++index) {
      const ir::Region& region = schedule_.regions[index];
      for (const std::vector<int>& buffers : {region.buffers_read(), region.buffers_written()}) {
        for (const int buffer : buffers) users_[buffer].cover({index, index + 1});
      }
    }
  }

  // The group that gains most among those that start at a region.
  std::optional<BandGroup> best_from(size_t first, size_t end) const {
    if (!std::ranges::any_of(schedule_.regions[first].buffers_written(), [&](int buffer) { return spills(buffer); }))
      return {};
    std::optional<BandGroup> best;
    double best_gain = 0;
    BandGroup group{first};
    while (group.end_region() < std::min(end, first + kMostMembers)) {
      auto lines = Lines::of(schedule_, schedule_.regions[group.end_region()], symbols_);
      if (!lines) break;
      group.members.push_back({*std::move(lines), kernels_[group.end_region()].line_multiple});
      divide_buffers(group);
      for (int64_t each = 1; each <= (threads_ == 1 ? 1 : kMostStretchesOfThread); each *= 2) {
        group.stretches = threads_ * each;
        if (const double gain = gain_of(group); gain > best_gain) {
          best = group;
          best_gain = gain;
        }
      }
    }
    return best;
  }

 private:
  double bytes_in(int buffer) const {
    const ir::Buffer& stored = schedule_.buffers[buffer];
    return static_cast<double>(bytes_of(stored.dtype, stored.size.evaluate(symbols_)));
  }
  bool spills(int buffer) const {
    return schedule_.buffers[buffer].role == ir::Buffer::Role::kTemporary &&
           (is_forced_ || bytes_in(buffer) > kCachedBytes * threads_);
  }

  void divide_buffers(BandGroup& group) const {
    group.own_buffers.clear();
    for (BandGroup::Member& member : group.members) {
      member.is_seen_outside = &member == &group.members.back();
      for (const Lines::Track& track : member.lines.tracks()) {
        if (!track.writes) continue;
        const Interval users = users_[track.buffer];
        if (schedule_.buffers[track.buffer].role != ir::Buffer::Role::kTemporary || users.begin < group.first_region ||
            users.end > group.end_region()) {
          member.is_seen_outside = true;
        } else if (!std::ranges::contains(group.own_buffers, track.buffer)) {
          group.own_buffers.push_back(track.buffer);
        }
      }
    }
    std::ranges::sort(group.own_buffers);
    double bytes = 1;
    for (const int buffer : group.own_buffers) bytes += bytes_in(buffer);
    const BandGroup::Member& last = group.members.back();
    const double lines = is_forced_ ? 1 : std::min(kBandBytes / bytes, 1.0) * static_cast<double>(last.lines.count());
    group.band_lines = round_up(std::max<int64_t>(static_cast<int64_t>(lines), 1), last.line_multiple);
  }

  // In floating-point operations. None if the group cannot run.
  double gain_of(const BandGroup& group) const {
    const int64_t count = group.members.back().lines.count();
    if (count < 2 * group.stretches || !(is_forced_ || streams(group))) return 0;
    double gain = 0;
    for (const int buffer : group.own_buffers) gain += spills(buffer) ? bytes_in(buffer) * kPerSpilledByte : 0;
    if (gain == 0) return 0;

    std::vector<int64_t> done(group.members.size());
    for (int64_t index = 0; index < group.stretches; ++index) {
      const Interval stretch = group.stretch(index);
      for (auto [member, lines, total] : std::views::zip(group.members, group.lines_for(stretch), done)) {
        if (member.is_seen_outside && lines.size() != group.share_of(member, stretch).size()) return 0;
        total += lines.size();
      }
    }
    if (is_forced_) return static_cast<double>(group.members.size());
    const auto bands = static_cast<double>(group.stretches * divide_up(count / group.stretches, group.band_lines));
    const double idle = threads_ == 1 ? 0 : kIdleShare * threads_ / static_cast<double>(group.stretches);
    for (size_t index = 0; index < done.size(); ++index) {
      const Lines& lines = group.members[index].lines;
      const double repeated = static_cast<double>(done[index]) / static_cast<double>(lines.count()) - 1;
      gain -= (repeated + idle) * region_cost(schedule_, schedule_.regions[group.first_region + index], symbols_).flops;
      gain -= bands * kPerStep;
      for (const Lines::Track& track : lines.tracks()) {
        if (track.stride == 0) gain -= bands * bytes_in(track.buffer) * kPerWeightByte;
      }
    }
    return gain;
  }

  // Whether a band needs only a small part of what the group writes, wherever it lies.
  bool streams(const BandGroup& group) const {
    const int64_t count = group.members.back().lines.count();
    const std::vector<Interval> needed = group.lines_for({count / 2, count / 2 + 1});
    std::map<int, Interval> reached;
    for (const auto& [member, lines] : std::views::zip(group.members, needed)) {
      for (const Lines::Track& track : member.lines.tracks())
        reached[track.buffer].cover(member.lines.elements(track, lines));
    }
    return std::ranges::all_of(group.own_buffers, [&](int buffer) {
      return reached[buffer].size() * 2 <= schedule_.buffers[buffer].size.evaluate(symbols_);
    });
  }

  const ir::Schedule& schedule_;
  std::span<const Kernel> kernels_;
  bool is_forced_;
  std::span<const int64_t> symbols_;
  int threads_;
  std::vector<Interval> users_;  // by buffer: the regions that touch it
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
  std::map<int, Interval> wanted;  // elements, by buffer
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
  const Search search(source, symbols, threads);
  std::vector<BandGroup> groups;
  while (first < end) {
    std::optional<BandGroup> group = search.best_from(first, end);
    first = group ? group->end_region() : first + 1;
    if (group) groups.push_back(*std::move(group));
  }
  return groups;
}

}  // namespace glowplug::cpu
