// What each instruction set implements, as plain data and function pointers. The files in simd/
// are compiled with wider instructions than the rest, so they share no inline code with it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ssd::kernels {

enum class WeightType : std::uint8_t { Q4_0, Q5_0, Q8_0, Q4_K, Q5_K, Q6_K };

inline constexpr int kLanes = 8;
inline constexpr int kBlockValues = 32; // weights or activations that share one scale
inline constexpr int kPanelRows = 8;    // weight rows that are stored and multiplied together
inline constexpr int kTileColumns = 8;  // most activation columns served by one read of a panel
inline constexpr int kCellBlock = 16;   // KV cells that attention takes at a time
inline constexpr int kCellsAhead = 32;  // how far ahead of them it prefetches
inline constexpr int kStreams = 4; // reading several places at once beats any prefetch instruction

// The matrix kernels work in steps of eight blocks, one to a lane. A step holds 256 consecutive
// values of one row; where a row's length leaves blocks over, it holds one of them from each of
// the panel's rows.
struct Panel {
  std::byte* steps;          // dealt out to the streams in order of use
  std::size_t stream_stride; // bytes
  std::byte* leftover_steps;
};

// A panel times a tile of columns, whose steps lie in order of use.
struct PanelProduct {
  Panel panel;
  const std::byte* tile;
  int depth; // values in a row
  int rows;  // fewer than kPanelRows only in a matrix's last panel
  int columns;
  float* out;
  std::size_t out_stride; // floats between columns
};

struct MatrixKernels {
  std::size_t weight_step_bytes;
  std::size_t activation_step_bytes;
  // Makes a panel from kPanelRows rows of llama.cpp's blocks.
  void (*pack)(const std::byte* rows, int depth, Panel panel);
  // Makes one of a tile's columns.
  void (*quantize)(const float* values, int depth, std::byte* tile, int column, int columns);
  void (*multiply)(const PanelProduct&);
};

// One query head of one token.
struct AttentionRow {
  const float* query;
  const float* mask; // 0 or -infinity for each cell
  float* out;
};

// One KV head, in half precision, and some of the queries that read it.
struct AttentionTask {
  const std::uint16_t* keys; // [cell][key_size]
  const std::uint16_t* values;
  int key_size; // a multiple of kLanes, like the next
  int value_size;
  const AttentionRow* rows;
  int row_count;
  const std::int32_t* cells; // oldest first, and readable for kCellsAhead entries past the count
  int cell_count;            // a multiple of kCellBlock
  float scale;
  float* scores; // scratch: [row][cell]
};

struct KernelSet {
  const char* name;
  MatrixKernels (*matrix)(WeightType);
  void (*attend)(const AttentionTask&);
  void (*to_halves)(const float* from, int count, std::uint16_t* to);
};

// The best set that this CPU runs, or null.
const KernelSet* native_kernels();

} // namespace ssd::kernels
