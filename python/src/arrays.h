#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "session/session.h"

namespace glowplug::python {

void import_numpy();

// Feeds that point into the caller's arrays wherever their layout allows. Make and destroy it under the GIL.
class BorrowedFeeds {
 public:
  BorrowedFeeds(const nanobind::dict& values, const std::vector<PortInfo>& inputs);
  const Feeds& feeds() const { return feeds_; }

 private:
  Datum borrow_datum(nanobind::handle value, const PortInfo* port);
  Tensor borrow_tensor(nanobind::handle value, std::optional<DType> declared);

  std::vector<nanobind::object> arrays_;
  Feeds feeds_;
};

// An array that takes over the tensor's memory, a list of such arrays, dicts, or None.
nanobind::object to_python(Datum datum);

}  // namespace glowplug::python
