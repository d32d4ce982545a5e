#include "cli/npy.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "cli/text.h"
#include "core/error.h"

namespace glowplug::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType dtype;
};
constexpr std::array<TypeCode, 12> kTypeCodes{{{"f2", DType::kFloat16},
                                               {"f4", DType::kFloat32},
                                               {"f8", DType::kFloat64},
                                               {"i1", DType::kInt8},
                                               {"i2", DType::kInt16},
                                               {"i4", DType::kInt32},
                                               {"i8", DType::kInt64},
                                               {"u1", DType::kUint8},
                                               {"u2", DType::kUint16},
                                               {"u4", DType::kUint32},
                                               {"u8", DType::kUint64},
                                               {"b1", DType::kBool}}};

struct Header {
  DType dtype;
  Extents extents;
  bool big_endian;
  bool fortran_order;
};

void read_exactly(std::istream& file, void* target, size_t bytes) {
  file.read(static_cast<char*>(target), static_cast<std::streamsize>(bytes));
  if (!file) fail(ErrorKind::kInvalidArgument, "the file is cut short: needed {} bytes, got {}", bytes, file.gcount());
}

// The header is a Python dictionary, as text.
std::string read_dictionary(std::istream& file) {
  constexpr uint32_t kLongest = 1 << 20;
  std::string lead(kMagic.size() + 2, '\0');
  file.read(lead.data(), static_cast<std::streamsize>(lead.size()));
  if (!lead.starts_with(kMagic)) fail(ErrorKind::kInvalidArgument, "not an .npy file, as numpy.save writes them");
  uint32_t length = 0;
  read_exactly(file, &length, lead[kMagic.size()] == 1 ? 2 : 4);
  if (length > kLongest) fail(ErrorKind::kInvalidArgument, "the header is damaged: it claims {} bytes", length);
  std::string dictionary(length, '\0');
  read_exactly(file, dictionary.data(), length);
  std::ranges::replace(dictionary, '"', '\'');
  std::erase(dictionary, ' ');
  std::erase(dictionary, 'L');  // Python 2 wrote sizes as 3L
  return dictionary;
}

// What lies between `opening` and the next of the `closers`.
std::string_view field(std::string_view dictionary, std::string_view opening, std::string_view closers) {
  const size_t start = dictionary.find(opening);
  if (start == std::string_view::npos) {
    fail(ErrorKind::kInvalidArgument, "expected the header of a plain array, got {}", trim(dictionary));
  }
  dictionary.remove_prefix(start + opening.size());
  return dictionary.substr(0, dictionary.find_first_of(closers));
}

Header parse_header(std::string_view dictionary) {
  const std::string_view type = field(dictionary, "'descr':'", "'");
  const std::string_view code = type.substr(std::min(type.find_first_not_of("<>|="), type.size()));
  const auto* known = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (known == kTypeCodes.end()) {
    fail(ErrorKind::kInvalidArgument, "expected floats, integers or bools, got '{}'; other types go in .pb files",
         type);
  }
  std::string_view sizes = field(dictionary, "'shape':(", ")");
  if (sizes.ends_with(',')) sizes.remove_suffix(1);
  const std::optional<Extents> extents = parse_extents(sizes, ",");
  if (!extents) fail(ErrorKind::kInvalidArgument, "the header is damaged: its shape is ({})", sizes);
  return {known->dtype, *extents, type.starts_with('>'), field(dictionary, "'fortran_order':", ",}") == "True"};
}

void swap_bytes(const Tensor& tensor) {
  const size_t width = bytes_of(tensor.dtype());
  char* element = static_cast<char*>(tensor.data());
  for (int64_t left = tensor.size(); left > 0; --left, element += width) std::reverse(element, element + width);
}

Tensor from_column_major(const Tensor& stored) {
  const Extents& extents = stored.extents();
  Tensor result(stored.dtype(), extents);
  const size_t width = bytes_of(stored.dtype());
  for (int64_t target = 0, count = result.size(); target < count; ++target) {
    int64_t source = 0;
    int64_t rest = target;
    for (int axis = stored.rank() - 1; axis >= 0; --axis) {
      source = source * extents[axis] + rest % extents[axis];
      rest /= extents[axis];
    }
    std::memcpy(static_cast<char*>(result.data()) + target * width,
                static_cast<const char*>(stored.data()) + source * width, width);
  }
  return result;
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path) try {
  std::ifstream file(path, std::ios::binary);
  if (!file) fail(ErrorKind::kInvalidArgument, "cannot read: {}", std::strerror(errno));
  const Header header = parse_header(read_dictionary(file));
  Tensor tensor(header.dtype, header.extents);
  read_exactly(file, tensor.data(), tensor.bytes());
  if (header.big_endian) swap_bytes(tensor);
  if (header.dtype == DType::kBool) {
    for (uint8_t& flag : tensor.as<uint8_t>()) flag = flag != 0 ? 1 : 0;
  }
  return header.fortran_order ? from_column_major(tensor) : tensor;
} catch (const Error& error) {
  throw error.within(path.string());
}

bool npy_can_hold(DType dtype) { return std::ranges::contains(kTypeCodes, dtype, &TypeCode::dtype); }

void write_npy(const std::filesystem::path& path, const Tensor& tensor) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kLeadBytes = kMagic.size() + 4;
  std::string dictionary = fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': (",
                                       std::ranges::find(kTypeCodes, tensor.dtype(), &TypeCode::dtype)->code);
  for (const int64_t size : tensor.extents()) dictionary += fmt::format("{},", size);
  dictionary += ")}";
  dictionary.append(kAlignment - 1 - (kLeadBytes + dictionary.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length{1, 0, static_cast<char>(dictionary.size() & 0xff),
                                       static_cast<char>(dictionary.size() >> 8)};
  write_file(path, {kMagic, version_and_length, dictionary, {static_cast<const char*>(tensor.data()), tensor.bytes()}});
}

}  // namespace glowplug::cli
