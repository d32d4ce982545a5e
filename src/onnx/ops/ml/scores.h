#pragma once

#include <string_view>

#include "onnx/lowering.h"

// What the classifiers and regressors of ai.onnx.ml share.
namespace glowplug::importer {

// Input 0 as [samples, features].
Expr samples(const Lowering& c);
// The one that the node has among attributes that differ only in their type.
std::string_view any_of(const Node& node, std::initializer_list<std::string_view> names);

Expr class_labels(const Lowering& c);
// Applies post_transform to [samples, scores].
Expr transformed(const Lowering& c, const Expr& scores);
// Gives the label with the most `merits`, and the transformed scores.
void set_classes(Lowering& c, const Expr& merits, const Expr& scores);
// A single score of a classifier with two classes is the second's, and its negative the first's.
inline Expr for_both_classes(const Expr& score) { return concat({-score, score}, 1); }

}  // namespace glowplug::importer
