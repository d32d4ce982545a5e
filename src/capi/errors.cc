#include "capi/handles.h"

namespace glowplug::capi {
namespace {

// Shared, since there may be no memory for another.
glowplug_error out_of_memory{GLOWPLUG_OUT_OF_MEMORY, "out of memory"};

int32_t code_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidModel: return GLOWPLUG_INVALID_MODEL;
    case ErrorKind::kUnsupported: return GLOWPLUG_UNSUPPORTED;
    case ErrorKind::kInvalidArgument: return GLOWPLUG_INVALID_ARGUMENT;
    case ErrorKind::kDevice: return GLOWPLUG_DEVICE_ERROR;
    case ErrorKind::kInternal: break;
  }
  return GLOWPLUG_INTERNAL_ERROR;
}

glowplug_error* describe_exception() {
  try {
    throw;
  } catch (const Error& error) {
    return new glowplug_error{code_of(error.kind()), error.what()};
  } catch (const Stopped&) {
    return new glowplug_error{GLOWPLUG_STOPPED, "the caller stopped the run"};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  } catch (const std::exception& error) {
    return new glowplug_error{GLOWPLUG_INTERNAL_ERROR, error.what()};
  } catch (...) {
    return new glowplug_error{GLOWPLUG_INTERNAL_ERROR, "an unknown exception"};
  }
}

}  // namespace

glowplug_error* current_error() noexcept {
  try {
    return describe_exception();
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

}  // namespace glowplug::capi

int32_t glowplug_error_get_code(const glowplug_error* error) { return error->code; }
const char* glowplug_error_get_message(const glowplug_error* error) { return error->message.c_str(); }

void glowplug_error_free(glowplug_error* error) {
  if (error != &glowplug::capi::out_of_memory) delete error;
}
