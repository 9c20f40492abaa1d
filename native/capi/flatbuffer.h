// Reading a FlatBuffer with every bound checked, and writing tables in front of one.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>

#include "error.h"

namespace nnpkg::capi {

[[noreturn]] inline void Malformed(std::string_view why) {
  Refuse("the model is truncated or damaged: ", why, ". Copy or export it again.");
}

// Some bytes of the file.
struct Span {
  uint64_t at = 0, size = 0;
};

// A table that is absent has no fields.
class Table {
 public:
  Table() = default;
  Table(std::string_view file, uint64_t at) : file_(file), at_(at) {
    vtable_ = at - Read<int32_t>(at);
    slots_ = Read<uint16_t>(vtable_) / 2 - 2;
  }

  static Table Root(std::string_view file) {
    Table whole;
    whole.file_ = file;
    return {file, whole.Read<uint32_t>(0)};
  }

  uint64_t at() const { return at_; }

  // Where a field lies, or 0.
  uint64_t Field(int slot) const {
    const uint16_t offset = slot < slots_ ? Read<uint16_t>(vtable_ + 4 + 2 * slot) : 0;
    return offset ? at_ + offset : 0;
  }

  // Where the table, vector or string of a field lies, or 0.
  uint64_t Target(int slot) const { return Field(slot) ? Follow(Field(slot)) : 0; }

  template <typename T>
  T Scalar(int slot, T otherwise = 0) const {
    return Field(slot) ? Read<T>(Field(slot)) : otherwise;
  }

  Table Child(int slot) const { return Target(slot) ? Table(file_, Target(slot)) : Table(); }

  Span Vector(int slot, size_t item_size = 1) const {
    if (!Target(slot)) return {};
    return Checked({Target(slot) + 4, uint64_t{Read<uint32_t>(Target(slot))} * item_size});
  }

  std::string_view String(int slot) const {
    const Span span = Vector(slot);
    return file_.substr(span.at, span.size);
  }

  template <typename T>
  std::vector<T> Numbers(int slot) const {
    const Span span = Vector(slot, sizeof(T));
    std::vector<T> values(span.size / sizeof(T));
    if (span.size) std::memcpy(values.data(), file_.data() + span.at, span.size);
    return values;
  }

  std::vector<Table> Children(int slot) const {
    const Span span = Vector(slot, 4);
    std::vector<Table> tables;
    for (uint64_t at = span.at; at < span.at + span.size; at += 4)
      tables.emplace_back(file_, Follow(at));
    return tables;
  }

  Span Checked(Span span) const {
    if (span.at > file_.size() || span.size > file_.size() - span.at)
      Malformed("an offset points outside the file");
    return span;
  }

 private:
  template <typename T>
  T Read(uint64_t at) const {
    T value;
    std::memcpy(&value, file_.data() + Checked({at, sizeof value}).at, sizeof value);
    return value;
  }

  uint64_t Follow(uint64_t at) const { return at + Read<uint32_t>(at); }

  std::string_view file_;
  uint64_t at_ = 0, vtable_ = 0;
  int slots_ = 0;
};

// Offsets only point forwards, so new tables go in front of a file, and may point into it. They
// are written backwards, children first.
class Head {
 public:
  // From the file's first byte: negative for what is written here, and 0 for nothing.
  using Position = int64_t;
  using Slots = std::map<int, int64_t>;

  Position Integers(const std::vector<int32_t> &values) {
    words_.insert(words_.end(), values.rbegin(), values.rend());
    return Push(values.size());
  }

  Position String(std::string_view text) {
    std::vector<uint32_t> words(text.size() / 4 + 1);
    std::memcpy(words.data(), text.data(), text.size());
    words_.insert(words_.end(), words.rbegin(), words.rend());
    return Push(text.size());
  }

  Position List(const std::vector<Position> &items) {
    std::for_each(items.rbegin(), items.rend(), [&](Position item) { Link(item); });
    return Push(items.size());
  }

  // Each field takes four bytes.
  Position NewTable(const Slots &scalars, const Slots &links) {
    constexpr int kSlots = 8;
    uint16_t offsets[kSlots] = {};
    for (int slot = kSlots - 1; slot >= 0; --slot) {
      const bool is_link = links.count(slot) && links.at(slot);
      is_link ? Link(links.at(slot)) : Push(scalars.count(slot) ? scalars.at(slot) : 0);
      if (is_link || scalars.count(slot)) offsets[slot] = 4 + 4 * slot;
    }
    const Position table = Push(4 + 2 * kSlots);
    for (int slot = kSlots - 2; slot >= 0; slot -= 2) Push(offsets[slot] | offsets[slot + 1] << 16);
    Push((4 + 2 * kSlots) | (4 + 4 * kSlots) << 16);
    return table;
  }

  // With eight bytes at the start for the root's offset and the identifier. The file behind it
  // keeps its alignment.
  size_t size() const { return (4 * words_.size() + 8 + 63) / 64 * 64; }

  void WriteBefore(char *file) const {
    for (size_t i = 0; i < words_.size(); ++i) std::memcpy(file - 4 * (i + 1), &words_[i], 4);
  }

 private:
  Position Push(uint32_t word) {
    words_.push_back(word);
    return -4 * static_cast<Position>(words_.size());
  }

  Position Link(Position target) {
    return Push(target + 4 * static_cast<Position>(words_.size() + 1));
  }

  std::vector<uint32_t> words_;  // The last of the head comes first.
};

}  // namespace nnpkg::capi
