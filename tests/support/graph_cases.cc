#include "support/graph_cases.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "core/error.h"
#include "ir/interpreter.h"
#include "passes/pipeline.h"
#include "support/cases/families.h"
#include "support/compare.h"

namespace glowplug::testing {
namespace {

using Kind = GraphCase::Kind;

void keep_alive(std::shared_ptr<const ir::Graph> graph) {
  static std::mutex mutex;
  static std::vector<std::shared_ptr<const ir::Graph>> graphs;
  const std::lock_guard lock(mutex);
  graphs.push_back(std::move(graph));
}

// By the result's type. A cast to fp64 keeps its operand's error, so cases that do so make only exact values.
Tolerance tolerance_for(DType type, Kind kind, double rounding) {
  const bool each = kind == Kind::kEdgeValues;
  switch (type) {
    case DType::kFloat64: return {1e-12, each};
    case DType::kFloat32: return {std::max(10 * rounding, 1e-5), each};
    case DType::kFloat16: return {each ? 1e-3 : 3e-3, each};
    case DType::kBfloat16: return {each ? 8e-3 : 2e-2, each};
    default: return {0, each};
  }
}

template <class Action>
std::string error_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  } catch (const Overflow&) {
    return "a value overflowed fp16";
  }
  return {};
}

// `call` counts from 0.
std::vector<std::string> check_call(const CompiledCase& compiled, Kind kind, const Extents& sizes, unsigned call,
                                    double rounding, std::vector<Answer>& answers) {
  const std::vector<Tensor> inputs = compiled.make_inputs(sizes, call + 1);
  const std::vector<Tensor> outputs = compiled.make_outputs(sizes);
  if (call == answers.size()) {
    Answer& answer = answers.emplace_back();
    answer.error = error_of([&] { answer.outputs = ir::interpret(compiled.graph(), inputs, sizes); });
  }
  const auto& [expected, expected_error] = answers[call];
  const std::string error = error_of([&] { compiled.engine().run({sizes, inputs, outputs}); });
  if (error != expected_error || error.empty() == (kind == Kind::kBadIndex)) {
    return {fmt::format("the interpreter's error is '{}', and the provider's is '{}'", expected_error, error)};
  }
  std::vector<std::string> failures;
  for (size_t port = 0; port < expected.size(); ++port) {
    if (const auto found =
            difference(outputs[port], expected[port], tolerance_for(outputs[port].dtype(), kind, rounding))) {
      failures.push_back(fmt::format("output {}: {}", port, *found));
    }
  }
  return failures;
}

}  // namespace

const std::vector<GraphCase>& graph_cases() {
  static const std::vector<GraphCase> all = [] {
    Cases cases;
    for (const auto add : {add_elementwise_cases, add_movement_cases, add_row_cases, add_product_cases,
                           add_sliding_cases, add_attention_cases}) {
      add(cases);
    }
    return cases;
  }();
  return all;
}

const GraphCase& graph_case(std::string_view name) {
  const auto found = std::ranges::find(graph_cases(), name, &GraphCase::name);
  if (found == graph_cases().end()) fail(ErrorKind::kInternal, "there is no case named {}", name);
  return *found;
}

CompiledCase::CompiledCase(Provider& provider, const GraphCase& graph_case, const Extents& sizes, bool fuse) {
  const auto build = [&](Assumptions& assumptions) {
    CaseBuilder builder(assumptions, sizes);
    std::vector<ir::Value> outputs = graph_case.build(builder);
    fills_ = builder.fills();
    return std::move(builder).finish(std::move(outputs));
  };
  // Scheduling may rewrite its graph, so the interpreter gets its own.
  Assumptions for_reference;
  graph_ = std::make_shared<const ir::Graph>(build(for_reference));
  ir::Graph graph = build(assumptions_);
  for (const auto& node : graph.nodes) {
    if (!refusal_) refusal_ = provider.refusal(*node);
  }
  if (refusal_) return;

  ir::ScheduleRules rules = provider.rules();
  if (!fuse) rules.accepts = [](const ir::Region&) { return false; };
  ir::Schedule schedule = passes::schedule(std::move(graph), assumptions_, rules);
  scheduled_ = schedule.graph;
  keep_alive(scheduled_);
  engine_ = provider.compile(std::move(schedule), assumptions_);
}

std::vector<Tensor> CompiledCase::make_inputs(const Extents& sizes, unsigned seed) const {
  std::mt19937 random(seed);
  std::vector<Tensor> inputs;
  for (const ir::Value input : graph_->inputs) {
    const Fill& fill = fills_[inputs.size()];
    fill(inputs.emplace_back(input->dtype, evaluate(input->shape, sizes)), random);
  }
  return inputs;
}

std::vector<Tensor> CompiledCase::make_outputs(const Extents& sizes) const {
  std::vector<Tensor> outputs;
  for (const ir::Value output : graph_->outputs) {
    const Tensor& tensor = outputs.emplace_back(output->dtype, evaluate(output->shape, sizes));
    if (tensor.dtype() != DType::kString && tensor.size() > 0) std::memset(tensor.data(), 0x7b, tensor.bytes());
  }
  return outputs;
}

CaseResult check_case(Provider& provider, const GraphCase& graph_case, Precision precision) {
  std::vector<Answer> answers;
  return check_case(provider, graph_case, precision, answers);
}

CaseResult check_case(Provider& provider, const GraphCase& graph_case, Precision precision,
                      std::vector<Answer>& answers) {
  // The relative error of rounding one value.
  const double rounding = precision == Precision::kFp32 ? 0 : precision == Precision::kBf16 ? 4e-3 : 5e-4;
  if (rounding > 0 && graph_case.kind == Kind::kEdgeValues) return {.skipped = "its values need fp32"};
  CaseResult result;
  unsigned call = 0;
  for (const bool fuse : {true, false}) {
    if (!fuse && graph_case.kind == Kind::kEdgeValues) break;
    std::optional<CompiledCase> compiled;
    for (const Extents& sizes : graph_case.sizes) {
      if (!compiled || !compiled->holds_for(sizes)) compiled.emplace(provider, graph_case, sizes, fuse);
      if (compiled->refusal()) return {.skipped = compiled->refusal()};
      for (const std::string& failure : check_call(*compiled, graph_case.kind, sizes, call++, rounding, answers)) {
        result.failures += fmt::format("{}, {}, sizes {}: {}\n", graph_case.name, fuse ? "fused" : "unfused",
                                       to_string(sizes), failure);
      }
    }
  }
  return result;
}

}  // namespace glowplug::testing
