#pragma once

#include <cmath>

#include "ir/printer.h"
#include "ir/verifier.h"
#include "passes/pipeline.h"
#include "unit/ir/fixture.h"

namespace glowplug::passes {

struct SimplifyTest : ir::GraphTest {
  Dim batch = assumptions.new_size(2);
  Dim length = assumptions.new_size(5);

  // Checks that simplifying keeps the results and adds no guard. The builder stays open for more.
  ir::Graph simplified(const std::vector<ir::Value>& outputs) {
    ir::Builder copier(assumptions);
    std::vector<ir::Value> copies;
    const auto copies_of = [&](std::vector<ir::Value> values) {
      for (ir::Value& value : values) value = copies[value->id];
      return values;
    };
    for (const auto& node : builder.graph().nodes) {
      copier.set_origins(node->origins);
      copies.push_back(copier.copy(*node, copies_of(node->operands)));
    }
    const size_t guards = assumptions.guards().size();
    ir::Graph graph = simplify(std::move(copier).finish(copies_of(outputs)), assumptions);
    EXPECT_EQ(assumptions.guards().size(), guards);
    ir::verify(graph, assumptions);
    const std::vector<Tensor> results = ir::interpret(graph, feeds, assumptions.examples());
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(agree(results[i], run(outputs[i]))) << ir::to_string(graph);
    return graph;
  }

  int count(ir::Value output, std::string_view name) { return ir::count_of(simplified({output}), name); }

 private:
  static bool agree(const Tensor& got, const Tensor& expected) {
    return got.extents() == expected.extents() &&
           std::ranges::equal(ir::numbers_in(got), ir::numbers_in(expected), [](double a, double b) {
             return a == b || (std::isnan(a) && std::isnan(b)) ||
                    std::abs(a - b) <= 1e-5 * std::max(1.0, std::min(std::abs(a), std::abs(b)));
           });
  }
};

}  // namespace glowplug::passes
