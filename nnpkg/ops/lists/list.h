// A TensorFlow list. It is a value: a change makes a new list, and leaves the old one as it was.
//
// The engine holds on to a loop's old list while it makes the new one, so copying on a write would
// copy in every step. Instead the lists of one history share a log of writes, and each sees the
// log only up to its own stamp.
#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>

#include "tensorflow.h"

namespace tf {

// -1 stands for an unknown size, and no shape at all for an unknown rank.
using PartialShape = std::optional<Shape>;

struct Element {
  int dtype = 0;
  Shape shape;
  std::vector<char> bytes;               // Numbers,
  std::vector<std::string> strings;      // or strings,
  std::shared_ptr<nnpkg_object> object;  // or a variant, such as another list.
};
using ElementRef = std::shared_ptr<const Element>;  // Null for one that was never set.

class List {
 public:
  PartialShape element_shape;
  int64_t capacity = -1;   // How many elements pushing may bring it to, unless negative.
  bool is_vector = false;  // A tensor holds only one object, so a list stands for a vector of them.

  int64_t size() const { return size_; }

  ElementRef Get(int64_t index) const {
    if (!log_) return nullptr;
    const auto found = log_->latest.find(index);
    int64_t at = found == log_->latest.end() ? -1 : found->second;
    while (at >= stamp_) at = log_->writes[at].previous;
    return at < 0 ? nullptr : log_->writes[at].element;
  }

  // Calls visit(index, element) for those that are set, in no order.
  template <typename Visit>
  void ForEach(Visit visit) const {
    // The visitor may write to a list that shares this log.
    std::vector<int64_t> indices;
    if (log_)
      for (const auto &entry : log_->latest) indices.push_back(entry.first);
    for (int64_t index : indices)
      if (const ElementRef element = index < size_ ? Get(index) : nullptr) visit(index, element);
  }

  void Set(int64_t index, ElementRef element) {
    // A list that is not its log's newest starts a log of its own. So does one whose log is mostly
    // overwritten, which bounds the memory.
    const bool is_newest = log_ && stamp_ == static_cast<int64_t>(log_->writes.size());
    if (!is_newest || log_->writes.size() > 2 * log_->latest.size() + 8) Fork();
    Append(index, std::move(element));
  }

  void Resize(int64_t size) {
    REQUIRE(size >= 0 && size <= kMaxElements, "a list cannot have %lld elements",
            static_cast<long long>(size));
    const int64_t old = std::exchange(size_, size);
    if (size < old - 1) Fork();
    if (size == old - 1) Set(size, nullptr);
  }

 private:
  struct Log {
    struct Write {
      ElementRef element;
      int64_t previous;  // The write before it to the same index, or -1.
    };
    std::vector<Write> writes;
    // A map, since a list's length comes from the model and costs nothing until it is filled.
    std::unordered_map<int64_t, int64_t> latest;
  };

  void Append(int64_t index, ElementRef element) {
    int64_t &latest = log_->latest.try_emplace(index, -1).first->second;
    log_->writes.push_back({std::move(element), latest});
    latest = stamp_++;
  }

  void Fork() {
    const List old = *this;
    log_ = std::make_shared<Log>();
    stamp_ = 0;
    old.ForEach([&](int64_t index, const ElementRef &element) { Append(index, element); });
  }

  std::shared_ptr<Log> log_;
  int64_t stamp_ = 0, size_ = 0;
};

}  // namespace tf
