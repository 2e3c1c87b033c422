// What each instruction set implements, as plain data and function pointers. The files in simd/
// are compiled with wider instructions than the rest, so they share no inline code with it.
#pragma once

#include <ggml.h>

#include <cstddef>
#include <cstdint>

namespace ssd::kernels {

inline constexpr int kBlockValues = 32; // activations that share one scale
inline constexpr int kHeadUnit = 8;     // the size of an attention head is a multiple of this
inline constexpr int kLargestHead = 1024;
// Attention takes the cells of this many positions at a time. No token may see more of them.
inline constexpr int kBlockPositions = 64;
inline constexpr int kCellGroup = 32; // A block is padded to a multiple of this many cells.

// A panel is a few rows of a matrix, one to a vector lane. Its weights are dealt out to several
// planes, because a core reads several places at once faster than it reads one. In each plane,
// and in the scales, a panel is followed directly by the next.
struct Panel {
  std::byte* planes;
  std::size_t plane_stride;
  std::byte* scales;
};

struct Column {
  const std::byte* in; // quantized
  float* out;          // at the matrix's first row
};

// Consecutive panels times a few columns.
struct Tile {
  Panel first_panel;
  int first_row;
  int rows; // whole panels, except at the end of a matrix
  int blocks;
  const Column* columns;
  int column_count; // MatrixKernels says how many it takes
};

// A form of quantized activations. Weight types that point to the same one can share a column.
struct InputKernels {
  std::size_t block_bytes;
  void (*quantize)(const float* values, int blocks, std::byte* to);
};

struct MatrixKernels {
  int panel_rows;
  int tile_columns; // Many columns are multiplied fastest in tiles of this width.
  int widest_tile;
  int planes;
  std::size_t plane_bytes; // that a block of a panel takes in each plane
  std::size_t scale_bytes; // that a panel takes for each of llama.cpp's blocks
  const InputKernels* input;
  // Stores a row of llama.cpp's blocks as one of a panel's rows.
  void (*pack)(const std::byte* source, int blocks, Panel panel, int row);
  void (*multiply)(const Tile&);
  // This gives the same bits, sooner if there are many columns. It takes only whole panels and any
  // multiple of tile_columns, and may be null.
  void (*multiply_many)(const Tile&);
};

// A cell takes the bytes of llama.cpp's F16 or, if it is quantized, Q8_0; see simd/cells.h.
struct CellFormat {
  int size; // It is a multiple of kHeadUnit, and of the lanes of the set that is used.
  bool quantized;
  bool holds_keys;
};

// The keys or the values of one KV head.
struct HeadCache {
  const std::byte* cells;
  std::size_t cell_bytes;
  const float* scales; // by cell
  CellFormat format;
};

// One query head of one token.
struct AttentionRow {
  const float* query;
  int token;
};

// The cells at kBlockPositions neighbouring positions. A tree has several at one position.
struct CellBlock {
  const std::int32_t* cells = nullptr;
  const float* mask = nullptr; // [token][cell]: 0 or -infinity. It is null if nothing is hidden.
  int count = 0;
  int first_token = 0; // No token outside this range sees any of the cells.
  int end_token = 0;
};

// A score's weight is 2 to the power of the score less `top`, and `total` is their sum.
struct Softmax {
  float top;
  float total;
};
inline constexpr Softmax kEmptySoftmax{.top = -3e38F, .total = 0};

// One KV head, some of its blocks, and some of the queries that read it, in the order of tokens.
struct AttentionTask {
  HeadCache keys;
  HeadCache values;
  const AttentionRow* rows;
  int row_count;
  const CellBlock* blocks;
  int block_count;
  int widest_block;
  float scale;
  float soft_cap;   // zero for none
  Softmax* softmax; // These two are the results for each row.
  float* sums;      // [row][value]: the weighted sum, which is not yet divided by the total
  std::byte* scratch;
};

// A recurrent state lies in one of these slots, or in a later one, which is scratch too.
inline constexpr int kSourceSlot = 0;
inline constexpr int kDestinationSlot = 1;
inline constexpr int kFirstScratchSlot = 2;
inline constexpr int kNoSlot = -1;
inline constexpr int kWidestStrip = 64; // A scratch slot holds at most this many columns.

// The state becomes  decay * state + key x update,  and the output is the query times that. The
// update is strength * value, from which a delta net first takes what the state has for the key.
struct ScanStep {
  const float* query = nullptr; // If it is null, the step is a replay and has no output.
  const float* key = nullptr;
  const float* value = nullptr;
  float decay = 0;
  float strength = 0;
  float* out = nullptr;
  float* update = nullptr; // A replay reads this. Any other step writes it, unless it is null.
  int from = kSourceSlot;
  int to = kNoSlot;
};

// The layout of one head's state is the kernel's own, and all zeros is the empty state.
struct ScanTask {
  const float* source;
  float* destination; // It may be the source.
  float* scratch;
  const ScanStep* steps;
  int step_count;
  int key_size;
  int value_size; // It is a multiple of the set's lanes.
  bool corrects;  // This is true for a delta net.
  float scale;    // The outputs are multiplied by this.
};

struct KernelSet {
  const char* name;
  int lanes;
  const KernelSet* narrower;                 // for heads that do not fill whole vectors
  const MatrixKernels* (*matrix)(ggml_type); // null for a type that we do not cover
  void (*attend)(const AttentionTask&);
  std::size_t (*attention_scratch)(int rows, int widest_block, int key_size, int value_size);
  float (*write_cell)(const float* from, CellFormat format, std::byte* to); // returns its scale
  void (*scan)(const ScanTask&);
  // `size` is a multiple of the lanes. GELU is in its tanh form, and is multiplied by any
  // `factors`.
  void (*tanh)(const float* in, int size, float* out);
  void (*gelu)(const float* in, const float* factors, int size, float* out);
};

// Returns this set if a row of `size` values fills whole vectors, and otherwise its narrower one.
const KernelSet& fitting(const KernelSet* kernels, int size);

// The sets that this CPU runs, from the best down; null after the last.
const KernelSet* native_kernels(int rank = 0);

} // namespace ssd::kernels
