#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/precision.h"
#include "provider/provider.h"
#include "support/case_builder.h"

// Small graphs on which every provider must agree with the interpreter.
namespace glowplug::testing {

struct GraphCase {
  enum class Kind : uint8_t {
    kOrdinary,    // floats agree in relative L2 error
    kEdgeValues,  // each float agrees; the graph has too many operations to run unfused, and values beyond fp16
    kBadIndex,    // every call fails with the interpreter's error
  };

  std::string name;            // fit for a test's name
  std::vector<Extents> sizes;  // the symbols' values in each call
  std::function<std::vector<ir::Value>(CaseBuilder& b)> build;
  Kind kind = Kind::kOrdinary;
};

const std::vector<GraphCase>& graph_cases();
const GraphCase& graph_case(std::string_view name);

// A case's graph as the provider compiles it, with the assumptions that it rests on.
class CompiledCase {
 public:
  CompiledCase(Provider& provider, const GraphCase& graph_case, const Extents& sizes, bool fuse);

  const std::optional<std::string>& refusal() const { return refusal_; }  // if there is one, there is no engine
  bool holds_for(const Extents& sizes) const { return assumptions_.hold_for(sizes); }
  const ir::Graph& graph() const { return *graph_; }
  const ir::Graph& scheduled_graph() const { return *scheduled_; }
  const Engine& engine() const { return *engine_; }

  std::vector<Tensor> make_inputs(const Extents& sizes, unsigned seed) const;
  // Full of a pattern that no right answer has, so that a missing store shows.
  std::vector<Tensor> make_outputs(const Extents& sizes) const;

 private:
  Assumptions assumptions_;
  std::vector<Fill> fills_;
  std::shared_ptr<const ir::Graph> graph_;
  std::shared_ptr<const ir::Graph> scheduled_;
  std::optional<std::string> refusal_;
  std::unique_ptr<Engine> engine_;
};

struct CaseResult {
  std::optional<std::string> skipped;  // why the case does not apply to the provider
  std::string failures;                // a line for each; empty if it passed
};

// The interpreter's result of one call.
struct Answer {
  std::vector<Tensor> outputs;
  std::string error;
};

// Runs the case at each of its sizes, fused and unfused. Providers may remember constants by address, so the graphs
// are kept until the process ends.
CaseResult check_case(Provider& provider, const GraphCase& graph_case, Precision precision = Precision::kFp32);
// The interpreter takes most of the time, so checks of one case may share its answers, which start empty.
CaseResult check_case(Provider& provider, const GraphCase& graph_case, Precision precision,
                      std::vector<Answer>& answers);

}  // namespace glowplug::testing
