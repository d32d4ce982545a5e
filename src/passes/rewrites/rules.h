#pragma once

#include "passes/rewrites/rewriter.h"

// The rules of `simplify`, one to a file.
namespace glowplug::passes {

ir::Value drop_identity(Rewriter& rewriter, ir::Value node);
ir::Value expand_power(Rewriter& rewriter, ir::Value node);
ir::Value join_rotation(Rewriter& rewriter, ir::Value node);
ir::Value raise_gelu(Rewriter& rewriter, ir::Value node);
ir::Value raise_norm(Rewriter& rewriter, ir::Value node);
ir::Value repeat_channels(Rewriter& rewriter, ir::Value node);
ir::Value unflatten_transpose(Rewriter& rewriter, ir::Value node);

// Not part of `simplify`: only for providers that ask for it.
ir::Value multiply_bytes(Rewriter& rewriter, ir::Value node, bool takes_float8);
ir::Value sum_bytes_as_floats(Rewriter& rewriter, ir::Value node);

// These hold what they learn of a graph, so each serves one sweep.
Rule attention_rule();
Rule sibling_products_rule(const ir::Graph& graph);
Rule unused_rows_rule(const ir::Graph& graph);

}  // namespace glowplug::passes
