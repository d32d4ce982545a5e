#pragma once

#include <cstddef>
#include <string_view>

namespace onnx {
class ModelProto;
}  // namespace onnx

// Bounds on a model, as docs/untrusted-models.md states them. Each is checked before the work that it bounds.
namespace glowplug::importer {

// libonnx's parser recurses into each bracket.
void check_text_nesting(std::string_view text);
// Counts each call of a local function as the body that will replace it.
void check_model_size(const onnx::ModelProto& model);
void check_rank(size_t rank);

}  // namespace glowplug::importer
