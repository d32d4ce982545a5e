#include "ir/element_op.h"

#include <array>

namespace glowplug::ir {
namespace {

struct Entry {
  std::string_view name;
  int arity;
};

#define GLOWPLUG_ENTRY(enumerator, name, arity) Entry{#name, arity},
constexpr std::array kEntries{GLOWPLUG_ELEMENT_OPS(GLOWPLUG_ENTRY)};
#undef GLOWPLUG_ENTRY

}  // namespace

std::string_view name_of(ElementOp op) { return kEntries[static_cast<size_t>(op)].name; }

int arity_of(ElementOp op) { return kEntries[static_cast<size_t>(op)].arity; }

bool is_predicate(ElementOp op) {
  using enum ElementOp;
  return op == kIsNan || op == kIsInf || op == kEqual || op == kLess || op == kLessEqual;
}

bool applies_to(ElementOp op, DType type) {
  using enum ElementOp;
  switch (op) {
    case kEqual:
    case kSelect: return true;
    case kCast:
    case kMin:
    case kMax:
    case kLess:
    case kLessEqual: return type != DType::kString;
    case kNeg:
    case kAbs:
    case kSign:
    case kAdd:
    case kSub:
    case kMul:
    case kDiv:
    case kRem:
    case kMod:
    case kPow: return is_float(type) || is_integer(type);
    case kNot:
    case kAnd:
    case kOr:
    case kXor: return is_integer(type) || type == DType::kBool;
    case kShiftLeft:
    case kShiftRight: return is_integer(type);
    default: return is_float(type);
  }
}

}  // namespace glowplug::ir
