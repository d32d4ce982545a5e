#include "onnx/wire.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/error.h"

namespace glowplug::importer {
namespace {

constexpr size_t kSmallestSkipped = 1024;
constexpr int kDeepestNesting = 100;  // protobuf's own limit

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
enum class Message { kModel, kFunction, kGraph, kNode, kAttribute, kTensor };

// The fields of onnx.proto that lead to tensors.
struct Nesting {
  Message outer;
  uint64_t field;
  Message inner;
};
constexpr std::array<Nesting, 8> kNestings{{
    {Message::kModel, 7, Message::kGraph},
    {Message::kModel, 25, Message::kFunction},
    {Message::kFunction, 7, Message::kNode},
    {Message::kGraph, 1, Message::kNode},
    {Message::kGraph, 5, Message::kTensor},
    {Message::kNode, 5, Message::kAttribute},
    {Message::kAttribute, 5, Message::kTensor},
    {Message::kAttribute, 6, Message::kGraph},
}};
constexpr uint64_t kRawDataField = 9;
constexpr uint64_t kExternalDataField = 13;
constexpr uint64_t kFloatsField = 7;  // of an attribute; its integers and strings are the next two

std::string_view take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) {
    fail(ErrorKind::kInvalidModel, "truncated, or not an ONNX model: a field needs {} bytes, but {} are left", count,
         bytes.size());
  }
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(bytes, 1)[0]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  fail(ErrorKind::kInvalidModel, "not an ONNX model: a number is too long");
}

// Empty unless the field is delimited.
std::string_view take_payload(std::string_view& bytes, uint64_t tag) {
  switch (tag & 7) {
    case kDelimited: return take(bytes, take_varint(bytes));
    case kVarint: take_varint(bytes); return {};
    case kFixed64: take(bytes, 8); return {};
    case kFixed32: take(bytes, 4); return {};
    default: fail(ErrorKind::kInvalidModel, "not an ONNX model: a field has wire type {}", tag & 7);
  }
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes += static_cast<char>(value);
}

std::string delimited(uint64_t field, std::string_view payload) {
  return (varint(field << 3 | kDelimited) + varint(payload.size())).append(payload);
}

std::string rewrite(std::string_view bytes, Message message, int depth, std::vector<std::string_view>& weights) {
  if (depth > kDeepestNesting) fail(ErrorKind::kInvalidModel, "its graphs are nested too deeply");
  std::string result;
  while (!bytes.empty()) {
    const char* start = bytes.data();
    const uint64_t tag = take_varint(bytes);
    const uint64_t field = tag >> 3;
    const std::string_view payload = take_payload(bytes, tag);
    // Such a list has a field for each of perhaps millions of elements, and no tensor beside it.
    if (message == Message::kAttribute && field >= kFloatsField && field <= kFloatsField + 2) {
      return result.append(start, bytes.data() + bytes.size());
    }
    const bool is_large = payload.size() >= kSmallestSkipped;
    const auto* nesting =
        std::ranges::find_if(kNestings, [&](const Nesting& n) { return n.outer == message && n.field == field; });
    if (is_large && message == Message::kTensor && field == kRawDataField) {
      result +=
          delimited(kExternalDataField, delimited(1, kSkippedDataKey) + delimited(2, std::to_string(weights.size())));
      weights.push_back(payload);
    } else if (is_large && nesting != kNestings.end()) {
      result += delimited(field, rewrite(payload, nesting->inner, depth + 1, weights));
    } else {
      result.append(start, bytes.data() - start);
    }
  }
  return result;
}

}  // namespace

Skeleton skip_weights(std::string_view serialized_model) {
  Skeleton skeleton;
  skeleton.message = rewrite(serialized_model, Message::kModel, 0, skeleton.weights);
  return skeleton;
}

}  // namespace glowplug::importer
