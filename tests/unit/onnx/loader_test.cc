#include "onnx/loader.h"

#include <gmock/gmock.h>

#include "onnx/tensor_proto.h"

namespace glowplug::importer {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Model load_graph(const std::string& graph, int opset = 21) {
  return load_bytes(fmt::format(R"(<ir_version: 10, opset_import: ["" : {}, "local" : 1]> {})", opset, graph));
}

std::vector<std::string> op_types(const Graph& graph) {
  std::vector<std::string> types;
  for (const Node& node : graph.nodes) types.push_back(node.origin->op_type);
  return types;
}

TEST(Loader, SortsNodesAndDropsThoseThatDoNothing) {
  const Model model = load_graph(R"(g (float[2] x) => (float[2] y) {
    y = Add(same, one)  same = Identity(a)  unused = Exp(x)  a = Neg(x)  one = Constant<value_float = 1.0>()
  })");
  EXPECT_THAT(op_types(model.graph), ElementsAre("Neg", "Add"));
  EXPECT_EQ(model.graph.resolved.size(), 3);
  EXPECT_EQ(model.values[model.graph.nodes[1].inputs[1]].stored->float_at(0), 1);
}

TEST(Loader, InlinesLocalFunctions) {
  const Model model = load_graph(R"(g (float[2] x) => (float[2] y) { y = local.Twice(x) }
    <domain: "local", opset_import: ["" : 21]> Twice (a) => (b) { b = Add(a, a) })");
  EXPECT_THAT(op_types(model.graph), ElementsAre("Add"));
}

TEST(Loader, ASubgraphCapturesWhatItReadsFromOutside) {
  const Model model = load_graph(R"(g (bool c, float[2] x) => (float[2] y) {
    y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) }, else_branch = e () => (float[2] b) { b = Abs(x) }>
  })");
  EXPECT_THAT(model.graph.nodes[0].captures, testing::Each(model.graph.inputs[1].id));
  EXPECT_EQ(model.graph_count, 3);
}

TEST(Loader, NamesTheNodeAndTheCauseOfAFault) {
  for (const auto& [nodes, cause] : std::initializer_list<std::pair<std::string, std::string>>{
           {"[bad] y = Neg(absent)", "'absent' is not defined"},
           {"[bad] y = Neg(y)", "cycle"},
           {"y = Neg(x)  [bad] y = Abs(x)", "defined twice"},
           {"[bad] y = Not(x)", "has type float"},
           {"[bad] y = Add(x)", "input size 1"},
           {"[bad] y = Neg<speed = 1>(x)", "speed"},
           {"[bad] y = Swish(x)", "opset 21 has no operator Swish"},
           {"[bad] y = local.Unknown(x)", "local.Unknown is not supported"},
           {"[bad] y = other.Neg(x)", "imports no opset"}}) {
    EXPECT_THAT([&nodes = nodes] { load_graph("g (float[2] x) => (float[2] y) {" + nodes + "}"); },
                ThrowsMessage<Error>(AllOf(HasSubstr("node 'bad'"), HasSubstr(cause))));
  }
}

TEST(Loader, RefusesAnOpsetFromTheFuture) {
  EXPECT_THAT([] { load_graph("g (float x) => (float y) { y = Neg(x) }", 99); },
              ThrowsMessage<Error>(HasSubstr("opset 99")));
}

TEST(TensorFiles, KeepNameTypeShapeAndDataAndRefuseToBeCut) {
  const std::filesystem::path path = testing::TempDir() + "glowplug_tensor_" + std::to_string(getpid()) + ".pb";
  const Tensor written(DType::kInt4, {3, 1});
  for (int i = 0; i < 3; ++i) written.set_integer(i, i - 8);
  write_tensor_file(path, "nibbles", written);
  const auto [name, read] = read_tensor_file(path);
  EXPECT_EQ(name, "nibbles");
  EXPECT_EQ(read.extents(), written.extents());
  EXPECT_EQ(read.integer_at(2), -6);

  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 1);
  EXPECT_THAT([&] { read_tensor_file(path); }, ThrowsMessage<Error>(HasSubstr("truncated")));
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace glowplug::importer
