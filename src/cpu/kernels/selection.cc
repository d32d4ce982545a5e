#include <algorithm>
#include <cmath>

#include "cpu/kernels/kernel.h"
#include "cpu/kernels/staging.h"

namespace glowplug::cpu {
namespace {

struct Candidate {
  float key;
  int64_t position;
};

// The first few of a row of fp32 keys. Most keys lose to the worst of a heap of the best, which takes one comparison.
template <bool kDescending>
class SelectionTask final : public Task {
 public:
  SelectionTask(const ir::Schedule& schedule, const ir::Region& region, Planner& planner)
      : keys_(schedule, region.operands[0], planner.symbols()),
        result_(schedule, {region.steps.back().access, region.domain}, planner.symbols()),
        worth_sharing_(planner.threads_for(static_cast<double>(element_count(keys_.extents))) > 1),
        heap_(planner.reserve_for_worker(result_.extents[1] * static_cast<int64_t>(sizeof(Candidate)))) {}

  void run(const Context& context) const override {
    if (result_.extents[1] == 0) return;
    context.shared_if(worth_sharing_).for_each(result_.extents[0], [&](int64_t row, const Worker& worker) {
      select(worker, row);
    });
  }

 private:
  static bool is_less(float a, float b) { return !(a >= b) && !std::isnan(a); }
  static bool beats(float a, float b) { return kDescending ? is_less(b, a) : is_less(a, b); }

  void select(const Worker& worker, int64_t row) const {
    const auto precedes = [](const Candidate& a, const Candidate& b) {
      return beats(a.key, b.key) || (!beats(b.key, a.key) && a.position < b.position);
    };
    const int64_t length = keys_.extents[1];
    const int64_t count = result_.extents[1];
    const auto* keys = reinterpret_cast<const float*>(keys_.data(worker, row * length));
    const std::span heap(reinterpret_cast<Candidate*>(worker.scratch + heap_), count);
    for (int64_t at = 0; at < count; ++at) heap[at] = {keys[at], at};
    std::ranges::make_heap(heap, precedes);
    for (int64_t at = count; at < length; ++at) {
      if (!beats(keys[at], heap[0].key)) continue;
      std::ranges::pop_heap(heap, precedes);
      heap.back() = {keys[at], at};
      std::ranges::push_heap(heap, precedes);
    }
    std::ranges::sort(heap, precedes);
    std::ranges::transform(heap, reinterpret_cast<int64_t*>(result_.data(worker, row * count)), &Candidate::position);
  }

  Strided keys_;
  Strided result_;
  bool worth_sharing_;
  int64_t heap_;
};

}  // namespace

Kernel compile_sort(const KernelSource& source) {
  const ir::Node& keys = *source.region.anchor->operands[0];
  if (keys.dtype != DType::kFloat32 || keys.shape[2] != 1) return compile_lone(source);
  return source.region.anchor->as<ir::Sort>()->descending ? kernel_of<SelectionTask<true>>("heap", source)
                                                          : kernel_of<SelectionTask<false>>("heap", source);
}

}  // namespace glowplug::cpu
