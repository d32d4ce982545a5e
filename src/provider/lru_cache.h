#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace glowplug {

// A thread-safe map that keeps its most recently used entries. An evicted value lives while someone holds it.
template <class Key, class Value, class Less = std::less<>>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // `make` returns a Value, or a smart pointer to one. It runs outside the lock, so a slow miss delays no hit; if two
  // threads miss at once, both get the first result. A hit allocates nothing.
  template <class Lookup, class Make>
  std::shared_ptr<Value> get_or_create(const Lookup& key, Make&& make) {
    {
      const std::lock_guard lock(mutex_);
      if (auto found = touch(key)) return found;
    }
    std::shared_ptr<Value> made = share(std::forward<Make>(make));
    std::shared_ptr<Value> evicted;  // destroyed after the lock is released
    const std::lock_guard lock(mutex_);
    if (auto found = touch(key)) return found;
    recent_.emplace_front(own(key), made);
    index_.emplace(recent_.front().first, recent_.begin());
    if (recent_.size() > capacity_) {
      evicted = std::move(recent_.back().second);
      index_.erase(recent_.back().first);
      recent_.pop_back();
    }
    return made;
  }

  size_t size() const {
    const std::lock_guard lock(mutex_);
    return recent_.size();
  }

 private:
  using Entries = std::list<std::pair<Key, std::shared_ptr<Value>>>;

  template <class Lookup>
  std::shared_ptr<Value> touch(const Lookup& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    recent_.splice(recent_.begin(), recent_, found->second);
    return found->second->second;
  }

  template <class Make>
  static std::shared_ptr<Value> share(Make&& make) {
    if constexpr (std::is_convertible_v<std::invoke_result_t<Make>, std::shared_ptr<Value>>) {
      return make();
    } else {
      return std::make_shared<Value>(make());
    }
  }

  template <class Lookup>
  static Key own(const Lookup& key) {
    if constexpr (std::is_constructible_v<Key, Lookup>) {
      return Key(key);
    } else {
      return Key(key.begin(), key.end());
    }
  }

  size_t capacity_;
  mutable std::mutex mutex_;
  Entries recent_;  // the most recent first
  std::map<Key, typename Entries::iterator, Less> index_;
};

struct SymbolsLess {
  using is_transparent = void;
  bool operator()(std::span<const int64_t> a, std::span<const int64_t> b) const {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end());
  }
};

// Plans by the symbols' values. Look one up with Call::symbols as it is.
template <class Plan>
using PlanCache = LruCache<std::vector<int64_t>, Plan, SymbolsLess>;

}  // namespace glowplug
