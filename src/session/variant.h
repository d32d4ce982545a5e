#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <variant>
#include <vector>

#include "session/preconditions.h"
#include "session/session.h"

namespace glowplug::session {

class Stage;

// One step of a graph, compiled for the calls that meet its preconditions: a segment, and then the host operators
// whose inputs are ready.
struct Variant {
  struct Output {
    ValueId id;  // the first of the results that it gives
    DType dtype;
    Shape shape;
    Memory memory;
  };

  // A value that the segment leaves in the frame.
  struct Result {
    struct FromEngine {
      size_t port;
    };
    struct FromFrame {
      ValueId id;
    };
    struct FromSymbols {
      DType dtype;
      std::vector<Dim> elements;
    };
    ValueId id;
    std::variant<FromEngine, FromFrame, FromSymbols, Tensor> source;
    Shape shape;
    Slot description;  // all but the datum
  };

  struct HostStep {
    const importer::Node* node;
    std::vector<ValueId> last_uses;
  };

  struct InputSize {
    ValueId id;
    int64_t elements;
  };

  // How many times larger or smaller the call's inputs are than those that the tactics were chosen for. At least 1.
  double size_ratio(Frame& frame) const {
    double ratio = 1;
    for (const auto& [id, elements] : input_sizes) {
      const auto* tensor = std::get_if<Tensor>(&frame[id].live.datum);
      const auto now = static_cast<double>(std::max<int64_t>(tensor != nullptr ? tensor->size() : 0, 1));
      const auto then = static_cast<double>(std::max<int64_t>(elements, 1));
      ratio = std::max({ratio, now / then, then / now});
    }
    return ratio;
  }

  Preconditions preconditions;
  std::vector<InputSize> input_sizes;  // one for each distinct shape that can vary
  bool is_wide = false;                // made for calls that have overflowed fp16

  Device device = Device::kCpu;
  std::unique_ptr<Engine> engine;    // null if there is no kernel to run
  std::unique_ptr<Engine> stand_in;  // on the CPU, for an engine that cannot run but whose results are needed
  bool is_narrowed = false;
  int widenings = 0;  // its stage's, when it was compiled
  std::vector<ValueId> inputs;
  std::vector<Output> outputs;

  std::vector<Result> results;
  std::vector<ValueId> last_uses;  // dropped once the results are in the frame
  std::vector<HostStep> host_steps;
  std::shared_ptr<Stage> next;  // null at the end of the graph

  std::vector<Explanation::Placement> placements;
  mutable std::atomic<uint64_t> last_used = 0;
  mutable std::atomic<int> calls = 0;  // counted until its tuning starts
};

}  // namespace glowplug::session
