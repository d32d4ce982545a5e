// libFuzzer's entry point. GLOWPLUG_FUZZ_TARGET names the reader that gets the bytes, which may only throw an Error.
#include <sys/mman.h>

#include <cstdlib>
#include <fstream>

#include "cli/npy.h"
#include "core/error.h"
#include "core/log.h"
#include "gpu/disk_cache.h"
#include "onnx/archive.h"
#include "onnx/calibration_table.h"
#include "session/ort_option_table.h"
#include "session/session.h"

// Tensors come from here. A sanitizer's own operator aborts where the real one throws.
void* operator new(size_t bytes, std::align_val_t alignment) {
  constexpr size_t kLargest = 1 << 22;
  void* memory = nullptr;
  if (bytes > kLargest || posix_memalign(&memory, static_cast<size_t>(alignment), bytes) != 0) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept { std::free(memory); }

namespace glowplug {
namespace {

std::filesystem::path as_file(const std::string& bytes) {
  static const std::filesystem::path path = fmt::format("/proc/self/fd/{}", memfd_create("input", 0));
  std::ofstream(path) << bytes;
  return path;
}

Session load_model(const std::string& bytes) {
  return Session::from_bytes(bytes, {.device = Device::kCpu, .threads = 1});
}

Tensor small_numbers(const PortInfo& port) {
  Extents extents;
  for (const PortInfo::Axis& axis : port.shape.value_or(std::vector<PortInfo::Axis>())) {
    extents.push_back(std::holds_alternative<int64_t>(axis) ? std::get<int64_t>(axis) : 2);
  }
  const DType dtype = port.dtype.value_or(DType::kFloat32);
  if (dtype == DType::kString) fail(ErrorKind::kUnsupported, "strings have no small numbers");
  Tensor tensor(dtype, extents);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set_integer(i, (i + std::ssize(port.name)) % 3);
  return tensor;
}

void run_model(const std::string& bytes) {
  const Session session = load_model(bytes);
  Feeds feeds;
  for (const PortInfo& input : session.inputs()) feeds[input.name] = small_numbers(input);
  session.run(feeds, {}, [turns = 0]() mutable {
    if (++turns > 20) fail(ErrorKind::kInvalidArgument, "stopped");
  });
}

void read_protos(const std::string& bytes) {
  const std::array types{"tensor(float)", "seq(tensor(float))", "optional(tensor(float))"};
  read_datum_proto(as_file(bytes), {.type = types[bytes.size() % types.size()]});
}

// The first byte picks an option, and the rest is its value.
void read_option(const std::string& bytes) {
  std::vector<std::string_view> keys{bytes};
  for (const OptionSpec& row : option_table()) keys.push_back(row.key);
  for (const OrtOption& row : ort_option_table()) keys.push_back(row.name);
  Options options;
  options.set(keys[static_cast<uint8_t>(bytes[0]) % keys.size()], bytes.substr(1));
}

void read_profile(const std::string& text) {
  Session::from_bytes(
      R"(<ir_version: 10, opset_import: ["" : 21]> g (float[n,m] x, float[2] z) => (float[n,m] y) { y = Neg(x) })",
      {.device = Device::kCpu, .profile_min_shapes = text, .profile_opt_shapes = text, .profile_max_shapes = text});
}

// The bytes are stored as a result, and then written over the entry's start.
void read_cache(const std::string& bytes) {
  using gpu::DiskCache;
  const DiskCache cache({.enabled = true, .folder = "cache"});
  cache.store(DiskCache::kKernel, "key", bytes);
  if (cache.find(DiskCache::kKernel, "key") != bytes) std::abort();
  std::fstream(cache.entries().at(0).path) << bytes;
  if (cache.find(DiskCache::kKernel, "key").value_or(bytes) != bytes) std::abort();
}

const std::map<std::string, std::function<void(const std::string&)>> kTargets{
    {"load", load_model},
    {"run", run_model},
    {"proto", read_protos},
    {"npy", [](const std::string& bytes) { cli::read_npy(as_file(bytes)); }},
    {"archive", [](const std::string& bytes) { importer::read_archive(bytes); }},
    {"table", [](const std::string& bytes) { importer::CalibrationTable::read(as_file(bytes)); }},
    {"option", read_option},
    {"profile", read_profile},
    {"cache", read_cache},
};

}  // namespace
}  // namespace glowplug

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) try {
  static const auto& target = glowplug::kTargets.at(std::getenv("GLOWPLUG_FUZZ_TARGET"));
  glowplug::set_log_level(glowplug::LogLevel::kError);
  if (size > 0) target({data, size});
  return 0;
} catch (const glowplug::Error&) {
  return 0;
} catch (const std::bad_alloc&) {
  return 0;
}
