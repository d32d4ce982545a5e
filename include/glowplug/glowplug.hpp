// A header-only C++20 wrapper of glowplug.h.
#pragma once

#include <glowplug/glowplug.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <ranges>
#include <span>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace glowplug {
inline namespace v1 {

class Exception : public std::runtime_error {
 public:
  Exception(int32_t code, const std::string& message) : std::runtime_error(message), code_(code) {}
  int32_t code() const { return code_; }  // a glowplug_error_code

 private:
  int32_t code_;
};

inline void check(glowplug_error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<glowplug_error, void (*)(glowplug_error*)> owned(error, glowplug_error_free);
  throw Exception(glowplug_error_get_code(error), glowplug_error_get_message(error));
}

// The element type that a C++ type stands for, or 0.
template <class T>
inline constexpr int32_t kDType = 0;
template <>
inline constexpr int32_t kDType<float> = GLOWPLUG_FLOAT32;
template <>
inline constexpr int32_t kDType<double> = GLOWPLUG_FLOAT64;
template <>
inline constexpr int32_t kDType<bool> = GLOWPLUG_BOOL;
template <>
inline constexpr int32_t kDType<glowplug_string> = GLOWPLUG_STRING;
template <>
inline constexpr int32_t kDType<int8_t> = GLOWPLUG_INT8;
template <>
inline constexpr int32_t kDType<int16_t> = GLOWPLUG_INT16;
template <>
inline constexpr int32_t kDType<int32_t> = GLOWPLUG_INT32;
template <>
inline constexpr int32_t kDType<int64_t> = GLOWPLUG_INT64;
template <>
inline constexpr int32_t kDType<uint8_t> = GLOWPLUG_UINT8;
template <>
inline constexpr int32_t kDType<uint16_t> = GLOWPLUG_UINT16;
template <>
inline constexpr int32_t kDType<uint32_t> = GLOWPLUG_UINT32;
template <>
inline constexpr int32_t kDType<uint64_t> = GLOWPLUG_UINT64;

inline size_t count_elements(std::span<const int64_t> shape) {
  return static_cast<size_t>(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
}

// Borrows its data, which must stay unchanged until the run returns.
struct Input {
  Input(std::string name, int32_t dtype, std::vector<int64_t> shape, const void* data, int32_t memory = GLOWPLUG_HOST)
      : name(std::move(name)), dtype(dtype), shape(std::move(shape)), data(data), memory(memory) {}

  template <std::ranges::contiguous_range Values>
    requires(kDType<std::ranges::range_value_t<Values>> != 0)
  Input(std::string input_name, const Values& values, std::vector<int64_t> sizes)
      : Input(std::move(input_name), kDType<std::ranges::range_value_t<Values>>, std::move(sizes), std::data(values)) {
    if (std::size(values) != count_elements(shape)) {
      throw Exception(GLOWPLUG_INVALID_ARGUMENT, "input '" + name + "' has " + std::to_string(std::size(values)) +
                                                     " elements, but its shape needs " +
                                                     std::to_string(count_elements(shape)));
    }
  }

  std::string name;
  int32_t dtype;
  std::vector<int64_t> shape;
  const void* data;
  int32_t memory;
};

// The outputs of one run.
class Result {
 public:
  explicit Result(glowplug_result* result) : result_(result, glowplug_result_free) {}

  std::span<const glowplug_tensor> tensors() const {
    size_t count = 0;
    const glowplug_tensor* first = glowplug_result_tensors(result_.get(), &count);
    return {first, count};
  }

  std::span<const int64_t> shape(size_t index) const { return {at(index).shape, static_cast<size_t>(at(index).rank)}; }

  // Throws unless the output has that element type, and is in host memory.
  template <class T>
  std::span<const T> values(size_t index) const {
    const glowplug_tensor& tensor = at(index);
    if (tensor.dtype != kDType<T> || tensor.memory != GLOWPLUG_HOST) {
      throw Exception(GLOWPLUG_INVALID_ARGUMENT,
                      "output '" + std::string(tensor.name) + "' is not a host tensor of that element type");
    }
    return {static_cast<const T*>(tensor.data), count_elements(shape(index))};
  }

 private:
  const glowplug_tensor& at(size_t index) const {
    if (index >= tensors().size())
      throw Exception(GLOWPLUG_INVALID_ARGUMENT, "the result has no output " + std::to_string(index));
    return tensors()[index];
  }

  std::shared_ptr<glowplug_result> result_;
};

// Copies share the loaded model.
class Session {
 public:
  using Options = std::map<std::string, std::string>;

  static Session from_file(const std::filesystem::path& path, const Options& options = {}) {
    glowplug_session* session = nullptr;
    check(glowplug_session_from_file(path.c_str(), to_c(options).data(), options.size(), &session));
    return Session(session);
  }

  static Session from_bytes(std::string_view model, const Options& options = {}) {
    glowplug_session* session = nullptr;
    check(glowplug_session_from_bytes(model.data(), model.size(), to_c(options).data(), options.size(), &session));
    return Session(session);
  }

  std::span<const glowplug_port> inputs() const { return ports(glowplug_session_inputs); }
  std::span<const glowplug_port> outputs() const { return ports(glowplug_session_outputs); }
  std::string_view device_name() const { return glowplug_session_device_name(get()); }
  const glowplug_session* get() const { return session_.get(); }

  Result run(const std::vector<Input>& inputs, const std::vector<glowplug_output>& outputs = {},
             std::stop_token stop = {}) const {
    std::vector<glowplug_tensor> tensors;
    for (const Input& input : inputs) {
      tensors.push_back({input.name.c_str(), input.dtype, static_cast<int32_t>(input.shape.size()), input.shape.data(),
                         input.data, input.memory});
    }
    const auto should_stop = [](void* token) -> int { return static_cast<std::stop_token*>(token)->stop_requested(); };
    const glowplug_call call{tensors.data(), tensors.size(), outputs.data(), outputs.size(), should_stop, &stop};
    glowplug_result* result = nullptr;
    check(glowplug_session_run(get(), &call, &result));
    return Result(result);
  }

 private:
  explicit Session(glowplug_session* session) : session_(session, glowplug_session_free) {}

  static std::vector<glowplug_option> to_c(const Options& options) {
    std::vector<glowplug_option> entries;
    for (const auto& [key, value] : options) entries.push_back({key.c_str(), value.c_str()});
    return entries;
  }

  std::span<const glowplug_port> ports(const glowplug_port* (*list)(const glowplug_session*, size_t*)) const {
    size_t count = 0;
    const glowplug_port* first = list(get(), &count);
    return {first, count};
  }

  std::shared_ptr<glowplug_session> session_;
};

}  // namespace v1
}  // namespace glowplug
