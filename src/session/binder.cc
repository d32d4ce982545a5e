#include "session/binder.h"

#include <algorithm>
#include <atomic>
#include <unordered_set>

#include "core/hash.h"
#include "ir/interpreter.h"

namespace glowplug::session {
namespace {

constexpr int64_t kSmallCount = 16;
constexpr int64_t kMostSymbols = 1 << 16;  // in one value

uint64_t new_identity() {
  static std::atomic<uint64_t> count = 0;
  return ++count;
}

// Cheap enough to repeat on the host before every call, which saves ending the segment.
bool is_size_arithmetic(ir::Value value) {
  return std::ranges::all_of(ancestors({value}), [](ir::Value node) {
    return is_small(node) &&
           (node->is_view() || node->is<ir::Input, ir::Constant, ir::Symbolic, ir::Map, ir::Concat, ir::Gather>());
  });
}

std::vector<Dim> integers_of(const Tensor& tensor) {
  std::vector<Dim> elements;
  for (int64_t i = 0; i < tensor.size(); ++i) elements.emplace_back(tensor.integer_at(i));
  return elements;
}

}  // namespace

std::vector<ir::Value> ancestors(std::vector<ir::Value> roots, const std::function<bool(ir::Value)>& stop) {
  std::vector<ir::Value> found;
  std::unordered_set<ir::Value> seen;
  while (!roots.empty()) {
    const ir::Value node = roots.back();
    roots.pop_back();
    if (!seen.insert(node).second || (stop && stop(node))) continue;
    found.push_back(node);
    roots.append_range(node->operands);
  }
  std::ranges::sort(found, {}, &ir::Node::id);
  return found;
}

bool is_small(ir::Value value) {
  return is_static(value->shape) && element_count(value->shape).constant() <= kSmallCount;
}

bool is_integral(DType dtype) { return is_integer(dtype) || dtype == DType::kBool; }

bool may_be_read(const Tensor& tensor) {
  return tensor.size() <= (is_integral(tensor.dtype()) ? kMostSymbols : kSmallCount);
}

Binder::Binder(Preconditions& preconditions, Frame& frame, Devices& devices)
    : preconditions_(preconditions),
      frame_(frame),
      devices_(devices),
      builder_(preconditions.assumptions),
      identity_(new_identity()) {}

Dim Binder::dim_for(int64_t value, const SizeHints& hints, size_t index, bool is_size) {
  const SizeHint hint = hints && index < hints->size() ? (*hints)[index] : SizeHint{};
  if (hint.fixed == value) return value;
  if (const auto shared = shared_.find({hint.identity, value}); shared != shared_.end()) return shared->second;
  Assumptions& assumptions = preconditions_.assumptions;
  Dim symbol = is_size ? assumptions.new_size(value) : assumptions.new_integer(value);
  if (hint.identity != 0) {
    shared_[{hint.identity, value}] = symbol;
    identities_[symbol.as_symbol().value_or(0)] = hint.identity;
  }
  return symbol;
}

ir::Value Binder::bind(ValueId id) {
  const Slot& slot = frame_[id];
  const Tensor& tensor = importer::as_tensor(slot.live.datum);
  if (slot.contents == Contents::kConstant) {
    const Tensor& contents = frame_.on_host(id, devices_);
    preconditions_.operands.push_back({id, contents.dtype(), to_shape(contents.extents()), contents});
    return builder_.constant(contents);
  }
  Shape shape;
  for (const int64_t size : tensor.extents()) shape.push_back(dim_for(size, slot.live.shape, shape.size(), true));
  preconditions_.operands.push_back({id, tensor.dtype(), shape});
  ports_.push_back(id);
  const ir::Value input = builder_.input(tensor.dtype(), std::move(shape));
  return slot.contents == Contents::kSymbolic ? as_symbols(input) : input;
}

std::optional<std::vector<Dim>> Binder::elements(ir::Value value) {
  importer::require(is_integral(value->dtype), "expected integers, got {}", name_of(value->dtype));
  if (auto known = ir::known_elements(value)) return known;
  if (value->is_constant) return integers_of(ir::evaluate_constant(value));
  if (!value->is<ir::Input>() && !is_size_arithmetic(value)) return std::nullopt;
  const ir::Value symbols = as_symbols(value);
  if (const auto* symbolic = symbols->as<ir::Symbolic>()) return symbolic->elements;
  return symbols->is_constant ? integers_of(ir::evaluate_constant(symbols)) : ir::known_elements(symbols);
}

// Reads as little as it can and folds the rest, so that the constants among the elements stay constants.
ir::Value Binder::as_symbols(ir::Value value) {
  if (ir::known_elements(value)) return value;
  if (const auto done = as_symbols_.find(value); done != as_symbols_.end()) return done->second;
  const auto is_integral_value = [](ir::Value operand) { return is_integral(operand->dtype); };
  if (!value->operands.empty() && std::ranges::all_of(value->operands, is_integral_value)) {
    std::vector<ir::Value> operands;
    for (const ir::Value operand : value->operands) operands.push_back(as_symbols(operand));
    const ir::Value folded = builder_.copy(*value, std::move(operands));
    if (ir::known_elements(folded)) return as_symbols_[value] = folded;
  }
  return as_symbols_[value] = read(value);
}

ir::Value Binder::read(ir::Value value) {
  Assumptions& assumptions = preconditions_.assumptions;
  Extents extents;
  for (const Dim& size : value->shape) extents.push_back(assumptions.pin(size));
  importer::require(element_count(extents) <= kMostSymbols, "expected a few sizes, got {}", element_count(extents));

  Preconditions::Reading reading{.before = assumptions};
  SizeHints hints;
  if (const auto* input = value->as<ir::Input>()) {
    reading.arithmetic.inputs = {source_of(*input)};
    hints = frame_[source_of(*input)].elements;
  } else {
    reading.arithmetic = extract({value});
    reading.before = assumptions;
  }
  const Tensor present = reading.evaluate(frame_, devices_, assumptions.examples());
  for (int64_t i = 0; i < present.size(); ++i) {
    reading.elements.push_back(dim_for(present.integer_at(i), hints, i, false));
  }
  preconditions_.readings.push_back(std::move(reading));
  return builder_.symbolic(value->dtype, std::move(extents), preconditions_.readings.back().elements);
}

Piece Binder::extract(const std::vector<ir::Value>& outputs) const {
  Piece piece;
  ir::Builder builder(preconditions_.assumptions);
  std::unordered_map<ir::Value, ir::Value> copies;
  const auto copies_of = [&](std::vector<ir::Value> values) {
    for (ir::Value& value : values) value = copies.at(value);
    return values;
  };
  for (const ir::Value node : ancestors(outputs)) {
    builder.set_origins(node->origins);
    if (const auto* input = node->as<ir::Input>()) {
      piece.inputs.push_back(source_of(*input));
      copies[node] = builder.input(node->dtype, node->shape);
    } else {
      copies[node] = builder.copy(*node, copies_of(node->operands));
    }
  }
  piece.graph = std::move(builder).finish(copies_of(outputs));
  return piece;
}

SizeHint Binder::hint_for(const Dim& dim) const {
  if (dim.is_constant()) return {.fixed = dim.constant()};
  const auto inherited = identities_.find(dim.as_symbol().value_or(-1));
  return {.identity = inherited != identities_.end() ? inherited->second : hash_combine(identity_, dim.hash())};
}

SizeHints Binder::shape_hints(ir::Value value) const {
  auto hints = std::make_shared<std::vector<SizeHint>>();
  for (const Dim& size : value->shape) hints->push_back(hint_for(size));
  return hints;
}

SizeHints Binder::element_hints(ir::Value value) const {
  if (!is_integral(value->dtype) || !is_static(value->shape)) return nullptr;
  const bool is_list = value->is<ir::Concat>() && value->rank() == 1 && is_small(value);
  auto hints = std::make_shared<std::vector<SizeHint>>();
  for (const ir::Value part : is_list ? value->operands : std::vector{value}) {
    if (const auto known = ir::known_elements(part)) {
      for (const Dim& element : *known) hints->push_back(hint_for(element));
    } else if (is_small(part)) {
      hints->resize(hints->size() + element_count(part->shape).constant());
    }
  }
  return hints;
}

}  // namespace glowplug::session
