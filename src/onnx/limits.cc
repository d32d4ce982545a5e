#include "onnx/limits.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <map>

#include "core/error.h"

namespace glowplug::importer {
namespace {

constexpr size_t kHighestRank = 32;
constexpr int kMostLevels = 30;  // protobuf's own limit leaves room for 31
constexpr int kMostOpenBrackets = 100;
constexpr size_t kMostNodes = 1'000'000;
constexpr size_t kMostInlinedBytes = size_t{1} << 30;

struct Bulk {
  size_t nodes = 0;
  size_t inlined_bytes = 0;
  int levels = 0;  // of subgraphs and calls

  void include(const Bulk& inner) {
    nodes += inner.nodes;
    inlined_bytes += inner.inlined_bytes;
    levels = std::max(levels, inner.levels + 1);
  }
};

class Survey {
 public:
  explicit Survey(const onnx::ModelProto& model) {
    for (const auto& function : model.functions()) {
      if (!functions_.try_emplace(key(function.domain(), function.name(), function.overload()), &function).second) {
        fail(ErrorKind::kInvalidModel, "the function '{}' is defined twice", function.name());
      }
    }
  }

  Bulk bulk_of(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, int level) {
    check_levels(level);
    Bulk bulk;
    for (const auto& node : nodes) {
      ++bulk.nodes;
      if (const auto callee = functions_.find(key(node.domain(), node.op_type(), node.overload()));
          callee != functions_.end()) {
        bulk.include(bulk_of_call(node, *callee->second, level + 1));
      }
      for (const auto& attribute : node.attribute()) {
        if (attribute.has_g()) bulk.include(bulk_of(attribute.g().node(), level + 1));
        for (const auto& graph : attribute.graphs()) bulk.include(bulk_of(graph.node(), level + 1));
      }
      check_levels(level + bulk.levels);
      if (bulk.nodes > kMostNodes)
        fail(ErrorKind::kUnsupported, "it has over {} nodes, which is the limit", kMostNodes);
      if (bulk.inlined_bytes > kMostInlinedBytes) {
        fail(ErrorKind::kUnsupported, "its functions expand to over {} bytes, which is the limit", kMostInlinedBytes);
      }
    }
    return bulk;
  }

 private:
  static std::string key(const std::string& domain, const std::string& name, const std::string& overload) {
    return fmt::format("{}::{}::{}", domain == "ai.onnx" ? "" : domain, name, overload);
  }

  // A function that calls itself ends here too.
  static void check_levels(int levels) {
    if (levels <= kMostLevels) return;
    fail(ErrorKind::kUnsupported, "its subgraphs and functions are nested over {} deep, which is the limit",
         kMostLevels);
  }

  Bulk bulk_of_call(const onnx::NodeProto& call, const onnx::FunctionProto& function, int level) {
    if (!bodies_.contains(&function)) {
      Bulk body = bulk_of(function.node(), level);
      body.inlined_bytes += function.ByteSizeLong();
      bodies_[&function] = body;
    }
    Bulk bulk = bodies_[&function];
    for (const auto* arguments : {&call.attribute(), &function.attribute_proto()}) {
      for (const auto& argument : *arguments) {
        if (argument.has_g() || !argument.graphs().empty()) {
          fail(ErrorKind::kUnsupported, "the function '{}' takes a graph, which is not supported", function.name());
        }
        bulk.inlined_bytes += bulk.nodes * argument.ByteSizeLong();  // any node of the body may refer to it
      }
    }
    return bulk;
  }

  std::map<std::string, const onnx::FunctionProto*> functions_;
  std::map<const onnx::FunctionProto*, Bulk> bodies_;
};

}  // namespace

void check_text_nesting(std::string_view text) {
  int open = 0;
  char skipping_to = 0;  // the end of a string or a comment
  for (size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (skipping_to != 0) {
      if (letter == '\\' && skipping_to == '"') ++i;
      if (letter == skipping_to) skipping_to = 0;
    } else if (letter == '"' || letter == '#') {
      skipping_to = letter == '"' ? '"' : '\n';
    } else if (letter == ')' || letter == '}') {
      --open;
    } else if ((letter == '(' || letter == '{') && ++open > kMostOpenBrackets) {
      fail(ErrorKind::kUnsupported, "its brackets are nested over {} deep, which is the limit", kMostOpenBrackets);
    }
  }
}

void check_model_size(const onnx::ModelProto& model) { Survey(model).bulk_of(model.graph().node(), 0); }

void check_rank(size_t rank) {
  if (rank > kHighestRank)
    fail(ErrorKind::kUnsupported, "a tensor has {} axes, and the limit is {}", rank, kHighestRank);
}

}  // namespace glowplug::importer
