#include "passes/layout.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "ir/builder.h"
#include "passes/expression.h"
#include "passes/rewrites/rewriter.h"
#include "passes/steps.h"
#include "passes/strided.h"

namespace glowplug::passes {
namespace {

using Role = ir::Buffer::Role;
constexpr int kChannelAxis = 1;

class Layout {
 public:
  Layout(ir::Graph graph, const Assumptions& assumptions, const ir::ScheduleRules& rules)
      : assumptions_(assumptions), rules_(rules), expressions_(graph.nodes.size()) {
    schedule_.graph = std::make_shared<const ir::Graph>(std::move(graph));
  }

  ir::Schedule run() && {
    const ir::Graph& graph = *schedule_.graph;
    for (int port = 0; port < std::ssize(graph.inputs); ++port) {
      const ir::Node& input = *graph.inputs[port];
      expressions_[input.id] = Expression::load(input, row_major_buffer(input, {.role = Role::kInput, .port = port}));
    }
    find_nested_concats(graph);
    find_tails(graph);
    for (const auto& node : graph.nodes) {
      if (!node->is_constant && !node->is<ir::Input>() && !is_nested(node.get())) expressions_[node->id] = visit(*node);
    }
    for (int port = 0; port < std::ssize(graph.outputs); ++port) {
      if (filled_ports_.contains(port)) continue;
      const ir::Node& output = *graph.outputs[port];
      store(expression(&output), row_major_buffer(output, {.role = Role::kOutput, .port = port}), output);
    }
    return std::move(schedule_);
  }

 private:
  Expression visit(const ir::Node& node) {
    if (node.is_view()) return visit_view(node);
    if (node.is<ir::Symbolic, ir::Iota, ir::Map, ir::Gather>()) return visit_elementwise(node);
    if (node.is<ir::Concat>()) return visit_concat(node);
    if (node.is<ir::Scatter>()) return visit_scatter(node);
    if (node.is<ir::Reduce, ir::Scan, ir::Softmax, ir::Normalize>()) return visit_row_anchor(node);
    return node.stands_alone() ? visit_lone_anchor(node) : visit_tiled_anchor(node);
  }

  Expression visit_view(const ir::Node& view) {
    const ir::Value source = view.operands[0];
    if (view.is<ir::Broadcast>() && !worth_repeating(expression(source), view.shape)) locate(source);
    if (auto viewed = expression(source).through(view)) return *viewed;
    locate(source);
    if (auto viewed = expression(source).through(view)) return *viewed;

    AxisOrder order = natural_order(expression(source));
    const auto fits = [&] { return reshape_strides(dense_strides(source->shape, order), source->shape, view.shape); };
    if (!fits()) order = order_with_innermost(source->rank(), order.back());
    if (!fits()) order = row_major_order(source->rank());
    return *Expression::load(*source, materialize(expression(source), order, view)).through(view);
  }

  Expression visit_elementwise(const ir::Node& node) {
    const bool gathers = node.is<ir::Gather>();
    if (gathers) {
      const Expression& data = expression(node.operands[0]);
      if (!data.can_be_gathered() || !worth_repeating(data, node.shape)) locate(node.operands[0]);
    }
    std::vector<Expression> operands;
    for (const ir::Value operand : node.operands) operands.push_back(expression(operand));
    if (const auto axis = gathers ? axis_read_along(node) : std::nullopt) {
      operands[0] = Expression::load(*node.operands[0], along(node, 0, *axis, false).access);
    }
    Expression computed = Expression::of(node, operands);
    // What derives cheaply from inputs, constants or bytes is computed where it is used. The fuser sees to the rest.
    if (computed.is_cheap() && (!reads_temporary(computed) || dequantises(computed)) && rules_.accepts(computed.region))
      return computed;
    const bool resamples = gathers && node.rank() == node.operands[0]->rank();
    return Expression::load(node, materialize(computed, natural_order(resamples ? operands[0] : computed), node));
  }

  // The values from which only elementwise steps and gathers lead to an output.
  void find_tails(const ir::Graph& graph) {
    tails_.insert_range(graph.outputs);
    for (const auto& node : graph.nodes | std::views::reverse) {
      if (node->is<ir::Map, ir::Gather>() && tails_.contains(node.get())) tails_.insert_range(node->operands);
    }
  }

  // The axis of a gather's data that should have stride 1. An image that is enlarged into an output, which is
  // row-major, takes that order while it is small.
  std::optional<int> axis_read_along(const ir::Node& gather) const {
    const ir::Value data = gather.operands[0];
    const auto size = [&](const ir::Node& value) { return assumptions_.example(element_count(value.shape)); };
    const bool enlarges = gather.rank() == data->rank() && !data->is_constant && size(gather) > size(*data);
    return enlarges && data->rank() > 1 && tails_.contains(&gather) ? data->rank() - 1 : axis_read_whole(gather);
  }

  // The axis of the data that a gather of many patches reads whole at each place, as RoiAlign does the channels.
  static std::optional<int> axis_read_whole(const ir::Node& gather) {
    const ir::Value data = gather.operands[0];
    const auto& coordinates = gather.as<ir::Gather>()->coordinates;
    const auto whole = std::ranges::find_if(coordinates, [&](const ir::Coordinate& coordinate) {
      return coordinate.source == ir::Coordinate::Source::kAxis && coordinate.which == gather.rank() - 1;
    });
    const bool takes_patches = gather.operands.size() > 2 && gather.rank() > data->rank() && !data->is_constant;
    return takes_patches && whole != coordinates.end() ? std::optional<int>(whole - coordinates.begin()) : std::nullopt;
  }

  Expression visit_concat(const ir::Node& node) {
    const AxisOrder order = natural_order(expression(largest_part(node)));
    const auto& outputs = schedule_.graph->outputs;
    const auto port = static_cast<int>(std::ranges::find(outputs, &node) - outputs.begin());
    const bool is_output = rules_.reads_outputs && port < std::ssize(outputs) &&
                           dense_strides(node.shape, order) == dense_strides(node.shape, row_major_order(node.rank()));
    const ir::Access whole = is_output ? row_major_buffer(node, {.role = Role::kOutput, .port = port})
                                       : temporary(node.dtype, node.shape, order);
    if (is_output) filled_ports_.insert(port);
    store_parts(node, whole);
    return Expression::load(node, whole);
  }

  // Such a Concat has no buffer of its own: its parts go straight to their places in the one that uses it.
  bool is_nested(ir::Value value) const { return nested_.contains(value); }

  void find_nested_concats(const ir::Graph& graph) {
    constexpr int kDeepest = 8;
    const std::vector<int> uses = count_uses(graph);
    std::vector<int> depths(graph.nodes.size());
    for (const auto& node : graph.nodes) {
      if (!node->is<ir::Concat>() || node->is_constant) continue;
      for (const ir::Value part : node->operands) {
        if (!part->is<ir::Concat>() || part->is_constant || uses[part->id] > 1 || depths[part->id] == kDeepest)
          continue;
        nested_.insert(part);
        depths[node->id] = std::max(depths[node->id], depths[part->id] + 1);
      }
    }
  }

  ir::Value largest_part(const ir::Node& concat) const {
    const ir::Value largest = std::ranges::max(concat.operands, {}, [&](ir::Value part) {
      return part->is_constant ? -1 : assumptions_.example(part->shape[concat.as<ir::Concat>()->axis]);
    });
    return is_nested(largest) ? largest_part(*largest) : largest;
  }

  void store_parts(const ir::Node& concat, ir::Access rest) {
    const int axis = concat.as<ir::Concat>()->axis;
    const auto take_slot = [&](const Dim& size) {
      ir::Access slot = rest;
      if (size == 1) slot.strides[axis] = 0;
      rest.offset = rest.offset + rest.strides[axis] * size;
      return slot;
    };
    for (auto part = concat.operands.begin(); part != concat.operands.end();) {
      if (is_nested(*part)) {
        store_parts(**part, take_slot((*part)->shape[axis]));
        ++part;
        continue;
      }
      Expression run = expression(*part++);
      while (part != concat.operands.end() && !is_nested(*part) && run.extend(expression(*part), axis)) ++part;
      store(run, take_slot(run.region.domain[axis]), concat);
    }
  }

  Expression visit_scatter(const ir::Node& node) {
    const ir::Access result = materialize(expression(node.operands[0]), row_major_order(node.rank()), node);
    ir::Region region{.anchor = &node, .domain = node.operands[1]->shape};
    ir::Step write = store_step(node.dtype, result, expression(node.operands[1]).splice_into(region));
    std::vector<int> indices;
    for (const ir::Value index : std::span(node.operands).subspan(2)) {
      indices.push_back(expression(index).splice_into(region));
    }
    address_by(write, node.shape, node.as<ir::Scatter>()->coordinates, indices, region.domain);
    write.node = &node;
    add_step(region, std::move(write));
    emit(std::move(region), node);
    return Expression::load(node, result);
  }

  Expression visit_row_anchor(const ir::Node& node) {
    const Expression& operand = expression(node.operands[0]);
    ir::Region region = operand.region;
    region.anchor = &node;
    return finish_anchor(std::move(region), {operand.result}, natural_order(operand));
  }

  Expression visit_lone_anchor(const ir::Node& node) {
    ir::Region region{.anchor = &node, .domain = node.shape};
    for (const ir::Value operand : node.operands) {
      const AxisOrder order = row_major_order(operand->rank());
      const ir::Access* access = expression(operand).location();
      const bool is_row_major =
          access != nullptr && access->offset == 0 && access->strides == dense_strides(operand->shape, order);
      region.operands.push_back(
          {is_row_major ? *access : materialize(expression(operand), order, node), operand->shape});
    }
    return finish_anchor(std::move(region), {}, row_major_order(node.rank()));
  }

  Expression visit_tiled_anchor(const ir::Node& node) {
    ir::Region region{.anchor = &node, .domain = node.shape};
    const int rank = node.rank();
    AxisOrder order = row_major_order(rank);
    if (node.is<ir::Product>()) {
      region.operands = {multiplicand(node, 0, rank - 1), weights(node, rank - 2, rank - 2)};
    } else if (node.is<ir::Attention>()) {
      for (int i = 0; i < 3; ++i) region.operands.push_back(multiplicand(node, i, rank - 1));
      if (node.operands.size() > 3) region.operands.push_back(in_place(node.operands[3]));
      order = {0, 2, 1, 3};  // heads side by side, as the projection that follows wants them
    } else if (stays_in_planes(node)) {
      for (const ir::Value operand : node.operands) region.operands.push_back(in_place(operand));
    } else {
      order = order_with_innermost(rank, kChannelAxis);
      if (node.is<ir::Window>()) {
        region.operands = {along(node, 0, kChannelAxis, false)};
      } else {
        region.operands = {convolution_input(node), weights(node, kChannelAxis, 0)};
      }
    }
    return finish_anchor(std::move(region), {}, order);
  }

  bool stays_in_planes(const ir::Node& node) {
    constexpr int64_t kLeastLine = 16;
    if (!rules_.slides_on_planes || !rules_.slides_on_planes(node)) return false;
    const ir::Access* access = expression(node.operands[0]).location();
    return access != nullptr && access->strides.back() == 1 && access->strides[kChannelAxis] != 1 &&
           assumptions_.example(node.operands[0]->shape.back()) >= kLeastLine;
  }

  Expression finish_anchor(ir::Region region, std::vector<int> arguments, const AxisOrder& order) {
    const ir::Node& node = *region.anchor;
    const ir::Access result = temporary(node.dtype, node.shape, order);
    const int anchor =
        add_step(region, {.kind = ir::Step::Kind::kAnchor, .dtype = node.dtype, .arguments = std::move(arguments)});
    add_step(region, store_step(node.dtype, result, anchor));
    emit(std::move(region), node);
    return Expression::load(node, result);
  }

  ir::Operand in_place(ir::Value value) { return {locate(value), value->shape}; }

  // An operand with stride 1 on `axis`.
  ir::Operand along(const ir::Node& user, int operand, int axis, bool must_be_temporary) {
    const ir::Value value = user.operands[operand];
    if (const ir::Access* access = expression(value).location()) {
      const bool contiguous = value->shape[axis] == 1 || access->strides[axis] == 1;
      if (contiguous && (!must_be_temporary || role(*access) == Role::kTemporary)) return in_place(value);
    }
    const auto [copy, is_new] = copies_.try_emplace({value->id, axis});
    if (is_new) copy->second = materialize(expression(value), order_with_innermost(value->rank(), axis), user);
    return {copy->second, value->shape};
  }

  // Only temporaries can be narrowed.
  ir::Operand multiplicand(const ir::Node& user, int operand, int axis) {
    return along(user, operand, axis, rules_.narrow_to && user.operands[operand]->dtype == DType::kFloat32);
  }

  ir::Operand weights(const ir::Node& user, int summed_axis, int batch_axes) {
    const ir::Value value = user.operands[1];
    ir::Value root = value;
    while (root->is_view()) root = root->operands[0];
    if (root->is_constant) {
      const std::optional<ir::Access> access = stored_constant(value);
      if (access && ir::Operand{*access, value->shape}.is_fixed(batch_axes)) return {*access, value->shape};
    }
    return rules_.weights_along_sum ? multiplicand(user, 1, summed_axis) : in_place(value);
  }

  ir::Operand convolution_input(const ir::Node& node) {
    const ir::Value input = node.operands[0];
    const Dim& channels = input->shape[kChannelAxis];
    const Shape& pads = node.as<ir::Convolution>()->sliding.pads;
    const bool is_copied = channels.is_constant() && channels.constant() < rules_.copies_below_channels &&
                           node.as<ir::Convolution>()->groups == 1 && pads != Shape(pads.size(), 0);
    if (is_copied && expression(input).location() != nullptr) return in_place(input);
    const int64_t multiple = rules_.channel_multiple;
    if (node.as<ir::Convolution>()->groups != 1 || !node.operands[1]->is_constant || !channels.is_constant() ||
        channels.constant() % multiple == 0) {
      return multiplicand(node, 0, kChannelAxis);
    }
    // Pairs of channels are read well enough, and so is a single pixel, to do without a copy.
    const ir::Access place = locate(input);
    const bool is_pixel = element_count(Shape(input->shape.begin() + 2, input->shape.end())) == 1;
    if (role(place) == Role::kTemporary && place.strides[kChannelAxis] == 1 &&
        (channels.constant() % 2 == 0 || is_pixel)) {
      return {place, input->shape};
    }
    const Expression wider =
        expression(input).padded(*input, kChannelAxis, (channels.constant() / multiple + 1) * multiple);
    return {materialize(wider, order_with_innermost(input->rank(), kChannelAxis), node), wider.region.domain};
  }

  const Expression& expression(ir::Value value) {
    std::optional<Expression>& known = expressions_[value->id];
    if (known) return *known;
    std::optional<Tensor> element = ir::uniform_constant(value);
    return known.emplace(element && value->dtype != DType::kString ? Expression::literal(*value, *element)
                                                                   : Expression::load(*value, *stored_constant(value)));
  }

  // A constant, or a view of one, as strides over the data that is already there.
  std::optional<ir::Access> stored_constant(ir::Value value) {
    if (value->is_view()) {
      const std::optional<ir::Access> source = stored_constant(value->operands[0]);
      if (auto viewed = source ? through_view(*source, *value) : std::nullopt) return viewed;
    }
    if (!value->is_constant) return {};
    const auto [stored, is_new] = constants_.try_emplace(value->id);
    if (is_new) stored->second = row_major_buffer(*value, {.role = Role::kConstant, .constant = value});
    return stored->second;
  }

  // Makes sure that the value is in a buffer.
  ir::Access locate(ir::Value value) {
    if (expression(value).location() == nullptr) {
      const ir::Access access = value->is_constant ? *stored_constant(value) : materialize_unrepeated(value);
      expressions_[value->id] = Expression::load(*value, access);
    }
    return *expression(value).location();
  }

  // Stores each distinct element once, however often a broadcast repeats it.
  ir::Access materialize_unrepeated(ir::Value value) {
    Expression distinct = expression(value);
    for (int axis = 0; axis < value->rank(); ++axis) {
      const auto varies = [&](const ir::Step& step) { return has_access(step) && step.access.strides[axis] != 0; };
      if (std::ranges::none_of(distinct.region.steps, varies)) distinct.region.domain[axis] = 1;
    }
    return materialize(distinct, natural_order(distinct), *value);
  }

  bool worth_repeating(const Expression& computed, const Shape& shape) const {
    const int64_t steps = std::ssize(computed.region.steps);
    return (steps == 1) || assumptions_.example(element_count(shape)) <= rules_.kernel_cost / steps;
  }

  bool reads_temporary(const Expression& computed) const {
    return std::ranges::any_of(computed.region.buffers_read(),
                               [&](int buffer) { return schedule_.buffers[buffer].role == Role::kTemporary; });
  }

  bool dequantises(const Expression& computed) const {
    return is_float(computed.region.steps[computed.result].dtype) &&
           std::ranges::all_of(computed.region.buffers_read(), [&](int index) {
             const ir::Buffer& buffer = schedule_.buffers[index];
             return buffer.role != Role::kTemporary || (bits_of(buffer.dtype) == 8 && buffer.dtype != DType::kBool);
           });
  }

  // Follows the load that varies along the most axes; among equals, one that an earlier kernel laid out.
  AxisOrder natural_order(const Expression& computed) const {
    const ir::Access* best = nullptr;
    int64_t best_score = 0;
    for (const ir::Step& step : computed.region.steps) {
      if (step.kind != ir::Step::Kind::kLoad || !step.lookups.empty()) continue;
      const int64_t varying = std::ranges::count_if(step.access.strides, [](const Dim& stride) { return stride != 0; });
      const int64_t score = 2 * varying + (role(step.access) == Role::kTemporary ? 1 : 0);
      if (score > best_score) std::tie(best, best_score) = std::pair(&step.access, score);
    }
    return best != nullptr ? order_like(best->strides, assumptions_)
                           : row_major_order(static_cast<int>(computed.region.domain.size()));
  }

  Role role(const ir::Access& access) const { return schedule_.buffers[access.buffer].role; }

  ir::Access add_buffer(ir::Buffer buffer, const Shape& shape, const AxisOrder& order) {
    buffer.size = element_count(shape);
    schedule_.buffers.push_back(std::move(buffer));
    return {static_cast<int>(schedule_.buffers.size()) - 1, 0, dense_strides(shape, order)};
  }

  ir::Access row_major_buffer(const ir::Node& value, ir::Buffer buffer) {
    buffer.dtype = value.dtype;
    return add_buffer(std::move(buffer), value.shape, row_major_order(value.rank()));
  }

  ir::Access temporary(DType dtype, const Shape& shape, const AxisOrder& order) {
    return add_buffer({.dtype = dtype}, shape, order);
  }

  ir::Access materialize(const Expression& computed, const AxisOrder& order, const ir::Node& cause) {
    const ir::Access target = temporary(computed.region.steps[computed.result].dtype, computed.region.domain, order);
    store(computed, target, cause);
    return target;
  }

  void store(const Expression& computed, const ir::Access& target, const ir::Node& cause) {
    ir::Region region = computed.region;
    add_step(region, store_step(region.steps[computed.result].dtype, target, computed.result));
    emit(std::move(region), cause);
  }

  void emit(ir::Region region, const ir::Node& cause) {
    add_origins(region, cause.origins);
    schedule_.regions.push_back(std::move(region));
  }

  const Assumptions& assumptions_;
  const ir::ScheduleRules& rules_;
  ir::Schedule schedule_;
  std::vector<std::optional<Expression>> expressions_;  // by node; those of constants are made on demand
  std::map<int, ir::Access> constants_;                 // by node
  std::map<std::pair<int, int>, ir::Access> copies_;    // by node and innermost axis
  std::set<ir::Value> nested_;
  std::set<ir::Value> tails_;
  std::set<int> filled_ports_;
};

}  // namespace

ir::Schedule lay_out(ir::Graph graph, const Assumptions& assumptions, const ir::ScheduleRules& rules) {
  return Layout(std::move(graph), assumptions, rules).run();
}

}  // namespace glowplug::passes
