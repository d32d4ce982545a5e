#pragma once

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

  Preconditions preconditions;

  Device device = Device::kCpu;
  std::unique_ptr<Engine> engine;    // null if there is no kernel to run
  std::unique_ptr<Engine> stand_in;  // on the CPU, for an engine that cannot run but whose results are needed
  bool is_narrowed = false;
  std::vector<ValueId> inputs;
  std::vector<Output> outputs;

  std::vector<Result> results;
  std::vector<ValueId> last_uses;  // dropped once the results are in the frame
  std::vector<HostStep> host_steps;
  std::shared_ptr<Stage> next;  // null at the end of the graph

  std::vector<Explanation::Placement> placements;
  mutable std::atomic<uint64_t> last_used = 0;
};

}  // namespace glowplug::session
