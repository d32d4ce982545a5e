// The ways to fold many values into one. Each has a State, its start(), and merge().
#pragma once

#include "element.cuh"

template <class T>
DEVICE T highest() {
  if constexpr (kFloat<T>)
    return T(float_from_bits(0x7f800000));
  else if constexpr (kSame<T, bool>)
    return true;
  else
    return T(~0ULL >> (64 - sizeof(T) * 8 + op::kSigned<T>));
}
template <class T>
DEVICE T lowest() {
  if constexpr (kFloat<T>)
    return -highest<T>();
  else
    return op::bit_not(highest<T>());
}

template <class T>
struct Plain {
  using State = T;
  DEVICE static T of(T x, Position) { return x; }
  DEVICE static T result(T state, Position) { return state; }
};

template <class T>
struct Sum : Plain<T> {
  DEVICE static T start() { return T(0); }
  DEVICE static T merge(T a, T b) { return op::add(a, b); }
};
// Integers are summed in 64 bits, as their mean fits where their sum may not.
template <class T>
using SumForMean = typename Choose<kFloat<T>, T, typename Choose<op::kSigned<T>, i64, u64>::Type>::Type;
template <class T>
struct Mean : Sum<SumForMean<T>> {
  DEVICE static T result(SumForMean<T> sum, Position count) { return T(op::div(sum, SumForMean<T>(count))); }
};
template <class T>
struct Product : Plain<T> {
  DEVICE static T start() { return T(1); }
  DEVICE static T merge(T a, T b) { return op::mul(a, b); }
};
template <class T>
struct Min : Plain<T> {
  DEVICE static T start() { return highest<T>(); }
  DEVICE static T merge(T a, T b) { return op::min(a, b); }
};
template <class T>
struct Max : Plain<T> {
  DEVICE static T start() { return lowest<T>(); }
  DEVICE static T merge(T a, T b) { return op::max(a, b); }
};

template <class T, bool kLargest>
struct ArgExtreme {
  struct State {
    T value;
    Position position;
  };
  DEVICE static State start() { return {kLargest ? lowest<T>() : highest<T>(), ~Position(0)}; }
  DEVICE static State of(T x, Position position) { return {x, position}; }
  DEVICE static bool beats(T a, T b) { return (kLargest ? a > b : a < b) || (a != a && b == b); }
  DEVICE static State merge(State a, State b) {
    return beats(a.value, b.value) || (!beats(b.value, a.value) && a.position < b.position) ? a : b;
  }
  DEVICE static i64 result(State state, Position count) { return count == 0 ? 0 : i64(state.position); }
};
template <class T>
using ArgMin = ArgExtreme<T, false>;
template <class T>
using ArgMax = ArgExtreme<T, true>;
