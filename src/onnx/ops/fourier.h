#pragma once

#include "onnx/lowering.h"

namespace glowplug::importer {

struct Complex {
  Expr real;
  Expr imaginary;

  template <class Function>
  Complex both(const Function& function) const {
    return {function(real), function(imaginary)};
  }
};

// The unscaled Fourier transform of each row of an fp64 matrix. `sign` is that of the exponent.
Complex transform_rows(const Lowering& c, const Complex& x, int sign);

}  // namespace glowplug::importer
