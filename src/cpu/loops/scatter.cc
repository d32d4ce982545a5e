#include "cpu/loops/scatter.h"

#include <type_traits>

#include "cpu/loops/with_type.h"

namespace glowplug::cpu {

void combine_at(DType type, ir::Combine combine, std::byte* elements, const int64_t* positions,
                const std::byte* updates, int64_t count) {
  with_working_type(type, [&]<class T>(T) {
    using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, uint64_t>;
    const auto each = [&](const auto& combined) {
      for (int64_t index = 0; index < count; ++index) {
        T& element = reinterpret_cast<T*>(elements)[positions[index]];
        element = static_cast<T>(combined(element, reinterpret_cast<const T*>(updates)[index]));
      }
    };
    switch (combine) {
      case ir::Combine::kSum: return each([](Wrapping a, Wrapping b) { return a + b; });
      case ir::Combine::kProduct: return each([](Wrapping a, Wrapping b) { return a * b; });
      case ir::Combine::kMin: return each([](T a, T b) { return b < a || b != b ? b : a; });
      default: return each([](T a, T b) { return b > a || b != b ? b : a; });
    }
  });
}

}  // namespace glowplug::cpu
