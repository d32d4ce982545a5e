#include "cpu/tiles/tile_code.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/error.h"
#include "cpu/loops/elements.h"

namespace glowplug::cpu {
namespace {

using Kind = Instruction::Kind;
using StepKind = ir::Step::Kind;

bool has_access(const ir::Step& step) {
  return step.kind == StepKind::kLoad || step.kind == StepKind::kStore || step.kind == StepKind::kIndex;
}

// Whether a tile can point straight at such elements in a buffer.
bool is_addressable(DType type) { return type != DType::kString && !is_sub_byte(type); }

bool is_byte(DType type) { return type == DType::kInt8 || type == DType::kUint8; }

void copy_bytes(const Tile* operands, Tile out, int64_t rows, int64_t columns) {
  copy_grid({operands->data, operands->pitch, 1}, {out.data, out.pitch, 1}, rows, columns, 1);
}

ir::ElementOp element_op_of(ir::Combine combine) {
  switch (combine) {
    case ir::Combine::kSum: return ir::ElementOp::kAdd;
    case ir::Combine::kProduct: return ir::ElementOp::kMul;
    case ir::Combine::kMin: return ir::ElementOp::kMin;
    default: return ir::ElementOp::kMax;
  }
}

bool is_used_by(const ir::Step& user, int step) { return std::ranges::contains(user.arguments, step); }

// Works back from the stores, so steps that they do not need cost nothing.
class Translator {
 public:
  Translator(const ProgramSource& source, std::span<const int64_t> symbols)
      : source_(source), symbols_(symbols), tracks_(source.steps.size(), -1), values_(source.steps.size(), -1) {
    std::vector<Extents> strides;
    for (const int step : needed_steps()) {
      if (!has_access(source.steps[step])) continue;
      tracks_[step] = static_cast<int>(strides.size());
      strides.push_back(evaluate(source.steps[step].access.strides, symbols));
    }
    code_.rows = IndexSpace(source.domain, source.row_axes, strides);
    code_.columns = IndexSpace(source.domain, source.column_axes, strides);
  }

  TileCode run() && {
    for (int step = source_.first_store; step < source_.steps.size(); ++step) {
      if (source_.steps[step].kind == StepKind::kStore) store(step);
    }
    if (source_.wanted.step >= 0) {
      const int value = cast(value_of(source_.wanted.step), source_.wanted.dtype);
      emit({.kind = Kind::kYield, .dtype = source_.wanted.dtype, .arguments = {value}, .column_stride = 1});
    }
    return std::move(code_);
  }

 private:
  std::vector<int> needed_steps() const {
    std::vector<int> needed;
    for (int step = static_cast<int>(source_.steps.size()) - 1; step >= 0; --step) {
      const auto needs_it = [&](int user) {
        return user != source_.given.step && is_used_by(source_.steps[user], step);
      };
      const bool is_root =
          step == source_.wanted.step || (step >= source_.first_store && source_.steps[step].kind == StepKind::kStore);
      if (is_root || std::ranges::any_of(needed, needs_it)) needed.push_back(step);
    }
    return needed;
  }

  const Instruction& at(int value) const { return code_.instructions[value]; }

  int emit(Instruction instruction) {
    for (const int argument : instruction.arguments) {
      instruction.by_row |= at(argument).by_row;
      instruction.by_column |= at(argument).by_column;
    }
    instruction.bytes = tile_bytes_of(instruction.dtype);
    code_.instructions.push_back(instruction);
    return static_cast<int>(code_.instructions.size()) - 1;
  }

  Instruction access(Kind kind, int position) const {
    const ir::Step& step = source_.steps[position];
    const int track = tracks_[position];
    return {.kind = kind,
            .dtype = kind == Kind::kIndex ? DType::kInt64 : step.dtype,
            .by_row = code_.rows.step(track) != 0,
            .by_column = code_.columns.step(track) != 0,
            .buffer = step.access.buffer,
            .track = track,
            .offset = step.access.offset.evaluate(symbols_),
            .row_stride = code_.rows.step(track),
            .column_stride = code_.columns.step(track)};
  }

  int value_of(int step) {
    if (values_[step] < 0) values_[step] = compute(step);
    return values_[step];
  }

  int compute(int position) {
    const ir::Step& step = source_.steps[position];
    if (position == source_.given.step) {
      return cast(emit({.kind = Kind::kGiven, .dtype = source_.given.dtype, .by_row = true, .by_column = true}),
                  step.dtype);
    }
    switch (step.kind) {
      case StepKind::kLiteral: return emit({.kind = Kind::kLiteral, .dtype = step.dtype, .step = &step});
      case StepKind::kIndex: return emit(access(Kind::kIndex, position));
      case StepKind::kLoad:
        if (step.lookups.empty() && is_addressable(step.dtype)) return emit(access(Kind::kLoad, position));
        if (const std::optional<int> gathered = gather(position)) return *gathered;
        return fetch(position, positions_of(position));
      default: break;
    }
    if (is_rectifier(step)) {
      const int x = value_of(step.arguments[2]);
      const int negative_side = at(x).by_column ? spread(value_of(step.arguments[1])) : value_of(step.arguments[1]);
      return emit({.kind = Kind::kChain, .arguments = {negative_side, x}, .links = {LinkOp::kWhereNegative}});
    }
    if (const std::optional<int> x = swish_operand(step)) return call(swish_loop(), {value_of(*x)}, step.dtype);
    std::vector<int> arguments;
    for (const int argument : step.arguments) arguments.push_back(value_of(argument));
    return step.op == ir::ElementOp::kCast ? cast(arguments[0], step.dtype) : apply(step.op, arguments, step.dtype);
  }

  // select(x < 0, anything, x), as in LeakyRelu, PRelu and Elu.
  bool is_rectifier(const ir::Step& step) const {
    if (step.op != ir::ElementOp::kSelect || step.dtype != DType::kFloat32) return false;
    const ir::Step& test = source_.steps[step.arguments[0]];
    if (test.kind != StepKind::kApply || test.op != ir::ElementOp::kLess) return false;
    const ir::Step& bound = source_.steps[test.arguments[1]];
    return test.arguments[0] == step.arguments[2] && bound.kind == StepKind::kLiteral && bound.literal.float_at(0) == 0;
  }

  // The x of x * sigmoid(x).
  std::optional<int> swish_operand(const ir::Step& step) const {
    if (step.op != ir::ElementOp::kMul || step.dtype != DType::kFloat32) return {};
    const auto [x, gate] = std::ranges::minmax(step.arguments);
    const ir::Step& sigmoid = source_.steps[gate];
    const bool gates_x = sigmoid.kind == StepKind::kApply && sigmoid.op == ir::ElementOp::kSigmoid;
    return gates_x && sigmoid.arguments[0] == x ? std::optional(x) : std::nullopt;
  }

  int call(ElementLoop loop, const std::vector<int>& arguments, DType result) {
    return emit({.kind = Kind::kApply, .dtype = result, .arguments = arguments, .loop = loop});
  }

  std::optional<double> literal_of(int value) const {
    return at(value).kind == Kind::kLiteral ? std::optional(at(value).step->literal.float_at(0)) : std::nullopt;
  }

  // Whether an fp32 value has just been put between bounds that lie within these.
  bool is_bounded(int value, double lowest, double highest) const {
    for (const LinkOp bound : {LinkOp::kAtMost, LinkOp::kAtLeast}) {
      const Instruction& chain = at(value);
      if (chain.links != std::vector{bound}) return false;
      if (const double limit = *literal_of(chain.arguments[1]); limit < lowest || limit > highest) return false;
      value = chain.arguments[0];
    }
    return true;
  }

  // As between QuantizeLinear and DequantizeLinear, where the bytes need not exist.
  bool is_float_that_fits_byte(const Instruction& bytes) const {
    const double lowest = bytes.dtype == DType::kInt8 ? INT8_MIN : 0;
    return is_byte(bytes.dtype) && bytes.kind == Kind::kChain &&
           is_bounded(bytes.arguments[0], lowest, lowest + UINT8_MAX);
  }

  int cast(int value, DType to) {
    const DType given = at(value).dtype;
    if (to == DType::kFloat32 && is_float_that_fits_byte(at(value)))
      return emit({.kind = Kind::kChain, .arguments = at(value).arguments, .links = {LinkOp::kToWhole}});
    const bool starts_chain = to == DType::kFloat32 && (given == DType::kInt32 || is_byte(given));
    const bool ends_chain = given == DType::kFloat32 && is_byte(to) && is_bounded(value, -INT32_MAX, INT32_MAX);
    if (starts_chain || ends_chain) return emit({.kind = Kind::kChain, .dtype = to, .arguments = {value}});
    if (given != to && is_byte(given) && is_byte(to)) return call(copy_bytes, {value}, to);
    for (const DType next : {working_type(at(value).dtype), to}) {
      const DType from = at(value).dtype;
      if (from != to && from != next) value = call(cast_loop(from, next), {value}, next);
    }
    return value;
  }

  int spread(int value) {
    if (at(value).by_column) return value;
    return emit({.kind = Kind::kSpread, .dtype = at(value).dtype, .by_column = true, .arguments = {value}});
  }

  // Makes all the values vary by column if any does.
  void align(std::vector<int>& values) {
    if (std::ranges::none_of(values, [&](int value) { return at(value).by_column; })) return;
    for (int& value : values) value = spread(value);
  }

  int apply(ir::ElementOp op, std::vector<int> arguments, DType result) {
    if (op == ir::ElementOp::kSelect) {
      align(arguments);
      return call(scalar_loop(op, result), arguments, result);
    }
    if (op == ir::ElementOp::kXor && is_byte(result)) {
      align(arguments);
      return call(scalar_loop(op, DType::kBool), arguments, result);
    }
    const DType type = working_type(at(arguments[0]).dtype);
    for (int& argument : arguments) argument = cast(argument, type);
    if (type == DType::kFloat32 && op == ir::ElementOp::kRound) {
      return cast(emit({.kind = Kind::kChain, .arguments = arguments, .links = {LinkOp::kRound}}), result);
    }
    if (type == DType::kFloat32 && link_op(op, false)) return cast(link(op, arguments[0], arguments[1]), result);
    align(arguments);
    const ElementLoop loop = element_loop(op, type);
    if (loop == nullptr) fail(ErrorKind::kInternal, "{} is not defined on {}", name_of(op), name_of(type));
    return cast(call(loop, arguments, working_type(result)), result);
  }

  // A chain starts from a value that varies by column, if there is one, and else from the later, which it may extend.
  int link(ir::ElementOp op, int a, int b) {
    const auto rank = [&](int value) {
      return std::tuple(at(value).by_column, at(value).kind != Kind::kLiteral, at(value).kind == Kind::kChain, value);
    };
    const bool reversed = rank(b) > rank(a);
    if (reversed) std::swap(a, b);
    LinkOp how = *link_op(op, reversed);
    if (const std::optional<double> number = literal_of(b); number && !std::isnan(*number)) {
      if (how == LinkOp::kMin) how = LinkOp::kAtMost;
      if (how == LinkOp::kMax) how = LinkOp::kAtLeast;
    }
    return emit({.kind = Kind::kChain, .arguments = {a, b}, .links = {how}});
  }

  // Where a load or store reaches. Unless an index varies by column, one position stands for each row,
  // and likewise the other way.
  int positions_of(int position) {
    const ir::Step& step = source_.steps[position];
    std::vector<int> indices;
    for (const int argument : std::span(step.arguments).last(step.lookups.size())) {
      indices.push_back(cast(value_of(argument), DType::kInt64));
    }
    align(indices);
    Instruction start = access(Kind::kIndex, position);
    start.by_column = !indices.empty() && at(indices[0]).by_column;
    start.by_row = std::ranges::any_of(indices, [&](int index) { return at(index).by_row; });
    int positions = emit(start);
    for (size_t which = 0; which < indices.size(); ++which) {
      positions = emit({.kind = Kind::kLookup,
                        .dtype = DType::kInt64,
                        .arguments = {positions, indices[which]},
                        .extent = step.lookups[which].extent.evaluate(symbols_),
                        .lookup_stride = step.lookups[which].stride.evaluate(symbols_),
                        .step = &step});
    }
    return positions;
  }

  std::optional<int> gather(int position) {
    const ir::Step& step = source_.steps[position];
    if (step.lookups.size() != 1 || bits_of(step.dtype) != 32 || !is_addressable(step.dtype)) return std::nullopt;
    Instruction instruction = access(Kind::kGather, position);
    instruction.arguments = {value_of(step.arguments[0])};
    instruction.extent = step.lookups[0].extent.evaluate(symbols_);
    instruction.lookup_stride = step.lookups[0].stride.evaluate(symbols_);
    instruction.step = &step;
    return at(instruction.arguments[0]).by_column ? std::optional(emit(instruction)) : std::nullopt;
  }

  int fetch(int position, int positions) {
    Instruction instruction = access(Kind::kFetch, position);
    instruction.arguments = {positions};
    return emit(instruction);
  }

  void store(int position) {
    const ir::Step& step = source_.steps[position];
    int value = value_of(step.arguments[0]);
    const bool direct = step.lookups.empty() && is_addressable(step.dtype);
    Instruction instruction = access(direct ? Kind::kStore : Kind::kPut, position);
    if (!direct) {
      const int positions = positions_of(position);
      if (at(positions).by_column && working_type(step.dtype) == step.dtype && bits_of(step.dtype) >= 32) {
        instruction.combine = source_.combine;
      } else if (source_.combine != ir::Combine::kReplace) {
        value = apply(element_op_of(source_.combine), {fetch(position, positions), value}, step.dtype);
      }
      value = spread(value);
      instruction.arguments = {positions};
    }
    instruction.arguments.insert(instruction.arguments.begin(), value);
    emit(instruction);
  }

  const ProgramSource& source_;
  std::span<const int64_t> symbols_;
  std::vector<int> tracks_;  // by step
  std::vector<int> values_;  // by step: the instruction that gives it
  TileCode code_;
};

}  // namespace

std::vector<Extents> access_strides(std::span<const ir::Step> steps, std::span<const int64_t> symbols) {
  std::vector<Extents> strides;
  for (const ir::Step& step : steps) {
    if (has_access(step)) strides.push_back(evaluate(step.access.strides, symbols));
  }
  return strides;
}

TileCode translate(const ProgramSource& source, std::span<const int64_t> symbols) {
  TileCode code = Translator(source, symbols).run();
  economise(code);
  return code;
}

}  // namespace glowplug::cpu
