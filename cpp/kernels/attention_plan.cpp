#include "kernels/attention_plan.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace ssd::kernels {
namespace {

// Some tokens of one slice of a mask.
struct Slice {
  const CellMask& mask;
  Range tokens;
  const std::int32_t* cells;

  [[nodiscard]] int cell(int column) const { return cells != nullptr ? cells[column] : column; }
  [[nodiscard]] const std::uint16_t* row(int token) const {
    return mask.entries + static_cast<std::size_t>(token) * mask.columns;
  }
};

template <class Visit> void for_each_slice(const CellMask& mask, Range tokens, Visit visit) {
  const int size = mask.tokens / mask.slices;
  for (int slice = tokens.begin / size; slice * size < tokens.end; ++slice) {
    const std::size_t offset = static_cast<std::size_t>(slice) * mask.columns;
    visit(Slice{.mask = mask,
                .tokens = {.begin = std::max(tokens.begin, slice * size),
                           .end = std::min(tokens.end, (slice + 1) * size)},
                .cells = mask.cells != nullptr ? mask.cells + offset : nullptr});
  }
}

// Returns how many of the tokens see each cell, up to the last cell that any of them sees.
std::vector<std::uint16_t> viewers_of_cells(const CellMask& mask, Range tokens) {
  std::vector<std::uint16_t> by_cell;
  std::vector<std::uint16_t> by_column;
  for_each_slice(mask, tokens, [&](const Slice& slice) {
    by_column.assign(mask.columns, 0);
    for (int token = slice.tokens.begin; token < slice.tokens.end; ++token) {
      const std::uint16_t* row = slice.row(token);
      for (std::uint16_t& viewers : by_column) {
        viewers += *row++ != CellMask::kHidden ? 1 : 0;
      }
    }
    int end = static_cast<int>(by_cell.size());
    for (int column = 0; column < mask.columns; ++column) {
      end = std::max(end, by_column[column] > 0 ? slice.cell(column) + 1 : 0);
    }
    by_cell.resize(end);
    for (int column = 0; column < mask.columns; ++column) {
      if (by_column[column] > 0) {
        by_cell[slice.cell(column)] += by_column[column];
      }
    }
  });
  return by_cell;
}

// A run reads each of its cells once, but scores every one of its tokens against all of them.
bool may_share_a_run(std::ptrdiff_t cells_together, std::ptrdiff_t fewest_of_one_token) {
  return cells_together <= fewest_of_one_token + fewest_of_one_token / 4 + kBlockPositions;
}

} // namespace

std::vector<Range> similar_tokens(const CellMask& mask) {
  std::vector<Range> runs{{.begin = 0, .end = mask.tokens}};
  if (mask.tokens == 1) {
    return runs;
  }
  const std::vector<std::uint16_t> viewers = viewers_of_cells(mask, runs.front());
  if (may_share_a_run(std::ssize(viewers) - std::ranges::count(viewers, 0),
                      std::ranges::count(viewers, mask.tokens))) {
    return runs;
  }

  // Each cell notes the first token of the last run that saw it.
  std::vector<int> seen_in(viewers.size(), -1);
  int together = 0;
  const auto add = [&](int token) {
    int own = 0;
    for_each_slice(mask, {.begin = token, .end = token + 1}, [&](const Slice& slice) {
      const int run = runs.back().begin;
      for (int column = 0; column < mask.columns; ++column) {
        if (slice.row(token)[column] != CellMask::kHidden) {
          ++own;
          together += std::exchange(seen_in[slice.cell(column)], run) != run ? 1 : 0;
        }
      }
    });
    return own;
  };
  int fewest = std::numeric_limits<int>::max();
  for (int token = 0; token < mask.tokens; ++token) {
    fewest = std::min(fewest, add(token));
    if (!may_share_a_run(together, fewest)) {
      runs.back().end = token;
      runs.push_back({.begin = token, .end = mask.tokens});
      together = 0;
      fewest = add(token);
    }
  }
  return runs;
}

// The cells that a run sees, as they are sorted into blocks.
struct AttentionPlan::Sorting {
  struct Tally {
    int cells = 0;
    bool is_masked = false;
    int block = 0;      // This is its index among the blocks that have cells.
    int first_cell = 0; // These two are where its parts of the plan's arrays begin.
    std::size_t first_mask = 0;
  };

  const std::int32_t* positions;
  std::vector<std::uint16_t> viewers;
  std::vector<Tally> tallies;      // There is one for each block of positions.
  std::vector<int> place_in_block; // It is indexed by cell.

  Tally& tally_of(int cell) { return tallies[positions[cell] / kBlockPositions]; }
  [[nodiscard]] bool is_seen(int cell) const {
    return cell >= 0 && cell < std::ssize(viewers) && viewers[cell] > 0;
  }
  template <class Visit> void for_each_cell(Visit visit) const {
    for (int cell = 0; cell < std::ssize(viewers); ++cell) {
      if (viewers[cell] > 0) {
        visit(cell);
      }
    }
  }
};

void AttentionPlan::update(const CellMask& mask, Range tokens, const std::int32_t* positions,
                           int window) {
  const int count = tokens.end - tokens.begin;
  tokens_ = tokens;
  Sorting sorting{.positions = positions,
                  .viewers = viewers_of_cells(mask, tokens),
                  .tallies = {},
                  .place_in_block = {}};
  int newest = 0;
  sorting.for_each_cell([&](int cell) { newest = std::max(newest, positions[cell]); });
  sorting.tallies.resize(newest / kBlockPositions + 1);
  const int last_hidden = window > 0 ? newest - window - count : 0;
  sorting.for_each_cell([&](int cell) {
    if (positions[cell] >= kAlwaysSeen && positions[cell] <= last_hidden) {
      sorting.viewers[cell] = 0;
    } else {
      ++sorting.tally_of(cell).cells;
      sorting.tally_of(cell).is_masked |= std::cmp_less(sorting.viewers[cell], count);
    }
  });
  size_blocks(sorting);
  fill_blocks(sorting);
  fill_masks(sorting, mask);
}

void AttentionPlan::size_blocks(Sorting& sorting) {
  const int count = tokens_.end - tokens_.begin;
  blocks_.clear();
  blocks_.reserve(sorting.tallies.size()); // The spans point into it.
  spans_.clear();
  widest_block_ = 0;
  int cells = 0;
  std::size_t masks = 0;
  int last_span = -1;
  for (int index = 0; index < std::ssize(sorting.tallies); ++index) {
    Sorting::Tally& tally = sorting.tallies[index];
    if (tally.cells == 0) {
      continue;
    }
    const int padded = (tally.cells + kCellGroup - 1) / kCellGroup * kCellGroup;
    tally = {.cells = 0,
             .is_masked = tally.is_masked || padded > tally.cells,
             .block = static_cast<int>(blocks_.size()),
             .first_cell = std::exchange(cells, cells + padded),
             .first_mask = masks};
    masks += tally.is_masked ? static_cast<std::size_t>(padded) * count : 0;
    blocks_.push_back({.count = padded,
                       .first_token = tally.is_masked ? count : 0,
                       .end_token = tally.is_masked ? 0 : count});
    widest_block_ = std::max(widest_block_, padded);
    if (const int span = index * kBlockPositions / kSpanPositions;
        std::exchange(last_span, span) == span) {
      spans_.back() = {spans_.back().data(), spans_.back().size() + 1};
    } else {
      spans_.emplace_back(&blocks_.back(), 1);
    }
  }
  cells_.resize(cells);
  masks_.assign(masks, -std::numeric_limits<float>::infinity());
}

void AttentionPlan::fill_blocks(Sorting& sorting) {
  sorting.place_in_block.resize(sorting.viewers.size());
  sorting.for_each_cell([&](int cell) {
    Sorting::Tally& tally = sorting.tally_of(cell);
    sorting.place_in_block[cell] = tally.cells;
    cells_[tally.first_cell + tally.cells++] = cell;
  });
  for (const Sorting::Tally& tally : sorting.tallies) {
    if (tally.cells > 0) {
      CellBlock& block = blocks_[tally.block];
      std::int32_t* own = &cells_[tally.first_cell];
      // Padding repeats a real cell, because a stale one might have a scale that is not a number.
      std::fill(own + tally.cells, own + block.count, own[0]);
      block.cells = own;
      block.mask = tally.is_masked ? &masks_[tally.first_mask] : nullptr;
    }
  }
}

void AttentionPlan::fill_masks(Sorting& sorting, const CellMask& mask) {
  for_each_slice(mask, tokens_, [&](const Slice& slice) {
    for (int column = 0; column < mask.columns; ++column) {
      const int cell = slice.cell(column);
      if (!sorting.is_seen(cell) || !sorting.tally_of(cell).is_masked) {
        continue;
      }
      CellBlock& block = blocks_[sorting.tally_of(cell).block];
      float* entries = &masks_[sorting.tally_of(cell).first_mask + sorting.place_in_block[cell]];
      for (int token = slice.tokens.begin; token < slice.tokens.end; ++token) {
        if (const int row = token - tokens_.begin; slice.row(token)[column] != CellMask::kHidden) {
          entries[static_cast<std::size_t>(row) * block.count] = 0;
          block.first_token = std::min(block.first_token, row);
          block.end_token = std::max(block.end_token, row + 1);
        }
      }
    }
  });
}

} // namespace ssd::kernels
