#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/builder.h"
#include "session/preconditions.h"

namespace glowplug::session {

// Turns the values of the call that is being compiled into a builder's inputs and symbols, and notes the
// preconditions under which other calls may reuse the result.
class Binder {
 public:
  Binder(Preconditions& preconditions, Frame& frame, Devices& devices);
  ir::Builder& builder() { return builder_; }

  bool is_tensor(ValueId id) const { return std::holds_alternative<Tensor>(frame_[id].live.datum); }
  ir::Value bind(ValueId id);
  ValueId source_of(const ir::Input& input) const { return ports_[input.port]; }
  // The elements of an integer or bool value, unless the segment has to run first.
  std::optional<std::vector<Dim>> elements(ir::Value value);

  // What `outputs` need, with only the input ports that they use.
  Piece extract(const std::vector<ir::Value>& outputs) const;

  // For the segments that will read `value`.
  SizeHints shape_hints(ir::Value value) const;
  SizeHints element_hints(ir::Value value) const;

 private:
  Dim dim_for(int64_t value, const SizeHints& hints, size_t index, bool is_size);
  SizeHint hint_for(const Dim& dim) const;
  ir::Value as_symbols(ir::Value value);
  ir::Value read(ir::Value value);

  Preconditions& preconditions_;
  Frame& frame_;
  Devices& devices_;
  ir::Builder builder_;
  uint64_t identity_;  // tells this binder's symbols from those of others
  std::vector<ValueId> ports_;
  std::map<std::pair<uint64_t, int64_t>, Dim> shared_;  // by identity and present value
  std::unordered_map<int, uint64_t> identities_;        // by symbol
  std::unordered_map<ir::Value, ir::Value> as_symbols_;
};

// The nodes that `roots` depend on, themselves included, operands first. Leaves out those where `stop` holds.
std::vector<ir::Value> ancestors(std::vector<ir::Value> roots, const std::function<bool(ir::Value)>& stop = {});

// Few enough elements to be sizes, axes or flags.
bool is_small(ir::Value value);
bool is_integral(DType dtype);
// Whether a Binder could ever look at the elements.
bool may_be_read(const Tensor& tensor);

}  // namespace glowplug::session
