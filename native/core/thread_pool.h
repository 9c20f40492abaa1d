// The threads behind nnpkg_parallel_for.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace nnpkg {

// Its workers sleep between calls, so that they leave the cores to the engine's own threads.
class ThreadPool {
 public:
  using Task = std::function<void(size_t begin, size_t end, int thread)>;

  explicit ThreadPool(int size);  // The caller counts as one.
  ~ThreadPool();

  int size() const { return size_; }
  // Runs the task on at most `most_ranges` ranges of `count` items. Throws what a task threw.
  void Run(size_t count, size_t most_ranges, const Task &);

 private:
  void Serve(int thread);
  void Work(int thread);

  const int size_;
  std::vector<std::thread> workers_;
  std::mutex mutex_;
  std::condition_variable started_, finished_;
  const Task *task_ = nullptr;  // While workers may still join in.
  size_t count_ = 0, ranges_ = 0, round_ = 0;
  std::atomic<size_t> next_range_{0};
  int working_ = 0;
  bool stopping_ = false;
  std::exception_ptr error_;
};

}  // namespace nnpkg
