// What each instruction set implements, as plain data and function pointers. The files in simd/
// are compiled with wider instructions than the rest, so they share no inline code with it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ssd::kernels {

enum class WeightType : std::uint8_t { Q4_0, Q6_K, Q8_0 };

inline constexpr int kLanes = 8;
inline constexpr int kBlockValues = 32; // weights or activations that share one scale
inline constexpr int kPanelRows = 8;    // weight rows that are stored and multiplied together
inline constexpr int kTileColumns = 8;  // most activation columns served by one read of a panel
inline constexpr int kCellBlock = 16;   // KV cells that attention widens to float at a time
inline constexpr int kPrefetchBytes = 2048;

// The matrix kernels work in steps of eight blocks, one to a lane. A step holds 256 consecutive
// values of one row; where a row's length leaves blocks over, it holds one of them from each of
// the panel's rows. A panel is its steps in the order of use, and so is a tile of columns.
struct PanelProduct {
  const std::byte* panel;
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
  void (*pack)(const std::byte* rows, int depth, std::byte* panel);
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

// Half-precision keys or values.
struct CacheView {
  const std::byte* data;
  std::size_t cell_stride; // bytes
  std::size_t head_stride;
  int size; // of one head; a multiple of 8
};

// Some neighbouring KV heads, and the queries that read them.
struct AttentionTask {
  CacheView keys;
  CacheView values;
  int heads;
  const AttentionRow* rows; // [head][row]
  int rows_per_head;
  const std::int32_t* cells; // oldest first, readable for kCellBlock entries past the count
  int cell_count;            // a multiple of kCellBlock
  float scale;
  float* scores;  // scratch: [head][row][cell]
  float* widened; // scratch: [kCellBlock][head size]
};

struct KernelSet {
  const char* name;
  MatrixKernels (*matrix)(WeightType);
  void (*attend)(const AttentionTask&);
};

// The best set that this CPU runs, or null.
const KernelSet* native_kernels();

} // namespace ssd::kernels
