#include <cmath>

#include "onnx/ops/compaction.h"
#include "onnx/ops/families.h"

namespace glowplug::importer {
namespace {

// From a centre and a size, or from two opposite corners, to the low corner and the high one.
Expr to_corners(const Expr& boxes, bool is_centred) {
  const Expr first = boxes.slice(-1, 0, 2);
  const Expr second = boxes.slice(-1, 2, 2);
  return is_centred ? concat({first - second / 2, first + second / 2}, -1)
                    : concat({minimum(first, second), maximum(first, second)}, -1);
}

Expr suppress(const Lowering& c, const Expr& corners, const Expr& scores, const Expr& threshold, const Dim& limit) {
  return c.wrap(c.builder.suppress(corners.value(), scores.value(), threshold.scalar().value(), limit));
}

void non_max_suppression(Lowering& c) {
  c.expect_size("the size of a box", c.input(0, 3).size(2), 4);
  Expr scores = c.input(1, 3);
  if (c.node.has_input(4)) scores = where(scores > c.input(4).scalar(), scores, NAN);
  const Dim wanted = c.node.has_input(2) ? c.size(2) : 0;
  const Dim limit = c.assume.less(wanted, 0) ? 0 : min(wanted, scores.size(2));
  const Expr corners = to_corners(c.input(0), c.node.flag("center_point_box"));
  const Expr chosen =
      c.keep("chosen", suppress(c, corners, scores, c.optional_input(3).value_or(scores.like(0)), limit).flatten());
  const Expr place = true_positions(c, chosen >= 0);
  const Expr row = place / limit;
  c.set(stack({row / scores.size(1), row % scores.size(1), chosen.take(0, place)}, 1));
}

// [batch, boxes, 1 or classes, 4], as corners.
Expr decoded_boxes(const Lowering& c) {
  Expr boxes = c.input(0).cast(DType::kFloat32);
  if (boxes.rank() == 3) boxes = boxes.unsqueeze(2);
  require(boxes.rank() == 4, "the boxes have rank {}, expected 3 or 4", boxes.rank());
  c.expect_size("the size of a box", boxes.size(3), 4);
  if (c.node.has_input(2)) fail(ErrorKind::kUnsupported, "anchors are not supported");
  return to_corners(boxes, c.node.flag("box_coding"));
}

// TensorRT's plugin: the best survivors of all classes, padded with zeros to max_output_boxes.
void efficient_nms(Lowering& c) {
  const Expr given = c.input(1).cast(DType::kFloat32);
  Expr scores = (given.rank() == 4 ? given.squeeze(3) : c.input(1, 3).cast(DType::kFloat32)).transpose({0, 2, 1});
  const auto [batch, classes, count] = std::tuple(scores.size(0), scores.size(1), scores.size(2));
  if (c.node.flag("score_activation")) scores = sigmoid(scores);
  const Expr is_object = !equal(c.iota(classes).unsqueeze(1), Dim(c.node.get<int64_t>("background_class", -1)));
  scores = where(is_object & (scores >= c.node.get<double>("score_threshold")), scores, NAN);
  const Expr boxes =
      decoded_boxes(c).transpose({0, 2, 1, 3}).broadcast({batch, classes, count, 4}).regroup(1, 2, {classes * count});

  const int64_t limit = c.positive("max_output_boxes");
  const Dim groups = c.node.flag("class_agnostic") ? 1 : classes;
  const Dim members = c.node.flag("class_agnostic") ? classes * count : count;
  const Expr threshold = scores.like(c.node.get<double>("iou_threshold"));
  const bool shares_boxes = groups == classes && c.input(0).rank() == 3;
  const Expr chosen = shares_boxes ? suppress(c, decoded_boxes(c).squeeze(2), scores, threshold, limit)
                                   : suppress(c, boxes.reshape({batch * groups, members, 4}),
                                              scores.reshape({batch * groups, 1, members}), threshold, limit)
                                         .reshape({batch, groups, limit});

  const Expr survives = (chosen >= 0).reshape({batch, groups * limit});
  const Expr places = (maximum(chosen, 0) + (c.iota(groups) * members).unsqueeze(1)).reshape(survives.shape());
  const Expr merits = where(survives, scores.reshape({batch, classes * count}).take_along(1, places), -INFINITY);
  const Expr best = merits.sorted_positions(1, limit, /*descending=*/true);
  const Expr is_found = survives.take_along(1, best);
  const Expr found = places.take_along(1, best);
  c.set(0, is_found.cast(DType::kInt32).sum(1));
  c.set(1, where(is_found.unsqueeze(2), boxes.take_along(1, found.unsqueeze(2)), 0).cast(c.input(0).dtype()));
  c.set(2, where(is_found, merits.take_along(1, best), 0).cast(c.input(0).dtype()));
  c.set(3, where(is_found, found / count, 0).cast(DType::kInt32));
}

}  // namespace

void add_suppression(Registry& registry) {
  registry.add("NonMaxSuppression", non_max_suppression);
  for (const char* name : {"EfficientNMS_TRT", "TRT.EfficientNMS_TRT"}) registry.add(name, efficient_nms);
}

}  // namespace glowplug::importer
