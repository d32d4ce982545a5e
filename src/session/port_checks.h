#pragma once

#include <string>
#include <vector>

#include "core/datum.h"
#include "onnx/model.h"

namespace glowplug::session {

// Throws unless the feed has the kind, element type, rank and fixed sizes that the input declares.
void check_feed(const importer::Port& input, const Datum& feed);
// Throws if the model has computed another element type than it declares.
void check_result(const importer::Port& output, const Datum& result);
// Throws if the output cannot be put there.
void check_destination(const importer::Port& output, Memory memory, bool has_buffer);
void check_buffer(const importer::Port& output, const Tensor& result, const Tensor& buffer);

// The position of the port with that name. `role` is "input" or "output".
size_t find_port(const std::vector<importer::Port>& ports, const std::string& name, std::string_view role);

}  // namespace glowplug::session
