#include "ir/primitives.h"

#include <array>

namespace glowplug::ir {

std::string_view name_of(const Primitive& primitive) {
  static constexpr std::array kNames{"input",     "constant",  "symbolic",  "iota",      "map",      "reshape",
                                     "transpose", "slice",     "broadcast", "concat",    "gather",   "scatter",
                                     "reduce",    "scan",      "softmax",   "normalize", "product",  "convolution",
                                     "window",    "attention", "sort",      "suppress",  "cast_text"};
  static_assert(kNames.size() == std::variant_size_v<Primitive>);
  if (const auto* map = std::get_if<Map>(&primitive)) return name_of(map->op);
  return kNames[primitive.index()];
}

}  // namespace glowplug::ir
