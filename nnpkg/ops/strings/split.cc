// StringSplit and StringSplitV2, which give a sparse tensor with a row of tokens for each string.
#include "tensorflow.h"

namespace tf {
namespace {

using View = std::string_view;

View StringAt(const Tensor &tensor, size_t index) {
  const nnpkg_string string = nnpkg_string_at(tensor.get(), index);
  return {string.data, string.size};
}

class Splitter : public Op {
 public:
  using Op::Op;
  bool ShapesInRun(const Node &) const override { return true; }

  void Run(const Node &node) override {
    const Tensor input = node.in(0).OfRank(1, "input");
    const View separator = StringAt(node.in(1).Scalar("the separator"), 0);
    tokens_.clear();
    row_ends_.clear();
    for (int64_t row = 0; row < input.count(); ++row) {
      Split(StringAt(input, row), separator);
      row_ends_.push_back(tokens_.size());
    }
    const int64_t count = tokens_.size();
    node.SetShape(0, {count, 2});
    node.SetShape(1, {count});
    node.SetShape(2, {2});
    Check(nnpkg_set_strings(node.get(), 1, tokens_.data()));

    int64_t *index = node.out(0).data<int64_t>(), start = 0, longest = 0;
    for (int64_t row = 0; row < input.count(); start = row_ends_[row++]) {
      const int64_t length = row_ends_[row] - start;
      for (int64_t column = 0; column < length; ++column) {
        *index++ = row;
        *index++ = column;
      }
      longest = std::max(longest, length);
    }
    node.out(2).data<int64_t>()[0] = input.count();
    node.out(2).data<int64_t>()[1] = longest;
  }

 protected:
  virtual void Split(View text, View separator) = 0;
  void Add(View token) { tokens_.push_back({token.data(), token.size()}); }

 private:
  std::vector<nnpkg_string> tokens_;
  std::vector<int64_t> row_ends_;
};

// Splits at each of a set of bytes, or into bytes if the set is empty.
class SplitAtBytes : public Splitter {
 public:
  explicit SplitAtBytes(const Node &node) : Splitter(node), skip_empty_(node.Bool("skip_empty")) {}

 private:
  void Split(View text, View delimiters) override {
    if (text.empty() || delimiters.empty()) {
      for (size_t i = 0; i < text.size(); ++i) Add(text.substr(i, 1));
      return;
    }
    for (size_t start = 0, end; start <= text.size(); start = end + 1) {
      end = std::min(text.find_first_of(delimiters, start), text.size());
      if (end > start || !skip_empty_) Add(text.substr(start, end - start));
    }
  }

  const bool skip_empty_;
};

// Splits at a string, or at runs of whitespace if that is empty.
class SplitAtString : public Splitter {
 public:
  explicit SplitAtString(const Node &node) : Splitter(node), max_splits_(node.Int("maxsplit")) {}

 private:
  void Split(View text, View separator) override {
    if (separator.empty() && max_splits_ != 0) return SplitAtSpaces(text);
    for (int64_t splits = 0; splits != max_splits_; ++splits) {
      const size_t end = text.find(separator);
      if (end == View::npos) break;
      Add(text.substr(0, end));
      text.remove_prefix(end + separator.size());
    }
    Add(text);
  }

  void SplitAtSpaces(View text) {
    auto is_space = [](char c) { return c == ' ' || (c >= '\t' && c <= '\r'); };
    size_t at = 0;
    for (int64_t splits = 0;; ++splits) {
      while (at < text.size() && is_space(text[at])) ++at;
      if (splits == max_splits_) return Add(text.substr(at));
      if (at == text.size()) return;
      const size_t start = at;
      while (at < text.size() && !is_space(text[at])) ++at;
      Add(text.substr(start, at - start));
    }
  }

  const int64_t max_splits_;  // No limit if it is negative.
};

}  // namespace

#define SCHEMA "(string input, string separator) -> (int64, string, int64)"

NNPKG_LIBRARY(TF_OP("StringSplit", SCHEMA, SplitAtBytes),
              TF_OP("StringSplitV2", SCHEMA, SplitAtString));

}  // namespace tf
