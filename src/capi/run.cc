#include <algorithm>

#include "capi/handles.h"
#include "session/foreign_tensors.h"

struct glowplug_result {
  std::vector<glowplug::Destination> destinations;
  std::vector<glowplug::Datum> outputs;
  std::deque<std::vector<glowplug_string>> strings;
  std::vector<glowplug_tensor> tensors;  // these point into the others
};

namespace glowplug::capi {
namespace {

Memory to_memory(int32_t memory) {
  if (memory != GLOWPLUG_HOST && memory != GLOWPLUG_DEVICE) {
    fail(ErrorKind::kInvalidArgument, "its memory is {}, expected GLOWPLUG_HOST or GLOWPLUG_DEVICE", memory);
  }
  return memory == GLOWPLUG_HOST ? Memory::kHost : Memory::kDevice;
}

Tensor copy_strings(const glowplug_tensor& input, Extents extents) {
  if (input.memory != GLOWPLUG_HOST) fail(ErrorKind::kInvalidArgument, "strings must be in host memory");
  Tensor tensor(DType::kString, std::move(extents));
  std::string* target = tensor.as<std::string>().data();
  for (const auto& [data, size] :
       array_at(static_cast<const glowplug_string*>(input.data), tensor.size(), "its data")) {
    const auto text = array_at(data, size, "a string's data");
    (target++)->assign(text.begin(), text.end());
  }
  return tensor;
}

Tensor borrow(const glowplug_tensor& input) {
  if (input.rank < 0) fail(ErrorKind::kInvalidArgument, "its rank is {}", input.rank);
  const auto shape = array_at(input.shape, input.rank, "its shape");
  Extents extents(shape.begin(), shape.end());
  if (input.dtype == GLOWPLUG_STRING) return copy_strings(input, std::move(extents));
  return borrow_foreign(input.dtype, std::move(extents), input.data, to_memory(input.memory));
}

Feeds to_feeds(const glowplug_call& call) {
  Feeds feeds;
  for (const glowplug_tensor& input : array_at(call.inputs, call.input_count, "inputs")) {
    const std::string name = required(input.name, "an input's name");
    try {
      if (!feeds.emplace(name, borrow(input)).second) fail(ErrorKind::kInvalidArgument, "it is given twice");
    } catch (const Error& error) {
      throw error.within(fmt::format("input '{}'", name));
    }
  }
  return feeds;
}

Destination to_destination(const glowplug_output& output) {
  Destination destination{required(output.name, "an output's name"), to_memory(output.memory)};
  if (output.buffer == nullptr) return destination;
  destination.buffer = [output](DType dtype, const Extents& extents) {
    if (dtype == DType::kString) {
      fail(ErrorKind::kInvalidArgument, "output '{}' holds strings, which cannot go into a buffer", output.name);
    }
    Tensor buffer(dtype, extents, output.buffer, nullptr, to_memory(output.memory));
    if (buffer.bytes() > output.capacity) {
      fail(ErrorKind::kInvalidArgument, "output '{}' is {}{}, which needs {} bytes, but its buffer has {}", output.name,
           name_of(dtype), to_string(extents), buffer.bytes(), output.capacity);
    }
    return buffer;
  };
  return destination;
}

void add_tensor(glowplug_result& result, const std::string& name, const Datum& output) {
  const auto* tensor = std::get_if<Tensor>(&output);
  if (tensor == nullptr) {
    fail(ErrorKind::kUnsupported, "output '{}' is {}, but the C API passes only tensors", name, kind_of(output));
  }
  const void* data = tensor->data();
  if (tensor->dtype() == DType::kString) {
    auto& strings = result.strings.emplace_back();
    for (const std::string& text : tensor->as<std::string>()) strings.push_back({text.c_str(), text.size()});
    data = strings.data();
  }
  result.tensors.push_back({name.c_str(), static_cast<int32_t>(tensor->dtype()), tensor->rank(),
                            tensor->extents().data(), data,
                            tensor->memory() == Memory::kHost ? GLOWPLUG_HOST : GLOWPLUG_DEVICE});
}

std::unique_ptr<glowplug_result> run(const Session& session, const glowplug_call& call) {
  auto result = std::make_unique<glowplug_result>();
  auto& destinations = result->destinations;
  std::ranges::transform(array_at(call.outputs, call.output_count, "outputs"), back_inserter(destinations),
                         to_destination);
  if (destinations.empty()) {
    for (const PortInfo& port : session.outputs()) destinations.push_back({port.name});
  }
  result->outputs = session.run_to(to_feeds(call), destinations, [&] {
    if (call.should_stop != nullptr && call.should_stop(call.context) != 0) throw Stopped{};
  });
  for (size_t i = 0; i < destinations.size(); ++i) add_tensor(*result, destinations[i].name, result->outputs[i]);
  return result;
}

}  // namespace
}  // namespace glowplug::capi

using namespace glowplug::capi;

glowplug_error* glowplug_session_run(const glowplug_session* session, const glowplug_call* call,
                                     glowplug_result** result) {
  return guarded([&] {
    *required(result, "result") = nullptr;
    *result = run(required(session, "session")->session, *required(call, "call")).release();
  });
}

const glowplug_tensor* glowplug_result_tensors(const glowplug_result* result, size_t* count) {
  return listed(result->tensors, count);
}

void glowplug_result_free(glowplug_result* result) { delete result; }
