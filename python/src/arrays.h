#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "session/session.h"
#include "value.h"

namespace glowplug::python {

void import_numpy();

// Feeds that point into the caller's arrays wherever their layout allows. Make and destroy it under the GIL.
class BorrowedFeeds {
 public:
  BorrowedFeeds(nanobind::handle values, const std::vector<PortInfo>& inputs, int device_id);
  const Feeds& feeds() const { return feeds_; }
  // Lets other libraries finish their work on the feeds. It needs no GIL.
  void await() const;

 private:
  Datum borrow_datum(nanobind::handle value, const PortInfo* port);
  Tensor borrow_tensor(nanobind::handle value, std::optional<DType> declared);
  Datum borrow_value(nanobind::handle foreign);

  std::vector<nanobind::object> arrays_;
  Feeds feeds_;
  int device_id_;
  bool uses_device_ = false;
};

// Shares the array's memory, if it is dense.
Value value_of_array(nanobind::handle array);
// Throws unless a value's card is the session's.
void check_card(int card, int device_id);

// An array that takes over the tensor's memory, a list of such arrays, dicts, or None.
nanobind::object to_python(Datum datum);

}  // namespace glowplug::python
