#include "gpu/codegen/step_writer.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "gpu/codegen/quantisation.h"
#include "gpu/status.h"

namespace glowplug::gpu {
namespace {

using ir::ElementOp;
using Kind = ir::Step::Kind;
constexpr std::string_view kLaneColumn = "(at.column + lane)";

bool is_fetched(const ir::Step& step) { return step.kind == Kind::kLoad && step.lookups.empty(); }

// Such a load may start before the previous kernel has finished, and serves all rows.
bool is_column_weight(const Job& job, const Frame& frame, const ir::Step& step) {
  return job.buffer(step.access).role == ir::Buffer::Role::kConstant && frame.varies_by_column_only(step.access);
}

std::string_view combiner(ir::Combine combine) {
  switch (combine) {
    case ir::Combine::kSum: return "add";
    case ir::Combine::kProduct: return "mul";
    case ir::Combine::kMin: return "min";
    case ir::Combine::kMax: return "max";
    case ir::Combine::kReplace: break;
  }
  return {};
}

class StepWriter {
 public:
  StepWriter(SourceWriter& writer, const Frame& frame, const StepRange& range)
      : writer_(writer),
        job_(writer.job()),
        frame_(frame),
        range_(range),
        steps_(job_.region.steps),
        names_(steps_.size()),
        uniform_(steps_.size()) {}

  void write(std::string_view name) {
    writer_.line("struct {} {{", name);
    writer_.constant("kLanes", range_.lanes);
    write_fetch("Fetched", "fetch", false);
    write_fetch("Columns", "fetch_column", true);
    write_prefetch();
    const bool anchored = steps_[range_.first].kind == Kind::kAnchor;
    if (anchored) writer_.line("using Anchor = {};", register_type(range_.first));
    writer_.line(
        "DEVICE static auto finish(const Params& p, At at, const Fetched& fetch, const Columns& fetch_column{}) {{",
        anchored ? ", const Pack<Anchor, kLanes>& anchor, RowMoments moments = {}" : "");
    for (int i = range_.first; i < range_.end; ++i) write_step(i);
    if (range_.result >= 0) writer_.line("return {};", all_lanes("result", range_.result));
    writer_.line("}}\n}};");
  }

 private:
  std::string_view register_type(int i) const { return cuda_type(computed_type(steps_[i].dtype)); }
  std::string_view memory_type(const ir::Step& step) const { return cuda_type(job_.buffer(step.access).dtype); }
  int width(int i) const { return uniform_[i] ? 1 : range_.lanes; }
  std::string lane_of(int i) const { return names_[i] + (uniform_[i] ? "[0]" : "[lane]"); }
  static std::string each_lane(int lanes) { return fmt::format("UNROLL for (int lane = 0; lane < {}; ++lane)", lanes); }

  bool is_narrowed(const ir::Step& step) const { return job_.buffer(step.access).dtype != step.dtype; }
  bool are_uniform(std::span<const int> arguments) const {
    return std::ranges::all_of(arguments, [&](int argument) { return uniform_[argument]; });
  }
  static std::span<const int> indices_of(const ir::Step& step) {
    return std::span(step.arguments).last(step.lookups.size());
  }

  // Whether one aligned access serves all lanes.
  bool is_whole(const ir::Step& step) const {
    const int lanes = range_.lanes;
    return frame_.contiguous_columns(step.access, lanes) == lanes && are_uniform(indices_of(step)) &&
           std::ranges::all_of(step.lookups,
                               [&](const ir::Lookup& lookup) { return is_multiple(lookup.stride, lanes); });
  }

  std::string address(const ir::Step& step, bool by_lane) {
    return fmt::format("{} + {}", writer_.pointer(step.access),
                       frame_.offset(writer_, step.access, "Index", by_lane ? kLaneColumn : "at.column"));
  }

  void write_fetch(std::string_view type, std::string_view function, bool by_column) {
    std::string members;
    std::string loads;
    for (int i = range_.first; i < range_.end; ++i) {
      const ir::Step& step = steps_[i];
      if (!is_fetched(step) || is_column_weight(job_, frame_, step) != by_column) continue;
      names_[i] = fmt::format("{}.v{}", function, i);
      uniform_[i] = frame_.repeats_over(step.access, range_.lanes);
      if (uniform_[i] || is_whole(step)) {
        members += fmt::format("Stored<{}, {}> v{}; ", memory_type(step), width(i), i);
        loads += fmt::format("{} = load<{}>({});\n", names_[i], width(i), address(step, false));
      } else {
        members += fmt::format("Pack<{}, kLanes> v{}; ", register_type(i), i);
        loads += fmt::format("{} {} = load<1>({})[0];\n", each_lane(width(i)), lane_of(i), address(step, true));
      }
    }
    writer_.line("struct {0} {{ {1}}};\nDEVICE static {0} {2}(const Params& p, At at) {{\n{0} {2};\n{3}return {2};\n}}",
                 type, members, function, loads);
  }

  void write_prefetch() {
    writer_.line("DEVICE static void prefetch_column(const Params& p, At at) {{");
    for (const ir::Step& step : std::span(steps_).subspan(range_.first, range_.end - range_.first)) {
      if (is_fetched(step) && is_column_weight(job_, frame_, step) && bits_of(step.dtype) >= 8)
        writer_.line("prefetch_line({});", address(step, false));
    }
    writer_.line("}}");
  }

  void write_step(int i) {
    const ir::Step& step = steps_[i];
    if (is_fetched(step)) return;
    names_[i] = fmt::format("v{}", i);
    switch (step.kind) {
      case Kind::kLoad: return write_gather(i);
      case Kind::kLiteral:
        return define(i, true,
                      is_scale(i) ? writer_.number(static_cast<float>(step.literal.float_at(0))) : literal(step));
      case Kind::kIndex:
        return define(i, frame_.repeats_over(step.access, range_.lanes),
                      frame_.offset(writer_, step.access, "i64", kLaneColumn));
      case Kind::kApply: return define(i, are_uniform(step.arguments), application(step));
      case Kind::kAnchor: return define(i, false, rounded(step, "anchor[lane]"));
      case Kind::kStore: return step.lookups.empty() ? write_store(i) : write_scatter(i);
      case Kind::kMean: return define(i, true, "moments.mean");
      case Kind::kInverseDeviation: return define(i, true, "moments.inverse_deviation");
      case Kind::kStoreMoments: return;  // the skeleton does this, with the range's result
    }
  }

  void define(int i, bool uniform, const std::string& expression) {
    uniform_[i] = uniform;
    writer_.line("Pack<{}, {}> {}; {} {} = {};", register_type(i), width(i), names_[i], each_lane(width(i)), lane_of(i),
                 expression);
  }

  // Declares `name` as the step's value in every lane.
  std::string all_lanes(const std::string& name, int i) {
    writer_.line("Pack<{}, kLanes> {}; {} {}[lane] = {};", register_type(i), name, each_lane(range_.lanes), name,
                 lane_of(i));
    return name;
  }

  // Each layer of a quantised model has its own scales. As parameters, they let layers share a kernel.
  bool is_scale(int i) const {
    const auto is_bytes = [&](int buffer) { return bits_of(job_.schedule.buffers[buffer].dtype) == 8; };
    const bool is_quantised = std::ranges::any_of(job_.region.buffers_read(), is_bytes) ||
                              std::ranges::any_of(job_.region.buffers_written(), is_bytes);
    const double value = steps_[i].literal.float_at(0);
    return is_quantised && steps_[i].dtype == DType::kFloat32 && value != std::trunc(value);
  }

  static std::string literal(const ir::Step& step) {
    if (is_float(step.dtype)) return float_literal(step.dtype, step.literal.float_at(0));
    return fmt::format("{}({}ULL)", cuda_type(computed_type(step.dtype)),
                       static_cast<uint64_t>(step.literal.integer_at(0)));
  }

  static std::string rounded(const ir::Step& step, const std::string& value) {
    return computed_type(step.dtype) == step.dtype ? value
                                                   : fmt::format("op::cast<{}>({})", cuda_type(step.dtype), value);
  }

  // Whether all results are rounded far more than the quick forms err.
  bool may_be_quick() const {
    return job_.narrows() && std::ranges::all_of(steps_, [&](const ir::Step& step) {
             if (step.kind != Kind::kStore || is_narrowed(step)) return true;
             return job_.buffer(step.access).role == ir::Buffer::Role::kTemporary &&
                    Quantisation::ending_in(steps_, steps_[step.arguments[0]]);
           });
  }

  bool has_quick_form(const ir::Step& step) const {
    constexpr std::array kQuick = {ElementOp::kSigmoid, ElementOp::kGelu, ElementOp::kGeluTanh, ElementOp::kMul};
    return step.dtype == DType::kFloat32 && std::ranges::contains(kQuick, step.op) && may_be_quick();
  }

  std::string quantised(DType byte, const Quantisation& how) const {
    std::string steps = fmt::format("{}::steps_of({}, {}, {})", may_be_quick() ? "quick" : "op", lane_of(how.value),
                                    writer_.number(how.scale), writer_.number(1 / how.scale));
    if (how.zero != 0) steps = fmt::format("op::round({}) + {}", steps, writer_.number(how.zero));
    return fmt::format("to_byte<{}>({})", cuda_type(byte), steps);
  }

  std::string application(const ir::Step& step) const {
    if (const auto how = Quantisation::ending_in(steps_, step)) return quantised(step.dtype, *how);
    std::vector<std::string> arguments;
    for (const int argument : step.arguments) arguments.push_back(lane_of(argument));
    if (step.op == ElementOp::kCast) return fmt::format("op::cast<{}>({})", cuda_type(step.dtype), arguments[0]);
    const std::string call = fmt::format("{}::{}({})", has_quick_form(step) ? "quick" : "op", ir::name_of(step.op),
                                         fmt::join(arguments, ", "));
    // Rounding would saturate a float8's infinity.
    return step.op == ElementOp::kSelect && bits_of(step.dtype) == 8 ? call : rounded(step, call);
  }

  // Statements that declare `place`, and `valid` for whether every index was in range.
  std::string look_up(int i, bool by_lane) {
    const ir::Step& step = steps_[i];
    std::string text = fmt::format("bool valid = true; auto place = {}", address(step, by_lane));
    for (int j = 0; j < std::ssize(step.lookups); ++j) {
      text += fmt::format(" + checked_index(p.reporter, {}, {}, {}, valid) * {}", i * kLookupsInStep + j,
                          lane_of(indices_of(step)[j]), writer_.size(step.lookups[j].extent, "i64"),
                          writer_.size(step.lookups[j].stride));
    }
    return text + ";";
  }

  void write_gather(int i) {
    const ir::Step& step = steps_[i];
    uniform_[i] = are_uniform(step.arguments) && frame_.repeats_over(step.access, range_.lanes);
    if (uniform_[i] || is_whole(step)) {
      writer_.line("Stored<{}, {}> {}{{}}; {{ {} if (valid) {} = load<{}>(place); }}", memory_type(step), width(i),
                   names_[i], look_up(i, false), names_[i], width(i));
    } else {
      writer_.line("Pack<{}, kLanes> {}{{}}; {} {{ {} if (valid) {} = load<1>(place)[0]; }}", register_type(i),
                   names_[i], each_lane(width(i)), look_up(i, true), lane_of(i));
    }
  }

  void write_store(int i) {
    const ir::Step& step = steps_[i];
    const std::string values = all_lanes(names_[i], step.arguments[0]);
    if (is_narrowed(step) && job_.buffer(step.access).dtype == DType::kFloat16)
      writer_.line("check_fits_half(p.reporter, {});", values);
    if (is_whole(step)) {
      writer_.line("store<kLanes>({}, {});", address(step, false), values);
    } else {
      writer_.line("{} store<1>({}, {{{{{}[lane]}}}});", each_lane(range_.lanes), address(step, true), values);
    }
  }

  void write_scatter(int i) {
    const std::string value = lane_of(steps_[i].arguments[0]);
    const std::string_view combine = combiner(job_.region.anchor->as<ir::Scatter>()->combine);
    const std::string write =
        combine.empty() ? fmt::format("store<1>(place, {{{{{}}}}})", value)
                        : fmt::format("combine_atomically(place, {0}, []({1} a, {1} b) {{ return op::{2}(a, b); }})",
                                      value, register_type(i), combine);
    writer_.line("{} {{ {} if (valid) {}; }}", each_lane(range_.lanes), look_up(i, true), write);
  }

  SourceWriter& writer_;
  const Job& job_;
  const Frame& frame_;
  StepRange range_;
  const std::vector<ir::Step>& steps_;
  std::vector<std::string> names_;
  std::vector<bool> uniform_;  // the same in all lanes, and so computed once
};

int anchor_step(const ir::Region& region) {
  const auto anchor = std::ranges::find(region.steps, Kind::kAnchor, &ir::Step::kind);
  return anchor == region.steps.end() ? 0 : static_cast<int>(anchor - region.steps.begin());
}

}  // namespace

StepRange epilogue_of(const ir::Region& region, int lanes) {
  return {anchor_step(region), static_cast<int>(region.steps.size()), lanes};
}

StepRange prologue_of(const ir::Region& region, int lanes) {
  const int anchor = anchor_step(region);
  return {0, anchor, lanes, region.steps[anchor].arguments[0]};
}

void write_steps(SourceWriter& writer, std::string_view name, const Frame& frame, const StepRange& range) {
  StepWriter(writer, frame, range).write(name);
}

FetchRegisters fetch_registers(const Job& job, const Frame& frame, const StepRange& range) {
  FetchRegisters registers;
  for (int i = range.first; i < range.end; ++i) {
    const ir::Step& step = job.region.steps[i];
    if (!is_fetched(step)) continue;
    const int lanes = frame.repeats_over(step.access, range.lanes) ? 1 : range.lanes;
    const int count = static_cast<int>(bytes_of(job.buffer(step.access).dtype, lanes) + 3) / 4;
    (is_column_weight(job, frame, step) ? registers.by_column : registers.by_row) += count;
  }
  return registers;
}

}  // namespace glowplug::gpu
