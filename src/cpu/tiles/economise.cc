#include "cpu/tiles/tile_code.h"

namespace glowplug::cpu {
namespace {

using Kind = Instruction::Kind;

// Keeps the instructions that are not `dropped`, none of which they may use.
std::vector<Instruction> without(std::vector<Instruction> instructions, const std::vector<bool>& dropped) {
  std::vector<Instruction> kept;
  std::vector<int> places(instructions.size());
  for (size_t index = 0; index < instructions.size(); ++index) {
    if (dropped[index]) continue;
    places[index] = static_cast<int>(kept.size());
    for (int& argument : kept.emplace_back(std::move(instructions[index])).arguments) argument = places[argument];
  }
  return kept;
}

// A chain takes in the chain that it starts from, if nothing else needs that value. One that nothing needs goes.
std::vector<Instruction> join_chains(std::vector<Instruction> instructions) {
  std::vector<int> uses(instructions.size());
  std::vector<bool> dropped(instructions.size());
  for (size_t index = instructions.size(); index-- > 0;) {
    dropped[index] = instructions[index].kind == Kind::kChain && uses[index] == 0;
    for (const int argument : instructions[index].arguments) uses[argument] += dropped[index] ? 0 : 1;
  }
  for (size_t index = 0; index < instructions.size(); ++index) {
    Instruction& chain = instructions[index];
    if (chain.kind != Kind::kChain || dropped[index]) continue;
    const int start = chain.arguments[0];
    Instruction first = instructions[start];
    if (first.kind != Kind::kChain || first.dtype != DType::kFloat32 || uses[start] > 1 ||
        first.by_row != chain.by_row || first.links.size() == kMostLinks) {
      continue;
    }
    first.arguments.insert(first.arguments.end(), chain.arguments.begin() + 1, chain.arguments.end());
    first.links.append_range(chain.links);
    first.dtype = chain.dtype;
    first.bytes = chain.bytes;
    chain = std::move(first);
    dropped[start] = true;
  }
  return without(std::move(instructions), dropped);
}

bool writes_tile(const Instruction& instruction) {
  switch (instruction.kind) {
    case Kind::kGiven:
    case Kind::kPut:
    case Kind::kStore:
    case Kind::kYield: return false;
    case Kind::kLoad: return instruction.by_column && instruction.column_stride != 1;
    default: return true;
  }
}

// A value is computed where it is stored, if that is a tile of its own shape. The given tile may lie there, so only
// the instruction just before the store qualifies.
void choose_destinations(std::vector<Instruction>& instructions, bool one_row) {
  for (int index = 1; index < instructions.size(); ++index) {
    const Instruction& store = instructions[index];
    Instruction& value = instructions[index - 1];
    const bool is_plain_store = store.kind == Kind::kStore || store.kind == Kind::kYield;
    if (is_plain_store && store.arguments[0] == index - 1 && store.column_stride == 1 && writes_tile(value) &&
        value.by_column && (value.by_row || one_row)) {
      value.destination = index;
    }
  }
}

// Reuses scratch tiles, so that the few in use stay in the first-level cache.
int assign_slots(std::vector<Instruction>& instructions) {
  std::vector<int> last_use(instructions.size(), -1);
  for (int index = 0; index < instructions.size(); ++index) {
    for (const int argument : instructions[index].arguments) last_use[argument] = index;
  }
  int slots = 0;
  std::vector<int> free;
  for (int index = 0; index < instructions.size(); ++index) {
    Instruction& instruction = instructions[index];
    if (writes_tile(instruction) && instruction.destination < 0) {
      if (free.empty()) free.push_back(slots++);
      instruction.slot = free.back();
      free.pop_back();
    }
    for (const int argument : instruction.arguments) {
      if (last_use[argument] != index || instructions[argument].slot < 0) continue;
      free.push_back(instructions[argument].slot);
      last_use[argument] = -1;
    }
  }
  return slots;
}

}  // namespace

void economise(TileCode& code) {
  code.instructions = join_chains(std::move(code.instructions));
  choose_destinations(code.instructions, code.rows.run_length() == 1);
  code.slots = assign_slots(code.instructions);
}

}  // namespace glowplug::cpu
