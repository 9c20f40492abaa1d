#include "thread_pool.h"

#include <algorithm>
#include <system_error>
#include <utility>

namespace nnpkg {
namespace {

constexpr size_t kRangesForEachThread = 4;  // So that a thread that starts late costs little.

}  // namespace

ThreadPool::ThreadPool(int size) : size_(size) {
  workers_.reserve(size - 1);
  try {
    for (int thread = 1; thread < size; ++thread)
      workers_.emplace_back(&ThreadPool::Serve, this, thread);
  } catch (const std::system_error &) {
    // The threads that the system did give can do all the work.
  }
}

ThreadPool::~ThreadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  started_.notify_all();
  for (std::thread &worker : workers_) worker.join();
}

void ThreadPool::Run(size_t count, size_t most_ranges, const Task &task) {
  std::unique_lock lock(mutex_);
  task_ = &task;
  count_ = count;
  ranges_ = std::min(most_ranges, kRangesForEachThread * size_);
  next_range_ = 0;
  ++round_;
  lock.unlock();
  started_.notify_all();
  Work(0);
  lock.lock();
  finished_.wait(lock, [&] { return !working_; });
  task_ = nullptr;
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::Serve(int thread) {
  std::unique_lock lock(mutex_);
  for (size_t done = 0;; done = round_) {
    started_.wait(lock, [&] { return stopping_ || (task_ && round_ != done); });
    if (stopping_) return;
    ++working_;
    lock.unlock();
    Work(thread);
    lock.lock();
    if (!--working_) finished_.notify_one();
  }
}

void ThreadPool::Work(int thread) {
  const size_t length = count_ / ranges_, longer = count_ % ranges_;
  auto start = [&](size_t range) { return range * length + std::min(range, longer); };
  try {
    for (size_t range; (range = next_range_++) < ranges_;)
      (*task_)(start(range), start(range + 1), thread);
  } catch (const std::exception &) {
    const std::lock_guard lock(mutex_);
    error_ = std::current_exception();
  }
}

}  // namespace nnpkg
