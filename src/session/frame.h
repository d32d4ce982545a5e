#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "onnx/host_call.h"
#include "session/devices.h"

namespace glowplug::session {

using importer::kAbsent;
using importer::SizeHint;
using importer::SizeHints;
using importer::ValueId;

// What the segment that made a value knew of its elements. Like the hints, this decides only how code is specialised.
enum class Contents : uint8_t { kData, kSymbolic, kConstant };

struct Slot {
  importer::Live live;
  Contents contents = Contents::kData;
  SizeHints elements;
  bool is_fresh = false;  // made by an engine in this call; no other fresh slot shares it
};

// Gives the caller's memory on the device for a value, if an engine may write straight into it.
using DeviceOutputs = std::function<std::optional<Tensor>(ValueId, DType, const Extents&)>;

// The values of one call, and its working space. Frames are reused, so that a call allocates little but its tensors.
class Frame {
 public:
  Slot& operator[](ValueId id) {
    if (id >= entries_.size()) entries_.resize(id + 1);
    Entry& entry = entries_[id];
    if (!std::exchange(entry.is_used, true)) used_.push_back(id);
    return entry.slot;
  }

  // Moves the tensor to the host for good, so that it is read back only once.
  const Tensor& on_host(ValueId id, Devices& devices) {
    Slot& slot = (*this)[id];
    auto& tensor = std::get<Tensor>(slot.live.datum);
    if (tensor.memory() != Memory::kHost) tensor = devices.copy_to_host(tensor);
    return tensor;
  }

  const std::vector<ValueId>& used() const { return used_; }

  void clear() {
    for (const ValueId id : used_) entries_[id] = {};
    used_.clear();
    inputs.clear();
    outputs.clear();
  }

  // Set for each call.
  const std::function<void()>* checkpoint = nullptr;
  const DeviceOutputs* device_outputs = nullptr;  // null unless outputs stay on the device

  // Of the segment that is running.
  std::vector<int64_t> symbols;
  std::vector<bool> is_bound;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;

 private:
  struct Entry {
    Slot slot;
    bool is_used = false;
  };
  std::deque<Entry> entries_;  // keeps references valid as it grows
  std::vector<ValueId> used_;
};

}  // namespace glowplug::session
