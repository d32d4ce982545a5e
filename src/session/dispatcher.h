#pragma once

#include <atomic>
#include <memory>

#include "session/background.h"
#include "session/plan.h"

namespace glowplug::session {

// What a call is for.
struct Purpose {
  // How well the variant's tactics must suit the call's sizes. Any variant whose preconditions hold is right.
  enum class Fit : uint8_t { kAny, kNear, kExact };
  Fit fit = Fit::kAny;
  bool has_real_data = true;  // so an overflow says something about later calls
  bool is_wide = false;       // run as after an overflow
};

// Gives each call the variant of a stage that suits it best, and compiles those that are missing: at once if the call
// has none, and in the background if calls keep coming at sizes far from those that the tactics were chosen for.
// It has a variant tuned once that has served many calls, or for a call that asks for an exact fit.
class Dispatcher {
 public:
  explicit Dispatcher(Devices& devices) : devices_(devices) {}

  // Leaves the variant's symbols in the frame. `wide` asks for one that is not narrowed to fp16.
  std::shared_ptr<const Variant> select(Plan& plan, Stage& stage, Frame& frame, Purpose::Fit fit, bool wide);
  // Keeps what overflowed in fp32 for later calls. Returns false where calls must leave no trace.
  bool widen(Stage& stage, const Variant& variant, const Overflow& overflow);

  uint64_t compiles() const { return compiles_; }
  uint64_t specializations() const { return specializations_; }
  uint64_t widenings() const { return widenings_; }

 private:
  std::shared_ptr<const Variant> compile(Plan& plan, Stage& stage, Frame& frame, bool wide);
  std::shared_ptr<const Variant> find_or_compile(Plan& plan, Stage& stage, Frame& frame, Purpose::Fit fit, bool wide);
  void tune_if_busy(Plan& plan, const std::shared_ptr<const Variant>& variant);
  void specialize_if_recurring(Plan& plan, Stage& stage, Frame& frame, const std::shared_ptr<const Variant>& nearest);

  Devices& devices_;
  std::atomic<uint64_t> compiles_ = 0;
  std::atomic<uint64_t> specializations_ = 0;
  std::atomic<uint64_t> widenings_ = 0;
  Background background_;  // last, as its job uses the rest
};

}  // namespace glowplug::session
