// Irregular graph patterns, each with faults that can be planted; crates/emulator/tests/emulator/graphs.rs runs them.
#include "harness.h"

enum Pattern { GREATEST, COUNT, PUSH, PULL, WORKLIST, FIND_ROOT };
enum Fault { NONE, NOT_ATOMIC, PLAIN_GUARD, NO_BARRIER };

struct Variant {
  int pattern, fault;
  // The threads that share a vertex: one, a warp or a block.
  int team;
  // Vertices, and how many of them have edges.
  int vertices, busy;
  int backwards, upward_only, equal_weights;
};

template <class Value>
struct Graph : Variant {
  Value *result, *cells;

  __device__ int degree(int v) const { return v < busy ? 1 + (v * 37 + 69) % 70 : 0; }
  // Every first edge leads to the last vertex.
  __device__ int neighbour(int v, int edge) const { return edge ? (v * 11 + edge * edge) % vertices : vertices - 1; }
  __device__ Value weight(int v) const { return equal_weights ? 1 : 1 + v * 29 % 31; }

  template <class Visit>
  __device__ void each_edge(int v, Visit visit) const {
    for (int step = I % team; step < degree(v); step += team) {
      int other = neighbour(v, backwards ? degree(v) - 1 - step : step);
      if (!upward_only || other > v) visit(other);
    }
  }

  __device__ void raise(Value* place, Value to) const {
    if (fault == NOT_ATOMIC) *place = *place < to ? to : *place;
    else if (fault != PLAIN_GUARD || *place < to) atomicMax(place, to);
  }

  __device__ Value add(Value amount) const {
    return fault == NOT_ATOMIC ? (*result += amount) - amount : atomicAdd(result, amount);
  }

  // The team's first thread gets the sum.
  __device__ Value sum(Value own) const {
    __shared__ Value of_warp[32];
    if (team == 1) return own;
    for (int lanes = 16; lanes > 0; lanes /= 2) own += __shfl_down_sync(ALL, own, lanes);
    if (team == 32) return own;
    if (T % 32 == 0) of_warp[T / 32] = own;
    if (fault != NO_BARRIER) __syncthreads();
    for (int warp = 1; T == 0 && warp < team / 32; warp++) own += of_warp[warp];
    __syncthreads();
    return own;
  }

  // A cell holds how far back its vertex's parent is, less one.
  __device__ void compress(int v) const {
    int root = v;
    while (root > 0) root -= 1 + (fault == NOT_ATOMIC ? cells[root] : atomicAdd(cells + root, 0));
    if (fault == NOT_ATOMIC) cells[v] = v ? v - 1 : 0;
    else atomicExch(cells + v, v ? v - 1 : 0);
  }

  __device__ void visit(int v) const {
    Value own = 0;
    each_edge(v, [&](int other) {
      if (pattern == GREATEST) raise(result, weight(other));
      if (pattern == PUSH) raise(cells + other, weight(v));
      if (pattern == WORKLIST) cells[add(1)] = other;
      own += weight(other);
    });
    if (pattern == COUNT || pattern == PULL) own = sum(own);
    if (I % team != 0) return;
    if (pattern == COUNT && own != 0) add(own);
    if (pattern == PULL) cells[v] += own;
    if (pattern == FIND_ROOT) compress(v);
  }
};

template <class Value>
__device__ void walk(int* data, Variant variant) {
  Graph<Value> graph{variant, (Value*)data, (Value*)data + 1};
  for (int v = I / variant.team; v < variant.vertices; v += gridDim.x * blockDim.x / variant.team) graph.visit(v);
  CHECK(true);
}

// Unlike a KERNEL(narrow) of the other files, these take a variant.
extern "C" __global__ void narrow(int* data, int* fresh, Variant variant) { walk<int>(data, variant); }
extern "C" __global__ void wide(int* data, int* fresh, Variant variant) { walk<unsigned long long>(data, variant); }
